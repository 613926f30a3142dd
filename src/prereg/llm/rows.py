"""Reading chats and texts from the rows of another phase's table.

Each function that takes `phase` uses it only to say, in a TableError, whose row is at fault.
"""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from prereg.llm.chats import CHAT_COLUMNS, Chat, ChatError, is_chat, parse_chat, said_by
from prereg.plugins import Outline, Row, SettingError, TableError


class Passage(NamedTuple):
    """A passage is what a model reads for one row: a plain text, or a chat with the tools it may call."""

    content: Chat | str
    tools: Any = None


def describe_row(row: Row, phase: str) -> str:
    """Return the words that identify a row in a message."""
    if "id" in row:
        return f"the row of {phase} with the id {row['id']}"
    return f"a row of {phase}"


def holds_chat(row: Row, column: str | None) -> bool:
    """Return whether the column must be read as a chat, going by its name or by its value in this row."""
    return column in CHAT_COLUMNS or is_chat(row.get(column or ""))


def read_chat(row: Row, column: str | None, phase: str) -> Chat:
    """Return the chat in a column. Raises TableError if it holds anything else."""
    try:
        return parse_chat(row.get(column or ""))
    except ChatError as error:
        raise TableError(f"{column}, in {describe_row(row, phase)}: {error}.") from None


def read_text(row: Row, column: str | None, phase: str) -> str:
    """Return the text in a column or, if it holds a chat, what the assistant says. A missing one is empty."""
    value = row.get(column or "")
    if is_chat(value):
        return "\n\n".join(said_by(read_chat(row, column, phase), "assistant"))
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


def read_chat_or_text(row: Row, column: str | None, phase: str) -> Chat | str:
    """Return the whole chat if the column holds one, and otherwise its text."""
    if is_chat(row.get(column or "")):
        return read_chat(row, column, phase)
    return read_text(row, column, phase)


def read_passage(row: Row, column: str | None, phase: str) -> Passage:
    """Return the column's text, or its chat together with the row's tools."""
    content = read_chat_or_text(row, column, phase)
    if isinstance(content, str):
        return Passage(content)
    return Passage(content, read_tools(row))


def read_tools(row: Row) -> Any:
    """Return the tools that the row's chat may call, or None. Datasets often store them as JSON text."""
    tools = row.get("tools")
    if not tools:
        return None
    if not isinstance(tools, str):
        return tools
    try:
        return json.loads(tools)
    except ValueError as error:
        raise TableError(f"a chat's `tools` are not valid JSON ({error}).") from None


def check_turns_read_once(table: Outline, column: str | None, where: Mapping[str, object]) -> None:
    """Raise SettingError if reading each turn of this column's chats would count early turns several times.

    That is so of the conversations of `generate`, where each turn has a row, with the chat up to that turn.
    """
    if not column or not column.endswith("_chat"):
        return
    reply = column.removesuffix("_chat")
    turn_columns = {f"{reply}_turn", f"{reply}_last"}
    has_a_row_per_turn = turn_columns <= table.columns.keys()
    picks_a_turn = not turn_columns.isdisjoint(where)
    if has_a_row_per_turn and not picks_a_turn:
        fault = "each turn has a row already, so `each` would read the early ones several times."
        raise SettingError("turns", f"{fault} Write `last`, or add `where: {{{reply}_last: true}}`.")
