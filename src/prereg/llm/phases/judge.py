"""The `judge` phase has a model answer a rubric about each text. The judge is never told the arm.

A service writes its answer, which is then read. A local model is only asked how likely each allowed answer
is, since a small one seldom keeps to a format.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from prereg.llm.extras import NEEDS_TORCH
from prereg.llm.imports import collector_paused
from prereg.llm.prompts import ChoiceQuestion
from prereg.llm.providers.phase import AskingPhase, Question, Topic
from prereg.llm.providers.replies import TOO_LONG, Reply
from prereg.llm.providers.settings import LOCAL
from prereg.llm.rubrics.scales import UnusableAnswer
from prereg.llm.rubrics.settings import Case, RubricPhase
from prereg.llm.settings.model import ModelSettings
from prereg.plugins import Column, Job, ModelName, Row

if TYPE_CHECKING:
    from prereg.llm.models.scoring.choices import ChoiceScorer

_STATUS_COLUMNS = {"missing": Column("boolean"), "cause": Column("text"), "raw": None}
_QUESTION_NAMES = ("", "swapped")
"""Only a pair of texts has the second question, in which they change places."""


class Judge(RubricPhase, AskingPhase):
    """Has a model answer a rubric about each text."""

    name = "judge"

    local: ModelName | None = Field(None, description="Short for `provider: local` with this `model`.")

    @model_validator(mode="after")
    def _check_judge(self) -> Self:
        if bool(self.model) == bool(self.local):
            raise ValueError("name one judge: a `model`, or a `local` one from Hugging Face.")
        if self.local and self.provider not in (LOCAL, Judge.model_fields["provider"].default):
            raise ValueError(
                f"`local` runs on this machine. For the provider {self.provider}, write `model`."
            )
        if self._local_model and self.temperature is not None:
            raise ValueError("a local judge draws no tokens, so it has no `temperature`. Remove it.")
        for end in self.answer_format.columns(with_expected=False):
            if end in _STATUS_COLUMNS or (end == "turn" and self.turns != "all"):
                raise ValueError(f"a field of the answer cannot be called {end!r}.")
        return self

    @property
    def _local_model(self) -> str | None:
        return self.local or (self.model if self.provider == LOCAL else None)

    @cached_property
    def _value_columns(self) -> Mapping[str, Column | None]:
        """Return the columns that a judgement fills. They are cached because every row needs them."""
        return {**self.answer_format.columns(with_expected=bool(self._local_model)), **_STATUS_COLUMNS}

    def added(self) -> Mapping[str, Column | None]:
        return (
            self._value_columns if self.turns == "all" else {"turn": Column("integer"), **self._value_columns}
        )

    def modules(self) -> Mapping[str, str]:
        return NEEDS_TORCH if self._local_model else super().modules()

    def cost(self, job: Job) -> dict[str, int]:
        return {} if self._local_model else super().cost(job)

    def run(self, job: Job) -> None:
        if self._local_model:
            self._run_locally(job, self._local_model)
        else:
            super().run(job)
        job.tally("missing", self.column("cause"))

    def topics(self, job: Job) -> Iterator[Topic]:
        system = f"{self.read_rubric(job)}\n\n{self.answer_format.instruction}"
        schema = self.answer_format.schema
        for case in self.cases(job):
            questions = {}
            for name, material in zip(_QUESTION_NAMES, case.materials, strict=False):
                questions[name] = Question(system, material, schema)
            yield (case.row, case.cause), questions

    def rows_from(self, item: tuple[Row, str], replies: Mapping[str, Reply]) -> list[Row]:
        row, cause_if_unasked = item
        if not replies:
            return [self._missing_row(row, cause_if_unasked)]
        raw = "\n".join(reply.text for reply in replies.values())
        answers = []
        for reply in replies.values():
            if reply.cause:
                return [self._missing_row(row, reply.cause, raw)]
            try:
                answers.append(self.answer_format.read(reply.text))
            except UnusableAnswer as error:
                return [self._missing_row(row, error.cause, raw)]
        return [self._judged_row(row, self.answer_format.cells(answers), raw)]

    def _judged_row(self, row: Row, values: Mapping[str, object], raw: str) -> Row:
        return self.extended(row, {**values, "missing": False, "cause": None, "raw": raw})

    def _missing_row(self, row: Row, cause: str, raw: str = "") -> Row:
        return self.extended(
            row, {**dict.fromkeys(self._value_columns), "missing": True, "cause": cause, "raw": raw}
        )

    def _run_locally(self, job: Job, model_name: str) -> None:
        with collector_paused():
            from prereg.llm.models.adapters import open_model
            from prereg.llm.models.scoring.choices import ChoiceScorer

        rubric = self.read_rubric(job)
        settings = ModelSettings.model_validate({"model": model_name})
        with open_model(settings, None, job) as model:
            scorer = ChoiceScorer(settings, model, as_chat=None)
            step = partial(self._judge_locally, scorer, rubric)
            job.write_in_steps(partial(self.cases, job), step, scorer.step_size, "texts")

    def _judge_locally(self, scorer: "ChoiceScorer", rubric: str, cases: list[Case]) -> Iterator[Row]:
        """Put all of one step's questions to the model at once, and yield a row for each case."""
        questions = []
        for case in cases:
            for material in case.materials:
                questions += self._local_questions(rubric, material)
        # A question that is too long for the model has no probabilities.
        results = (probabilities or [] for probabilities in scorer.probabilities(questions))
        for case in cases:
            probabilities = []
            for _ in case.materials:
                probabilities.append({field: next(results) for field in self.answer_format.scales})
            yield self._likeliest_row(case, probabilities)

    def _local_questions(self, rubric: str, material: str) -> list[ChoiceQuestion]:
        """Return one question for each field of the answer."""
        questions = []
        for field, scale in self.answer_format.scales.items():
            opening = f"Answer for {field}" if field else "Answer"
            instruction = f"{opening} with only {scale.describe(as_json=False)}."
            questions.append(ChoiceQuestion(f"{rubric}\n\n{material}\n\n{instruction}", scale.options()))
        return questions

    def _likeliest_row(self, case: Case, probabilities: list[dict[str, list[float]]]) -> Row:
        """Return the row with the likeliest and the expected answers. A text that is too long has none."""
        if not case.materials:
            return self._missing_row(case.row, case.cause)
        rounded = []
        for of_material in probabilities:
            for of_field in of_material.values():
                if not of_field:
                    return self._missing_row(case.row, TOO_LONG)
                rounded.append([round(probability, 4) for probability in of_field])
        answers = [self.answer_format.likeliest(of_material) for of_material in probabilities]
        values = {**self.answer_format.cells(answers), **self.answer_format.expected_cells(probabilities)}
        return self._judged_row(case.row, values, raw=repr(rounded))
