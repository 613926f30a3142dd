"""A registered figure with its numbers, ready to be drawn."""

from collections.abc import Iterable

from msgspec import Struct

from prereg.analyses.estimate import Value
from prereg.analyses.estimation.histograms import Histograms
from prereg.artifacts.columns import Label, label_text
from prereg.registry.format.figure import Figure
from prereg.report.wording.definitions import short_label


class Measure(Struct):
    """What one axis of a figure measures: an estimate, or the column of a distribution."""

    name: str
    unit: str | None
    values: list[Value] = []
    baseline: float = 0
    """Where its bars start, which for a ratio is 1."""


class PromisedFigure(Struct, kw_only=True):
    """One figure of a plan, with all that a reader is told about it."""

    name: str
    figure: Figure
    by: list[str]
    order: dict[str, list[Label]]
    """The labels of each column in the order of the plan, where it lists them."""
    measures: list[Measure]
    histograms: Histograms | None = None
    description: str = ""
    """What its marks stand for, in a sentence or two."""
    notes: list[str] = []
    """What happened to it, or to its numbers, after results."""
    obstacle: str = ""
    """Why it cannot be drawn, if it cannot."""

    def name_of(self, labels: Iterable[Label]) -> str:
        """Return the words for some labels or columns: those that the plan gives, or else their own."""
        given = self.figure.labels
        names = []
        for label in labels:
            names.append(given.get(label_text(label)) or given.get(short_label(label)) or short_label(label))
        return ", ".join(names)

    def title_of(self, measure: Measure) -> str:
        """Return the title of a measure's axis."""
        name = self.name_of([measure.name])
        return f"{name} ({measure.unit})" if measure.unit else name
