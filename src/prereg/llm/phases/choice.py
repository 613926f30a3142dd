"""The `choice` phase measures multiple-choice accuracy, by which answer the model finds likeliest."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import combinations
from string import ascii_uppercase
from typing import Annotated, Literal

from pydantic import Field

from prereg.llm.imports import collector_paused
from prereg.llm.prompts import ChoiceQuestion
from prereg.llm.rows import describe_row, read_text
from prereg.llm.settings.adapter import AdapterPhase
from prereg.plugins import Column, Job, Outline, Row, TableError
from prereg.registry.planfile.schema import Text, Texts

_NOTATIONS = ("letter", "index", "position", "text")
"""These are the ways in which a table's answer can name the right choice."""
_LETTERS = list(ascii_uppercase)
_INDEXES = [str(number) for number in range(len(_LETTERS))]
_POSITIONS = [str(number + 1) for number in range(len(_LETTERS))]


class Choice(AdapterPhase):
    """Answers multiple-choice questions by which choice a model finds likeliest."""

    name = "choice"

    choices: Annotated[Texts, Field(min_length=1)] = Field(
        ["choices"], description="A column of lists, or a column for each choice."
    )
    answer: Text = Field("answer", description="The column of the right answer.")
    answer_is: Literal["auto", "letter", "index", "position", "text"] = Field(
        "auto", description="How the answer names a choice. An index counts from 0, and a position from 1."
    )
    score: Literal["letter", "text"] = Field(
        "letter", description="Score the letters of the listed choices, or each choice's own tokens."
    )
    chat: bool = Field(False, description="Ask through the chat template, and not as plain text.")

    def added(self) -> Mapping[str, Column | None]:
        return {
            "": Column("boolean"),
            "picked": Column("text"),
            "probability": Column("number", "probability"),
            "missing": Column("boolean"),
        }

    def usual_text(self, table: Outline) -> list[str]:
        return ["question", *super().usual_text(table)]

    def also_reads(self) -> Mapping[str, str]:
        return {**dict.fromkeys(self.choices, "choices"), self.answer: "answer"}

    def run(self, job: Job) -> None:
        # A fault in the table is reported before the seconds that it takes to import torch.
        notation = self._detect_notation(job)

        with collector_paused():
            from prereg.llm.models.adapters import open_model
            from prereg.llm.models.scoring.choices import ChoiceScorer
            from prereg.llm.models.scoring.shared_prompt import TextChoiceScorer

        with open_model(self, self.adapter_folder(job), job) as model:
            scorer_type = TextChoiceScorer if self.score == "text" else ChoiceScorer
            scorer = scorer_type(self, model, as_chat=self.chat)

            def step(rows: list[Row]) -> Iterator[Row]:
                results = scorer.probabilities([self._question(row) for row in rows])
                for row, probabilities in zip(rows, results, strict=True):
                    yield self._marked_row(row, probabilities, notation)

            job.write_in_steps(lambda: self.rows(job), step, scorer.step_size, "questions")
        job.tally("missing", self.column("missing"))

    def _options(self, row: Row) -> list[str]:
        """Return the texts of the row's choices. Raises TableError unless there are 2 to 26, none empty."""
        value = self._stored_choices(row)
        options = []
        if isinstance(value, list):
            options = ["" if option is None else str(option).strip() for option in value]
        # A table has as many columns as its longest question needs, so the last may be empty.
        while options and not options[-1]:
            options.pop()
        if not 2 <= len(options) <= len(_LETTERS) or not all(options):
            place = describe_row(row, self.source)
            raise TableError(f"{place} needs a list of 2 to 26 choices, none empty: {str(value)[:80]}")
        return options

    def _stored_choices(self, row: Row) -> object:
        if len(self.choices) > 1:
            return [row.get(column) for column in self.choices]
        value = row.get(self.choices[0])
        if isinstance(value, str):
            with suppress(ValueError):
                return json.loads(value)
        return value

    def _right_choices(self, row: Row) -> dict[str, int]:
        """Return the index of the right choice, under each notation in which the row's answer names one."""
        answer = read_text(row, self.answer, self.source).strip()
        options = self._options(row)
        number = answer.removesuffix(".0")  # A spreadsheet may have made a whole number a decimal one.
        spellings = {
            "letter": (answer.upper(), _LETTERS),
            "index": (number, _INDEXES),
            "position": (number, _POSITIONS),
            "text": (answer, options),
        }
        right = {}
        for notation, (spelling, names) in spellings.items():
            for index in range(len(options)):
                if names[index] == spelling:
                    right[notation] = index
        return right

    def _detect_notation(self, job: Job) -> str:
        """Return the notation that fits every row's answer. A wrong guess would mark every answer wrongly.

        Raises TableError if none fits, or if two fit that disagree on some row.
        """
        fitting = set(_NOTATIONS) if self.answer_is == "auto" else {self.answer_is}
        disagreeing: set[frozenset[str]] = set()
        for row in job.rows(self.source, self.where, list(self.also_reads())):
            right = self._right_choices(row)
            fitting &= right.keys()
            if not fitting:
                answer = str(row.get(self.answer))[:40]
                raise TableError(
                    f"{describe_row(row, self.source)} has the answer {answer!r}, which "
                    "names none of its choices in the way that the other rows do."
                )
            for one, other in combinations(fitting, 2):
                if right[one] != right[other]:
                    disagreeing.add(frozenset((one, other)))
        # A disagreement matters only if both notations still fit after the last row.
        if any(pair <= fitting for pair in disagreeing):
            raise TableError(
                f"the answers of {self.source} can be read as {' or '.join(sorted(fitting))}. Say which with "
                "`answer_is`: an index counts from 0, and a position from 1."
            )
        return min(fitting)  # Those that are left agree on every row, so any will do.

    def _question(self, row: Row) -> ChoiceQuestion:
        """Return what the model is asked, and the answers whose likelihoods are compared."""
        question = read_text(row, self.text, self.source).strip()
        options = self._options(row)
        if self.score == "text":
            return ChoiceQuestion(question, options)
        letters = _LETTERS[: len(options)]
        lines = [question]
        for letter, option in zip(letters, options, strict=True):
            lines.append(f"{letter}. {option}")
        if self.chat:
            lines.append("Answer with only the letter.")
        return ChoiceQuestion("\n".join(lines), letters)

    def _marked_row(self, row: Row, probabilities: list[float] | None, notation: str) -> Row:
        """Return the row with its result. A question that is empty or too long is missing, not wrong."""
        if not probabilities or not read_text(row, self.text, self.source).strip():
            return self.extended(row, {**dict.fromkeys(self.added()), "missing": True})
        right = self._right_choices(row)[notation]
        picked = probabilities.index(max(probabilities))
        values = {
            "": picked == right,
            "picked": _LETTERS[picked],
            "probability": probabilities[right],
            "missing": False,
        }
        return self.extended(row, values)
