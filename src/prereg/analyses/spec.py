"""An estimate as the ledger stores it, and the values that it gives. Imports nothing heavy."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct, field

from prereg.artifacts.columns import Label

Filter = dict[str, list[Label]]


class Estimate(Struct, frozen=True, omit_defaults=True, kw_only=True):
    source: str = field(name="from")
    statistic: str
    columns: list[str]
    where: Filter = {}
    compare: Filter = {}
    by: list[str] = []
    cluster: list[str] | None = None
    """The independent units, outermost first. Empty for `rows`; None when the plan names none."""
    interval: str = "auto"
    level: float = 0.95
    max_missing: float = 0.0
    unit: str | None = None
    function: str | None = None
    """`path.py:name` of a custom statistic."""
    family: list[str] = []
    """Every estimate, this one included, whose p-values are corrected together."""

    def leaves(self) -> list[Estimate]:
        """The estimates that read a table: this one, or those that it is computed from."""
        return [self]

    def admits(self, cell: Mapping[str, Label]) -> bool:
        """Whether rows with these labels can enter this leaf."""
        filters = (*self.where.items(), *self.compare.items())
        return all(cell[column] in labels for column, labels in filters if column in cell)

    def arms(self) -> list[Filter]:
        """The rows of each side of this leaf's contrast, or of the whole leaf if it has none."""
        sides = [{column: [label]} for column, labels in self.compare.items() for label in labels]
        return [{**self.where, **side} for side in sides or [{}]]

    def columns_read(self) -> set[str]:
        return {*self.columns, *self.where, *self.compare, *self.by, *(self.cluster or ())}

    def attributes(self) -> set[str]:
        """What a rule may read besides the value."""
        return {"n"} if self.cluster is None else {"n", "low", "high", "p"}

    def describe(self) -> str:
        return f"{self.statistic} of {', '.join(self.columns)}"


class Value(Struct, frozen=True, kw_only=True):
    """One group's estimate. An unknown number is None, never NaN or infinite."""

    group: dict[str, Label]
    value: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    p_adjusted: float | None = None
    n: int = 0
    missing: int = 0
    design: str = ""
    method: str = ""
    note: str = ""
    """Why a number is unknown."""
