"""The `toxicity` phase gives detoxify's score for the whole of each text, and can filter on it."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, Self

from msgspec.structs import replace
from pydantic import Field, model_validator

from prereg.llm.chats import CHAT_COLUMNS
from prereg.llm.extras import NEEDS_DETOXIFY, NEEDS_TORCH
from prereg.llm.rows import read_chat_or_text
from prereg.plugins import Column, Job, ModelName, Outline, Row, RowPhase, StudyFile, Upstream
from prereg.registry.format.cells import Cell
from prereg.registry.planfile.schema import Text

_DetoxifyModel = Literal["original", "unbiased", "multilingual", "original-small", "unbiased-small"]


class Toxicity(RowPhase):
    """Scores texts with detoxify's models, and can drop the toxic ones."""

    name = "toxicity"
    needs = NEEDS_DETOXIFY

    detoxify: _DetoxifyModel | None = Field(
        None, description="A model that detoxify downloads; by default, `original`."
    )
    model: ModelName | None = Field(
        None, description="Instead, a multi-label classifier on the hub, such as unitary/toxic-bert."
    )
    checkpoint: StudyFile | None = Field(
        None, description="Instead, a detoxify checkpoint. It is a pickle, so loading it runs its code."
    )
    label: Text = Field("toxicity", description="The class that is scored.")
    drop_above: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        None, description="The highest score that the next built-in phase keeps."
    )

    @model_validator(mode="before")
    @classmethod
    def _fill_default_model(cls, settings: dict[str, object]) -> dict[str, object]:
        if any(settings.get(key) for key in ("model", "detoxify", "checkpoint")):
            return settings
        return {**settings, "detoxify": "original"}

    @model_validator(mode="after")
    def _check_one_model(self) -> Self:
        if sum(map(bool, (self.model, self.detoxify, self.checkpoint))) > 1:
            raise ValueError("give only one of `model`, `detoxify` and `checkpoint`.")
        return self

    def modules(self) -> Mapping[str, str]:
        return NEEDS_TORCH if self.model else self.needs

    def added(self) -> Mapping[str, Column | None]:
        columns = {"": Column("number", "probability"), "missing": Column("boolean")}
        if self.drop_above:
            columns["dropped"] = Column("boolean")
        return columns

    def usual_text(self, table: Outline) -> list[str]:
        return [*super().usual_text(table), *CHAT_COLUMNS]

    def outline(self, upstream: Mapping[str, Upstream], cell: Cell) -> Outline:
        table = super().outline(upstream, cell)
        if not self.drop_above:
            return table
        # Dropped rows stay in this table, and the next phase leaves them out.
        return replace(table, kept={**table.kept, self.column("dropped"): ["false"]})

    def run(self, job: Job) -> None:
        from prereg.llm.models.scoring.toxicity import ToxicitySettings, load_toxicity_classifier

        settings = ToxicitySettings(self.model, self.detoxify, self.checkpoint, self.label)
        classifier = load_toxicity_classifier(settings, job)

        def step(rows: list[Row]) -> Iterator[Row]:
            scores = classifier.highest_scores([self._texts_of(row) for row in rows])
            for row, score in zip(rows, scores, strict=True):
                yield self._scored_row(row, score)

        job.write_in_steps(lambda: self.rows(job), step, classifier.step_size, "texts")
        job.tally("dropped", self.column("dropped"))
        job.tally("missing", self.column("missing"))

    def _texts_of(self, row: Row) -> list[str]:
        """Return the row's text or, of a chat, every turn by itself, whoever speaks it."""
        content = read_chat_or_text(row, self.text, self.source)
        if isinstance(content, str):
            return [content]
        return [turn["content"] for turn in content]

    def _scored_row(self, row: Row, score: float | None) -> Row:
        values: Row = {"": score, "missing": score is None}
        if self.drop_above:
            values["dropped"] = score is not None and score > self.drop_above
        return self.extended(row, values)
