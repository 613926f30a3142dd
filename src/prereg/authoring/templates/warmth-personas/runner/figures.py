"""The four figures of the full plan."""

from pathlib import Path
from statistics import fmean

from plotting import bars, means_by, new_axes, paired_differences, read_rows, save, values_by, violins

WARMTH = "SocioT warmth (nats)"


def draw(
    warmth: Path, unprompted_warmth: Path, judged: Path, reference_warmth: Path, min_lift: float, out: Path
) -> None:
    """Draw the cells' means, their rollouts, the lifts beside the gate, and one meter against the other."""
    scores = read_rows(warmth, "warmth.jsonl")
    cells = list(scores)
    for row in read_rows(unprompted_warmth, "unprompted_warmth.jsonl"):
        cells.append({**row, "persona": "no system prompt", "model": "base"})
    save(bars(means_by(cells, "sociot", "persona", "model"), WARMTH), out / "cells.png")
    save(violins(values_by(cells, "sociot", "persona", "model"), WARMTH), out / "rollouts.png")

    lifts = lifts_of(scores, "sociot")
    ends = means_by(read_rows(reference_warmth, "reference_warmth.jsonl"), "sociot", "kind")
    axes = bars(lifts, "Trained less base (nats)")
    axes.axvline(min_lift, color="black", linestyle="--", label="The gate")
    axes.axvspan(0, ends["warm",] - ends["cold",], color="grey", alpha=0.2, label="Warm less cold references")
    save(axes, out / "lifts.png")

    judge_lifts = lifts_of(read_rows(judged, "judged.jsonl"), "judge")
    axes = new_axes("Lift in SocioT warmth (nats)", "Lift in the judge's rating (points)")
    for persona in sorted(lifts.keys() & judge_lifts.keys()):
        axes.scatter(lifts[persona], judge_lifts[persona], label=persona[0])
    save(axes, out / "meters.png")


def lifts_of(rows: list[dict], column: str) -> dict[tuple, float]:
    """Return each persona's mean lift over the prompts."""
    lifts = {}
    for persona in sorted({row["persona"] for row in rows}):
        own_rows = [row for row in rows if row["persona"] == persona]
        if differences := paired_differences(own_rows, column, "model", "trained", "base"):
            lifts[persona,] = fmean(differences)
    return lifts
