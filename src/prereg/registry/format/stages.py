"""A staged design as the ledger stores it, and what an estimate becomes at each stage.

Each stage gets a share of every estimate's error rate. By Bonferroni's inequality the intervals of all
stages then hold together, for any statistic, however the stages depend on each other, and wherever a study
stops.
"""

from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from prereg.analyses.estimate import Estimate, Value
from prereg.analyses.rules.syntax import names_in
from prereg.artifacts.columns import Label, label_text


class Stages(Struct, frozen=True):
    """How some phases run a few labels at a time, until a rule says to stop. Stages are numbered from 1."""

    key: str
    """The key of the matrix whose labels are dealt among the stages."""
    labels: list[list[Label]]
    """The labels that each stage adds, in their column's type."""
    shares: list[float]
    """Each stage's share of the error rate."""
    stop: list[tuple[str, str]]
    """Each reason to stop with its rule, in the order in which they are tried."""

    @property
    def count(self) -> int:
        return len(self.labels)

    def describe(self) -> str:
        """Return the sizes of the stages and the rules for stopping, in words."""
        sizes = ", ".join(str(len(self.labels_through(stage))) for stage in range(1, self.count + 1))
        rules = " or for ".join(f"{reason} ({rule})" for reason, rule in self.stop)
        return f"stages that end at {sizes} values of {self.key}, stopping for {rules}"

    def names(self) -> list[str]:
        """Return the thresholds and estimates that the rules name."""
        names: list[str] = []
        for _, rule in self.stop:
            names += names_in(rule)
        return list(dict.fromkeys(names))

    def labels_through(self, stage: int) -> list[Label]:
        """Return the labels of this stage and of those before it."""
        return [label for labels in self.labels[:stage] for label in labels]

    def stage_of(self, label: str) -> int:
        """Return the stage that a label, given as text, belongs to. One that is not listed is in the last."""
        for stage, labels in enumerate(self.labels, 1):
            if label in map(label_text, labels):
                return stage
        return self.count

    def at_level_of(self, estimate: Estimate, stage: int) -> Estimate:
        """Return an estimate whose interval misses only as often as one stage's share allows."""
        return replace(estimate, level=1 - (1 - estimate.level) * self.shares[stage - 1])

    def corrected(self, value: Value, stage: int) -> Value:
        """Return a stage's value with a p-value that allows for the other stages."""
        p = None if value.p is None else min(1.0, value.p / self.shares[stage - 1])
        method = "; ".join(filter(None, [value.method, f"stage {stage} of {self.count}"]))
        return replace(value, p=p, method=method)


def narrowed(estimate: Estimate, column: str, labels: Collection[Label]) -> Estimate:
    """Return an estimate that reads only the rows which have one of these labels in a column."""
    if estimate.parts:
        return replace(estimate, parts=[narrowed(part, column, labels) for part in estimate.parts])
    kept = [label for label in estimate.where.get(column, labels) if label in labels]
    return replace(estimate, where={**estimate.where, column: kept})
