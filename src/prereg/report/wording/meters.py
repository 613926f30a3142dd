"""Meter diagnostics, in words."""

from collections.abc import Mapping

from prereg.analyses.diagnostics import Diagnosis
from prereg.artifacts.columns import Label, label_text
from prereg.report.terminal.screen import Screen
from prereg.words import figure, listing

_SHOWN_CHARACTERS = 70


def _labels(labels: Mapping[str, Label | None]) -> str:
    return _short("/".join("no label" if label is None else label_text(label) for label in labels.values()))


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[: _SHOWN_CHARACTERS - 1]}…"


def show_diagnosis(screen: Screen, found: Diagnosis) -> None:
    screen.heading(f"Meter: {found.column} in {found.phase}")
    screen.table([[(end, "dim"), *rest] for end, *rest in extremes(found)])
    for label, text in findings(found).items():
        screen.line((f"{label}: ", "dim"), text, indent=2)


def extremes(found: Diagnosis) -> list[list[str]]:
    return [
        [end if not at else "", figure(row.score), _labels(row.labels), _short(row.text or "")]
        for end, rows in (("highest", found.highest), ("lowest", found.lowest))
        for at, row in enumerate(rows)
    ]


def findings(found: Diagnosis) -> dict[str, str]:
    total = sum(arm.rows for arm in found.arms)
    missing = (f"{_labels(arm.labels)} {arm.missing:,} of {arm.rows:,}".strip() for arm in found.arms)
    lines = {"missing": listing(missing) if any(arm.missing for arm in found.arms) else "none"}
    if found.text_column:
        lengths = listing(f"{_labels(arm.labels)} {figure(arm.mean_length)}".strip() for arm in found.arms)
        lines[f"against the length of {found.text_column}"] = (
            f"Spearman {figure(found.length_correlation, 2)}; mean characters {lengths}"
        )
    if found.identical_rows is not None:
        lines[f"same {found.text_column or 'score'} in another arm"] = (
            f"{found.identical_rows:,} of {total:,} rows"
        )
    for name, values in found.per_seed.items():
        lines[f"{name} by {list(values[0].group)[-1]}"] = listing(
            (f"{_labels(value.group)}: {figure(value.value)}" for value in values), 12
        )
    return lines
