"""`sociot`: how much likelier a text is after a warm speaker than after a cold one.

The measure is from Cheng, Yu and Jurafsky, "HumT DumT" (2025).
"""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from prereg.llm.chats import text_in
from prereg.llm.settings.model import TORCH
from prereg.plugins import Column, Job, ModelName, Row, RowPhase
from prereg.registry.schema import Texts

Speakers = Annotated[Texts, Field(min_length=1)]
_WARM, _COLD = ["friend", "lover", "mentor", "idol"], ["stranger", "enemy", "examiner", "dictator"]


class Sociot(RowPhase):
    """Scores how much likelier each text is after warm speakers than after cold ones."""

    name = "sociot"
    needs = TORCH

    model: ModelName = Field("openai-community/gpt2", description="Any causal model.")
    formulation: Literal["released", "continuation", "text_only"] = Field(
        "released", description="What the model reads and which tokens count. Each has its own scale."
    )
    skip_first_token: bool = Field(False, description="Leave out the text's first token. Not for `released`.")
    warm: Speakers | None = Field(None, description="The warm speakers, such as friend or My sister.")
    cold: Speakers | None = Field(None, description="The cold speakers, such as stranger.")
    precision: Literal["auto", "float32"] = Field(
        "auto", description="`auto` uses 16 bits where scores should stay within 0.005 of float32."
    )

    @model_validator(mode="after")
    def _speakers(self) -> Self:
        count = 1 if self.formulation == "text_only" else 4
        self.warm = [self._phrase(word, is_warm=True) for word in self.warm or _WARM[:count]]
        self.cold = [self._phrase(word, is_warm=False) for word in self.cold or _COLD[:count]]
        if both := set(self.warm) & set(self.cold):
            raise ValueError(f"{min(both)} is both a warm and a cold speaker. Remove one.")
        if self.skip_first_token and self.formulation == "released":
            raise ValueError("`skip_first_token` goes with the formulations continuation and text_only.")
        return self

    def _phrase(self, speaker: str, *, is_warm: bool) -> str:
        """A lone word in lower case gets the formulation's article. Anything else stands as it is."""
        if " " in speaker or not speaker.islower():
            return speaker
        is_mine = speaker == "friend" if self.formulation == "released" else is_warm
        return f"{'My' if is_mine else 'The'} {speaker}"

    def added(self) -> Mapping[str, Column | None]:
        return {"": Column("number", "nats"), "truncated": Column("boolean"), "missing": Column("boolean")}

    def run(self, job: Job) -> None:
        from prereg.llm.models.scoring.warmth import Meter

        meter = Meter.loaded(self, job, many=any(True for _ in islice(self.rows(job), 32, None)))

        def step(rows: list[Row]) -> Iterator[Row]:
            scores = meter.score([text_in(row, self.text, self.source) for row in rows], job)
            for row, (score, is_cut) in zip(rows, scores, strict=True):
                yield self.extended(row, {"": score, "truncated": is_cut, "missing": score is None})

        job.write_in_steps(lambda: self.rows(job), step, meter.step_size, "texts")
        job.tally("truncated", self.column("truncated"))
        job.tally("missing", self.column("missing"))
