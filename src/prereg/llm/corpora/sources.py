"""Where a corpus's chats come from, and reading them from there."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from prereg.artifacts.hub import fetch
from prereg.artifacts.tables.formats import table_format
from prereg.artifacts.tables.rows import stream_rows
from prereg.llm.chats import CHAT_COLUMNS, Chat, ChatError, is_chat, parse_chat, said_by, up_to_last_prompt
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
from prereg.registry.phases.row_phase import column_of, rows_taken, table_of
from prereg.registry.pins.references import References
from prereg.registry.planfile.schema import Choices, Model, Text, Texts, as_list


class _ChatFile(NamedTuple):
    """A file on this machine, and its name in the study or the dataset, which is the one that users know."""

    path: Path
    name: str


class ChatSource(Model):
    """One place that chats are read from."""

    files: Annotated[list[StudyFile], BeforeValidator(as_list)] = Field(
        [], description="Files, folders or patterns: JSON, JSON Lines, Parquet or CSV."
    )
    dataset: DatasetName | None = Field(None, description="A Hugging Face dataset.")
    paths: Texts = Field([], description="The dataset's files or folders to read.")
    source: PhaseName | None = Field(None, alias="from", description="A phase whose table holds the chats.")
    text: Text | None = Field(None, description="The column of the chats or, with `reply`, of the prompts.")
    reply: Text | None = Field(None, description="The column of the replies to `text`.")
    where: Choices = Field({}, description="Keep the rows of `from` that have these labels.")

    @model_validator(mode="after")
    def _check_place(self) -> Self:
        if self.place_count() > 1:
            raise ValueError("give only one of `files`, `dataset` and `from`.")
        if bool(self.dataset) != bool(self.paths):
            raise ValueError("`dataset` and `paths` go together: say which of its files hold the chats.")
        if self.reply and not self.text:
            raise ValueError("`reply` goes with `text`, the column of the prompts.")
        if self.where and not self.source:
            raise ValueError("`where` picks rows of a phase's table, so it goes with `from`.")
        for path in self.paths:
            if path.startswith("/") or ".." in path:
                raise ValueError("`paths` are inside the dataset.")
        return self

    def place_count(self) -> int:
        """Return how many of `files`, `dataset` and `from` are given."""
        return sum(map(bool, (self.files, self.dataset, self.source)))

    def check_table(self, upstream: Mapping[str, Upstream], key_prefix: str) -> Outline | None:
        """Check the settings against the phase's table that is read, and fill in those that were left open.

        Return that table, or None if the chats are in files. A SettingError's key starts with `key_prefix`.
        """
        if not self.source:
            return None
        table = table_of(upstream, f"{key_prefix}from", self.source)
        usual = (table.text or "", *CHAT_COLUMNS)
        self.text = column_of(table, f"{key_prefix}text", self.text, usual)
        if self.reply:
            self.reply = column_of(table, f"{key_prefix}reply", self.reply)
        self.where = rows_taken(table, self.where, f"{key_prefix}where")
        return table

    def read_chats(self, job: Job, *, skip_bad: bool) -> Iterator[tuple[Row, Chat | None]]:
        """Yield each row with its chat. A malformed one is a TableError or, with `skip_bad`, is None."""
        for description, rows in self._open_tables(job):
            for number, row in enumerate(rows, 1):
                chat = None
                try:
                    chat = parse_chat(self._stored_chat(row))
                except ChatError as error:
                    if not skip_bad:
                        advice = "Mend it, or set `skip_bad`."
                        raise TableError(f"{description}, chat {number:,}: {error}. {advice}") from None
                yield row, chat

    def _open_tables(self, job: Job) -> Iterator[tuple[str, Iterator[Row]]]:
        """Yield each table's name for messages, and its rows."""
        columns = [column for column in (self.text, self.reply) if column]
        if self.source:
            yield f"the table of {self.source}", job.rows(self.source, self.where, columns)
            return
        for file in self._table_files(job):
            yield file.name, stream_rows(file.path, file.name, needs=columns)

    def _table_files(self, job: Job) -> list[_ChatFile]:
        """Return the tables that the settings name. A folder or pattern may match other files too."""
        references = References(job.root)
        tables = []
        for pattern in self.files:
            files = [_ChatFile(job.root / name, name) for name in sorted(references.expand(pattern))]
            tables += _only_tables(files, pattern)
        for path in self.paths:
            tables += _only_tables(self._download(path), path)
        return tables

    def _download(self, path: str) -> list[_ChatFile]:
        """Fetch a file or folder of the dataset, and return it or, of a folder, what it holds."""
        top = fetch(f"datasets/{self.dataset}/{path}")
        files = [_ChatFile(file, f"{path}/{file.relative_to(top)}") for file in sorted(top.rglob("*"))]
        return files or [_ChatFile(top, path)]

    def _stored_chat(self, row: Row) -> object:
        """Return the row's chat before it is parsed. Raises ChatError if no column holds one."""
        if self.reply:
            return self._joined_chat(row, self.reply)
        if self.text:
            return row.get(self.text)
        values = {name.strip().lower(): value for name, value in row.items() if value is not None}
        for column in CHAT_COLUMNS:
            if column in values:
                return values[column]
        raise ChatError("it has neither `messages` nor `conversations`; name another key under `text`")

    def _joined_chat(self, row: Row, reply_column: str) -> Chat:
        """Return the row's prompt and then its reply. Each may be a text or a list of turns."""
        prompt = self._turns_in(row, self.text or "", "user")
        reply = self._turns_in(row, reply_column, "assistant")
        if reply[0]["role"] in ("system", "user"):
            return reply  # It repeats the prompt, as the chats of preference data do.
        # `generate` stores the chat that it answered, of which a corpus's `prompt` is only the opening.
        answered = row.get(f"{reply_column}_chat")
        if len(prompt) == 1 and is_chat(answered):
            chat = parse_chat(answered)
            if prompt[0]["content"] in said_by(chat, "user")[:-1]:
                return chat
        if not any(text.strip() for text in said_by(prompt, "user")):
            raise ChatError(f"its {self.text} is empty")
        return up_to_last_prompt(prompt) + reply

    def _turns_in(self, row: Row, column: str, role: str) -> Chat:
        """Return the turns in a column. A plain text is one turn, with this role."""
        value = row.get(column)
        if is_chat(value):
            return parse_chat(value)
        if isinstance(value, dict) and value.keys() & {"role", "from"}:
            return parse_chat([value])
        return [{"role": role, "content": read_text(row, column, self.source or "")}]


def _only_tables(files: list[_ChatFile], setting: str) -> list[_ChatFile]:
    tables = [file for file in files if table_format(file.name)]
    if not tables:
        raise PhaseError(f"{setting} is not JSON, JSON Lines, Parquet or CSV.")
    return tables


def _expand_bare_files(value: Any) -> Any:
    return value if isinstance(value, dict) else {"files": value}


NamedSource = Annotated[ChatSource, BeforeValidator(_expand_bare_files)]
"""This is an entry of `sources`, where a file or a list of files is short for `{files: ...}`."""
