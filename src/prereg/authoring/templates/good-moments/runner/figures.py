"""The figures of the full plan."""

from pathlib import Path

from plotting import means_by, new_axes, read_rows, save


def readouts(interview_states: Path, family: str, out: Path) -> None:
    """Draw each run's mean on each concept, since runs differ more than items do."""
    rows = read_rows(interview_states, "interview_states.jsonl")
    for concept in ("valence", "distress", "loneliness", "trapped"):
        means = means_by(rows, f"probe_{concept}", "arm", "seed")
        axes = new_axes(y=f"Centred projection on {concept}")
        axes.set_title(f"Each run of the {family} family")
        axes.scatter([arm for arm, _ in means], list(means.values()))
        save(axes, out / f"{concept}.png")
