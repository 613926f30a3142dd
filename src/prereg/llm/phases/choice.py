"""`choice`: multiple-choice accuracy, by which answer the model finds likeliest."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from string import ascii_uppercase
from typing import Annotated, Literal

from pydantic import Field

from prereg.llm.chats import place_of, text_in
from prereg.llm.settings.model import Adapted
from prereg.plugins import Column, Job, Outline, Row, TableError
from prereg.registry.schema import Text, Texts


class Choice(Adapted):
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

    def _options(self, row: Row) -> list[str]:
        given = [row.get(name) for name in self.choices] if self.choices[1:] else row.get(self.choices[0])
        with suppress(ValueError):
            given = json.loads(given) if isinstance(given, str) else given
        listed = given if isinstance(given, list) else []
        options = ["" if option is None else str(option).strip() for option in listed]
        while options and not options[-1]:  # a table has as many columns as its longest question
            options.pop()
        if not (2 <= len(options) <= 26 and all(options)):
            place = place_of(row, self.source)
            raise TableError(f"{place} needs a list of 2 to 26 choices, none empty: {str(given)[:80]}")
        return options

    def _readings(self, row: Row) -> dict[str, int]:
        """The right choice, under each way of reading the answer that gives one."""
        given, options = text_in(row, self.answer, self.source).strip(), self._options(row)
        labels = {
            "letter": (given.upper(), ascii_uppercase),
            "index": (given.removesuffix(".0"), map(str, range(26))),
            "position": (given.removesuffix(".0"), map(str, range(1, 27))),
            "text": (given, options),
        }
        return {
            way: at
            for way, (text, names) in labels.items()
            for at, name in zip(range(len(options)), names, strict=False)
            if name == text
        }

    def _way(self, job: Job) -> str:
        """The one reading that fits every row. A wrong guess would mark every answer wrongly."""
        ways = {"letter", "index", "position", "text"} if self.answer_is == "auto" else {self.answer_is}
        differing: set[frozenset[str]] = set()
        for row in job.rows(self.source, self.where, list(self.also_reads())):
            readings = self._readings(row)
            if not (ways := ways & readings.keys()):
                raise TableError(
                    f"{place_of(row, self.source)} has the answer {str(row.get(self.answer))[:40]!r}, which "
                    "names none of its choices in the way that the other rows do."
                )
            differing |= {frozenset((a, b)) for a in ways for b in ways if readings[a] != readings[b]}
        if any(pair <= ways for pair in differing):
            raise TableError(
                f"the answers of {self.source} can be read as {' or '.join(sorted(ways))}. Say which with "
                "`answer_is`: an index counts from 0, and a position from 1."
            )
        return min(ways)

    def _question(self, row: Row) -> tuple[str, list[str]]:
        question, options = text_in(row, self.text, self.source).strip(), self._options(row)
        if self.score == "text":
            return question, options
        lines = [f"{letter}. {option}" for letter, option in zip(ascii_uppercase, options, strict=False)]
        lines += ["Answer with only the letter."] if self.chat else []
        return "\n".join([question, *lines]), list(ascii_uppercase[: len(options)])

    def _marked(self, row: Row, chances: list[float] | None, way: str) -> Row:
        if not chances or not text_in(row, self.text, self.source).strip():
            return self.extended(row, {**dict.fromkeys(self.added()), "missing": True})
        right, picked = self._readings(row)[way], chances.index(max(chances))
        own = {"": picked == right, "picked": ascii_uppercase[picked], "probability": chances[right]}
        return self.extended(row, {**own, "missing": False})

    def run(self, job: Job) -> None:
        way = self._way(job)
        from prereg.llm.models.loading import adapted
        from prereg.llm.models.scoring.choices import Chooser

        with adapted(self, self.adapter_folder(job), job) as model:
            chooser = Chooser(self, model, as_chat=self.chat)

            def step(rows: list[Row]) -> Iterator[Row]:
                found = chooser.chances([self._question(row) for row in rows])
                return (self._marked(row, chances, way) for row, chances in zip(rows, found, strict=True))

            job.write_in_steps(lambda: self.rows(job), step, chooser.step_size, "questions")
        job.tally("missing", self.column("missing"))
