"""What a plan may write under `figures:`."""

from typing import Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

from prereg.registry.format.figure import FigureKind
from prereg.registry.planfile.estimate_schema import LabelList, NameList


class FigureModel(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    bars: str | None = Field(None, description="An estimate, drawn as a bar and an interval for each group.")
    curve: str | None = Field(None, description="An estimate, drawn as lines over one of its `by` columns.")
    scatter: NameList = Field([], description="Two estimates with the same groups, as [across, up].")
    distribution: str | None = Field(None, description="A column of numbers, drawn as histograms.")
    over: str | None = Field(None, description="The column that runs across a curve, such as step or dose.")
    log: bool = Field(False, description="Put that column on a logarithmic scale.")
    source: str | None = Field(None, alias="from", description="The phase whose table a distribution is of.")
    by: NameList = Field([], description="One distribution for each group of these columns.")
    where: dict[str, LabelList] = Field({}, description="The labels of the rows that a distribution keeps.")
    color: str | None = Field(None, description="The `by` column whose labels get a colour each.")
    labels: dict[str, str] = Field(
        {}, description="Words to show in place of the name of an estimate, a column or a group."
    )
    caption: str | None = Field(None, description="What the report says under the figure.")

    @property
    def kind(self) -> FigureKind:
        """The one of the four kinds that the plan wrote."""
        return self._kinds()[0]

    def _kinds(self) -> list[FigureKind]:
        return [kind for kind in get_args(FigureKind) if getattr(self, kind)]

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if len(self._kinds()) != 1:
            raise ValueError("a figure needs exactly one of `bars`, `curve`, `scatter` and `distribution`.")
        if self.curve and not self.over:
            raise ValueError("a curve needs `over`: the column that runs across, such as step.")
        if (self.over or self.log) and not self.curve:
            raise ValueError("`over` and `log` go with `curve`. Remove them.")
        if self.distribution and not self.source:
            raise ValueError("a distribution needs `from`: the phase whose table has its column.")
        if (self.source or self.by or self.where) and not self.distribution:
            raise ValueError("`from`, `by` and `where` go with `distribution`. Put them on the estimate.")
        return self
