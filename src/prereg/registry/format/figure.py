"""A figure that a plan promises, as the ledger stores it."""

from typing import Literal

from msgspec import Struct, field

from prereg.analyses.estimate import Estimate, Filter

FIGURES = "figures"

FigureKind = Literal["bars", "curve", "scatter", "distribution"]


class Figure(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """Which numbers a figure shows, and how it draws them."""

    kind: FigureKind
    estimates: list[str] = []
    """The estimates that it shows. A scatter plot has two, the one that runs across first."""
    source: str = field(name="from", default="")
    """The phase whose table a distribution is of."""
    column: str = ""
    """The column that a distribution is of."""
    by: list[str] = []
    """The columns whose groups each get a distribution."""
    where: Filter = {}
    """The rows that a distribution keeps."""
    over: str = ""
    """The column that runs across a curve."""
    log: bool = False
    """Whether that column is on a logarithmic scale."""
    color: str = ""
    """The column whose labels get a colour each, if the plan names one."""
    labels: dict[str, str] = {}
    """The words to show in place of the name of an estimate, a column or a group."""
    caption: str = ""

    def rows(self) -> Estimate:
        """Return an estimate that reads just the rows which a distribution shows."""
        return Estimate(
            source=self.source, statistic="mean", columns=[self.column], by=self.by, where=self.where
        )

    def describe(self) -> str:
        """Return a phrase such as "curve of loss over step"."""
        if self.kind == "scatter":
            return f"scatter plot of {self.estimates[1]} against {self.estimates[0]}"
        if self.kind == "distribution":
            groups = f" by {' and '.join(self.by)}" if self.by else ""
            return f"distribution of {self.column} in {self.source}{groups}"
        across = f" over {self.over}" if self.over else ""
        return f"{self.kind} of {self.estimates[0]}{across}"
