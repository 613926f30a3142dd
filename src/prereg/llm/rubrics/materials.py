"""What a model is shown of a row. It never sees a chat's system turn, which may give away the arm."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator

from prereg.artifacts.columns import label_text
from prereg.llm.chats import Chat, transcript, turn_positions, turn_text
from prereg.llm.rows import read_chat, read_chat_or_text
from prereg.plugins import Row, TableError
from prereg.registry.phases.row_phase import Word
from prereg.registry.planfile.schema import Text, as_list

CONVERSATION = "conversation"
"""This is the tag of a chat's earlier turns."""


def _tag_by_column_name(show: Any) -> Any:
    """Expand a column, or a list of columns, into a mapping in which each is its own tag."""
    if isinstance(show, dict):
        return show
    return {column: column for column in map(str, as_list(show))}


ShownColumns = Annotated[dict[Word, Text], BeforeValidator(_tag_by_column_name)]
"""Columns for a model to see, by their tags."""


class AssistantTurn(NamedTuple):
    """This is one of the assistant's turns, with what came before it."""

    number: int
    """Its place among the assistant's turns, from 1."""
    context: str
    text: str


def blind_transcript(chat: Chat) -> str:
    """Return the chat as plain text, without its system turns."""
    return transcript([turn for turn in chat if turn["role"] != "system"])


def shown_text(row: Row, column: str | None, phase: str) -> str:
    """Return the text in a column, or the transcript of its chat."""
    content = read_chat_or_text(row, column, phase)
    return content if isinstance(content, str) else blind_transcript(content)


def assistant_turns(row: Row, column: str | None, phase: str) -> Iterator[AssistantTurn]:
    """Yield the assistant's turns in a column's chat. Raises TableError if it has a value that is no chat."""
    if not row.get(column or ""):
        return
    chat = read_chat(row, column, phase)
    for number, position in enumerate(turn_positions(chat, "assistant"), 1):
        yield AssistantTurn(number, blind_transcript(chat[:position]), turn_text(chat[position]))


class PartnerTexts:
    """These are the texts of a reference arm, which the other rows are paired with by some columns."""

    def __init__(
        self,
        rows: Iterable[Row],
        arm_keys: Sequence[str],
        paired_by: Sequence[str],
        column: str | None,
        phase: str,
    ) -> None:
        """Raises TableError if there are no such rows, or if two of them would pair with the same row."""
        self._arm_keys = arm_keys
        self._paired_by = paired_by
        self._arms: set[tuple[str, ...]] = set()
        self._texts: dict[tuple[str, ...], str] = {}
        for row in rows:
            self._arms.add(_labels_of(row, arm_keys))
            pair = _labels_of(row, paired_by)
            if pair in self._texts:
                labels = ",".join(f"{name}={label}" for name, label in zip(paired_by, pair, strict=True))
                advice = "Add to `paired_by` the column that tells them apart, such as the rollout."
                raise TableError(f"two rows of {phase} that match `against` have {labels}. {advice}")
            if pair:
                self._texts[pair] = shown_text(row, column, phase)
        if not self._texts:
            raise TableError(f"no row of {phase} matches `against`.")

    def is_partner(self, row: Row) -> bool:
        """Return whether a row is itself in the reference arm."""
        return _labels_of(row, self._arm_keys) in self._arms

    def text_for(self, row: Row) -> str | None:
        """Return the text that a row is paired with, or None if it has no partner."""
        return self._texts.get(_labels_of(row, self._paired_by))


def _labels_of(row: Row, columns: Sequence[str]) -> tuple[str, ...]:
    """Return the row's labels, or none at all if one is missing, since a missing label matches nothing."""
    labels = []
    for column in columns:
        if row.get(column) is None:
            return ()
        labels.append(label_text(row[column]))
    return tuple(labels)
