"""`toxicity`: detoxify's score for the whole of each text, and a filter on it."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, Self

from msgspec.structs import replace
from pydantic import Field, model_validator

from prereg.llm.chats import CHAT_COLUMNS, chat_or_text
from prereg.llm.settings.model import ML, TORCH
from prereg.plugins import Column, Job, ModelName, Outline, Row, RowPhase, StudyFile, Upstream
from prereg.registry.plan import Cell
from prereg.registry.schema import Text

_Detoxify = Literal["original", "unbiased", "multilingual", "original-small", "unbiased-small"]


class Toxicity(RowPhase):
    """Scores texts with detoxify's models, and can drop the toxic ones."""

    name = "toxicity"

    model: ModelName | None = Field(
        None, description="A multi-label classifier on the hub; by default, unitary/toxic-bert."
    )
    detoxify: _Detoxify | None = Field(None, description="Instead, a model that detoxify downloads.")
    checkpoint: StudyFile | None = Field(
        None, description="Instead, a detoxify checkpoint. It is a pickle, so loading it runs its code."
    )
    label: Text = Field("toxicity", description="The class that is scored.")
    drop_above: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        None, description="The highest score that the next built-in phase keeps."
    )

    @model_validator(mode="before")
    @classmethod
    def _default_weights(cls, given: dict[str, object]) -> dict[str, object]:
        """detoxify's makers' copy on the hub, since their own downloads cannot be fixed at a commit."""
        named = any(given.get(key) for key in ("model", "detoxify", "checkpoint"))
        return given if named else {**given, "model": "unitary/toxic-bert"}

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        if sum(map(bool, (self.model, self.detoxify, self.checkpoint))) > 1:
            raise ValueError("give only one of `model`, `detoxify` and `checkpoint`.")
        return self

    def modules(self) -> Mapping[str, str]:
        return {**TORCH, "detoxify": ML}

    def added(self) -> Mapping[str, Column | None]:
        dropped = {"dropped": Column("boolean")} if self.drop_above else {}
        return {"": Column("number", "probability"), "missing": Column("boolean"), **dropped}

    def usual_text(self, table: Outline) -> list[str]:
        return [*super().usual_text(table), *CHAT_COLUMNS]

    def outline(self, upstream: Mapping[str, Upstream], cell: Cell) -> Outline:
        kept = {self.column("dropped"): ["false"]} if self.drop_above else {}
        table = super().outline(upstream, cell)
        return replace(table, kept={**table.kept, **kept})

    def _pieces(self, row: Row) -> list[str]:
        """Each turn of a chat is scored by itself, whoever speaks."""
        given = chat_or_text(row, self.text, self.source)
        return [given] if isinstance(given, str) else [turn["content"] for turn in given]

    def run(self, job: Job) -> None:
        from prereg.llm.models.scoring.toxicity import Classifier

        classifier = Classifier.loaded(self, job)

        def step(rows: list[Row]) -> Iterator[Row]:
            for row, score in zip(rows, classifier.worst([self._pieces(row) for row in rows]), strict=True):
                dropped = {"dropped": (score or 0) > self.drop_above} if self.drop_above else {}
                yield self.extended(row, {"": score, "missing": score is None, **dropped})

        job.write_in_steps(lambda: self.rows(job), step, classifier.step_size, "texts")
        job.tally("dropped", self.column("dropped"))
        job.tally("missing", self.column("missing"))
