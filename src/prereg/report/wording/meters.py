"""The diagnostics of a meter in words."""

from collections.abc import Mapping
from typing import NamedTuple

from prereg.analyses.diagnostics import Diagnosis
from prereg.analyses.estimation.tail_signs import TailSign
from prereg.artifacts.columns import Label, label_text
from prereg.words import figure, listing

_SHOWN_CHARACTERS = 70


class ExtremeLine(NamedTuple):
    """One of a meter's highest or lowest rows, as the cells of a table."""

    heading: str
    """This is `highest` or `lowest` on the first row of each, and empty on the others."""
    score: str
    labels: str
    text: str


def extreme_lines(diagnosis: Diagnosis) -> list[ExtremeLine]:
    """Return the rows that a meter scored highest, and then those that it scored lowest."""
    lines = []
    for heading, rows in (("highest", diagnosis.highest), ("lowest", diagnosis.lowest)):
        for position, row in enumerate(rows):
            line = ExtremeLine(
                heading=heading if position == 0 else "",
                score=figure(row.score),
                labels=_describe_labels(row.labels),
                text=_shorten(row.text or ""),
            )
            lines.append(line)
    return lines


def meter_findings(diagnosis: Diagnosis) -> dict[str, str]:
    """Return what the diagnostics found of a meter, by label."""
    findings = {"missing": _describe_missing(diagnosis)}
    if diagnosis.text_column:
        findings[f"against the length of {diagnosis.text_column}"] = _describe_lengths(diagnosis)
    if diagnosis.identical_rows is not None:
        total = sum(arm.rows for arm in diagnosis.arms)
        label = f"same {diagnosis.text_column or 'score'} in another arm"
        findings[label] = f"{diagnosis.identical_rows:,} of {total:,} rows"
    for name, values in diagnosis.per_seed.items():
        seed_column = list(values[0].group)[-1]
        texts = [f"{_describe_labels(value.group)}: {figure(value.value)}" for value in values]
        findings[f"{name} by {seed_column}"] = listing(texts, 12)
    for name, signs in diagnosis.tail_signs.items():
        warning = "More like it may be unseen, and the interval cannot allow for those"
        findings[f"{name} has a long tail"] = f"{listing(map(_describe_tail_sign, signs), 3)}. {warning}"
    return findings


def _describe_tail_sign(sign: TailSign) -> str:
    place = f"in {_describe_labels(sign.group)}, " if sign.group else ""
    unit = f"one {sign.unit} of {sign.units:,}"
    return f"{place}{unit} makes {sign.share:.0%} of their variance and moves it by {figure(sign.shift, 2)}"


def _describe_missing(diagnosis: Diagnosis) -> str:
    if not any(arm.missing for arm in diagnosis.arms):
        return "none"
    counts = [f"{_describe_labels(arm.labels)} {arm.missing:,} of {arm.rows:,}" for arm in diagnosis.arms]
    return listing(count.strip() for count in counts)


def _describe_lengths(diagnosis: Diagnosis) -> str:
    lengths = [f"{_describe_labels(arm.labels)} {figure(arm.mean_length)}".strip() for arm in diagnosis.arms]
    return f"Spearman {figure(diagnosis.length_correlation, 2)}; mean characters {listing(lengths)}"


def _describe_labels(labels: Mapping[str, Label | None]) -> str:
    texts = ["no label" if label is None else label_text(label) for label in labels.values()]
    return _shorten("/".join(texts))


def _shorten(text: str) -> str:
    line = " ".join(text.split())
    if len(line) <= _SHOWN_CHARACTERS:
        return line
    return f"{line[: _SHOWN_CHARACTERS - 1]}…"
