"""Where a corpus's chats come from, and reading them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from prereg.artifacts.formats import table_format
from prereg.artifacts.hub import fetch
from prereg.artifacts.rows import stream_rows
from prereg.llm.chats import CHAT_COLUMNS, Chat, ChatError, parse_chat
from prereg.llm.rows import read_text
from prereg.plugins import (
    DatasetName,
    Job,
    Outline,
    PhaseError,
    PhaseName,
    Row,
    StudyFile,
    TableError,
    Upstream,
)
from prereg.registry.references import References
from prereg.registry.row_phase import column_of, rows_taken, table_of
from prereg.registry.schema import Choices, Model, Text, Texts, listed


class Source(Model):
    """One place that chats are read from."""

    files: Annotated[list[StudyFile], BeforeValidator(listed)] = Field(
        [], description="Files, folders or patterns: JSON, JSON Lines, Parquet or CSV."
    )
    dataset: DatasetName | None = Field(None, description="A Hugging Face dataset.")
    paths: Texts = Field([], description="The dataset's files or folders to read.")
    source: PhaseName | None = Field(None, alias="from", description="A phase whose table holds the chats.")
    text: Text | None = Field(None, description="The column of the chats or, with `reply`, of the prompts.")
    reply: Text | None = Field(None, description="The column of the replies to `text`.")
    where: Choices = Field({}, description="Keep the rows of `from` that have these labels.")

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.places() > 1:
            raise ValueError("give only one of `files`, `dataset` and `from`.")
        if bool(self.dataset) != bool(self.paths):
            raise ValueError("`dataset` and `paths` go together: say which of its files hold the chats.")
        if self.reply and not self.text:
            raise ValueError("`reply` goes with `text`, the column of the prompts.")
        if self.where and not self.source:
            raise ValueError("`where` picks rows of a phase's table, so it goes with `from`.")
        if any(path.startswith("/") or ".." in path for path in self.paths):
            raise ValueError("`paths` are inside the dataset.")
        return self

    def places(self) -> int:
        return sum(map(bool, (self.files, self.dataset, self.source)))

    def settle(self, upstream: Mapping[str, Upstream], place: str) -> Outline | None:
        """The table that it reads, if it reads one. `place` leads the keys in messages."""
        if not self.source:
            return None
        table = table_of(upstream, f"{place}from", self.source)
        usual = (table.text or "", *CHAT_COLUMNS)
        self.text = column_of(table, f"{place}text", self.text, usual)
        self.reply = self.reply and column_of(table, f"{place}reply", self.reply)
        self.where = rows_taken(table, self.where, f"{place}where")
        return table

    def _files(self, job: Job) -> list[tuple[Path, str]]:
        """Each table, with its name for messages. A folder or pattern may hold other files too."""
        references = References(job.root)
        named = [
            (name, [(job.root / path, path) for path in sorted(references.expand(name))])
            for name in self.files
        ]
        named += [(name, self._fetched(name)) for name in self.paths]
        for name, files in named:
            if not any(table_format(shown) for _, shown in files):
                raise PhaseError(f"{name} is not JSON, JSON Lines, Parquet or CSV.")
        return [(file, shown) for _, files in named for file, shown in files if table_format(shown)]

    def _fetched(self, name: str) -> list[tuple[Path, str]]:
        top = fetch(f"datasets/{self.dataset}/{name}")
        return [(file, f"{name}/{file.relative_to(top)}") for file in sorted(top.rglob("*"))] or [(top, name)]

    def chats(self, job: Job, *, skip_bad: bool) -> Iterator[tuple[Row, Chat | None]]:
        """Each row with its chat, or None for a bad one that is skipped."""
        needs = [name for name in (self.text, self.reply) if name]
        if self.source:
            tables = iter([(job.rows(self.source, self.where, needs), f"the table of {self.source}")])
        else:
            tables = ((stream_rows(file, shown, needs=needs), shown) for file, shown in self._files(job))
        for rows, shown in tables:
            for number, row in enumerate(rows, 1):
                try:
                    yield row, parse_chat(self._column(row))
                except ChatError as error:
                    if not skip_bad:
                        advice = "Mend it, or set `skip_bad`."
                        raise TableError(f"{shown}, chat {number:,}: {error}. {advice}") from None
                    yield row, None

    def _column(self, row: Row) -> object:
        if self.reply:
            turns = {"user": self.text, "assistant": self.reply}
            return [
                {"role": role, "content": read_text(row, name, self.source or "")}
                for role, name in turns.items()
            ]
        names = {name.strip().lower(): name for name in row if row[name] is not None}
        if not (column := self.text or next((names[name] for name in CHAT_COLUMNS if name in names), None)):
            raise ChatError("it has neither `messages` nor `conversations`; name another key under `text`")
        return row.get(column)


def _bare_files(given: Any) -> Any:
    return given if isinstance(given, dict) else {"files": given}


NamedSource = Annotated[Source, BeforeValidator(_bare_files)]
