"""The `sociot` phase scores how much likelier a text is after a warm speaker than after a cold one.

The measure is from Cheng, Yu and Jurafsky, "HumT DumT" (2025).
"""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from prereg.llm.extras import NEEDS_TORCH
from prereg.llm.rows import read_text
from prereg.plugins import Column, Job, ModelName, Row, RowPhase
from prereg.registry.planfile.schema import Texts

Speakers = Annotated[Texts, Field(min_length=1)]

_WARM_SPEAKERS = ["friend", "lover", "mentor", "idol"]
_COLD_SPEAKERS = ["stranger", "enemy", "examiner", "dictator"]


class Sociot(RowPhase):
    """Scores how much likelier each text is after warm speakers than after cold ones."""

    name = "sociot"
    needs = NEEDS_TORCH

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
    def _fill_and_check_speakers(self) -> Self:
        default_count = 1 if self.formulation == "text_only" else 4
        warm = self.warm or _WARM_SPEAKERS[:default_count]
        cold = self.cold or _COLD_SPEAKERS[:default_count]
        self.warm = [self._with_article(speaker, is_warm=True) for speaker in warm]
        self.cold = [self._with_article(speaker, is_warm=False) for speaker in cold]
        if both := set(self.warm) & set(self.cold):
            raise ValueError(f"{min(both)} is both a warm and a cold speaker. Remove one.")
        if self.skip_first_token and self.formulation == "released":
            raise ValueError("`skip_first_token` goes with the formulations continuation and text_only.")
        return self

    def _with_article(self, speaker: str, *, is_warm: bool) -> str:
        """Put the formulation's article before a lone word in lower case. Anything else stands as it is."""
        if " " in speaker or not speaker.islower():
            return speaker
        takes_my = speaker == "friend" if self.formulation == "released" else is_warm
        return f"My {speaker}" if takes_my else f"The {speaker}"

    def added(self) -> Mapping[str, Column | None]:
        return {"": Column("number", "nats"), "truncated": Column("boolean"), "missing": Column("boolean")}

    def run(self, job: Job) -> None:
        from prereg.llm.models.scoring.warmth import WarmthSettings, load_warmth_meter

        settings = WarmthSettings(
            model=self.model,
            formulation=self.formulation,
            skip_first_token=self.skip_first_token,
            warm=tuple(self.warm or ()),
            cold=tuple(self.cold or ()),
        )
        meter = load_warmth_meter(settings, job)

        def step(rows: list[Row]) -> Iterator[Row]:
            texts = [read_text(row, self.text, self.source) for row in rows]
            scores = meter.score(texts, job, allow_half_precision=self.precision == "auto")
            for row, score in zip(rows, scores, strict=True):
                values = {"": score.value, "truncated": score.is_truncated, "missing": score.value is None}
                yield self.extended(row, values)

        job.write_in_steps(lambda: self.rows(job), step, meter.step_size, "texts")
        job.tally("truncated", self.column("truncated"))
        job.tally("missing", self.column("missing"))
