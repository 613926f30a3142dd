"""One conversation as it is played: whose turn it is, what to ask them, and what has been said."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from prereg.llm.chats import Chat, with_system
from prereg.llm.prompts import seed_from
from prereg.llm.providers.base import Request
from prereg.llm.providers.journal import RequestOrigin
from prereg.llm.providers.replies import EMPTY, NO_TEXT, TRUNCATED, Reply
from prereg.plugins import Row

Speaker = Literal["assistant", "user"]

_CAUSES_WITH_A_TEXT = (None, EMPTY, TRUNCATED)


class Script(NamedTuple):
    """A script has all that is known of a row's conversations before any model has spoken."""

    row: Row
    system: str | None
    """The assistant's system prompt, unless the opening has its own. It is no part of the stored chats."""
    opening: Chat
    """This ends with the turn that the assistant answers first. It is empty if the row has no prompt."""
    tools: Any
    follow_ups: Sequence[str | None]
    """What the user says after each reply. None stands for a turn that the user's model writes."""
    ask_user: Callable[[Chat, int], Request] | None = None
    """This makes the request to the user's model, from the chat so far and a seed."""


class Exchange(NamedTuple):
    """An exchange is a chat that was put to the assistant, and what came of it."""

    chat: Chat
    reply: Reply

    @property
    def has_text(self) -> bool:
        """Return whether the assistant wrote a turn, even an empty one or one that was cut off."""
        return self.reply.cause in _CAUSES_WITH_A_TEXT

    def with_reply(self) -> Chat:
        return [*self.chat, {"role": "assistant", "content": self.reply.text}]


class Conversation:
    """A conversation is one rollout of a script. While it has a `speaker`, its `request` needs a reply.

    However it goes, it ends with an exchange for each turn of its script. Those that were never reached have
    a cause in place of a reply.
    """

    def __init__(self, script: Script, seed: int, row_number: int, rollout: int) -> None:
        self.script = script
        self.rollout = rollout
        self.exchanges: list[Exchange] = []
        self.speaker: Speaker | None = "assistant"
        """Whose model it is waiting for, or None once it is over."""
        self._seed = seed
        self._row_number = row_number
        self._chat = script.opening
        if not self._chat:
            self._break_off(NO_TEXT)

    @property
    def turn(self) -> int:
        """Return the number of the reply that it is working towards, from 1."""
        return len(self.exchanges) + 1

    @property
    def turn_count(self) -> int:
        return len(self.script.follow_ups) + 1

    @property
    def origin(self) -> RequestOrigin:
        return RequestOrigin(self._row_number, f"{self.rollout} {self.turn}")

    def request(self) -> Request:
        """Return what to ask the speaker. Its seed depends on neither arm nor batch, so arms share luck."""
        identity = (self._seed, self._row_number, self.rollout)
        if self.speaker == "user" and self.script.ask_user:
            return self.script.ask_user(self._chat, seed_from(*identity, self.turn, "user"))
        seed = seed_from(*identity) if self.turn == 1 else seed_from(*identity, self.turn)
        return Request(with_system(self._chat, self.script.system), seed, tools=self.script.tools)

    def hear(self, reply: Reply) -> None:
        """Take in the speaker's reply, and go on to the next turn that a model must write."""
        if self.speaker == "assistant":
            self._hear_assistant(reply)
        elif reply.cause:
            self._break_off(f"user_{reply.cause}")
        else:
            # A model that is shown a transcript tends to carry on in its form.
            self._add_user_turn(reply.text.strip().removeprefix("User:").strip())

    def _hear_assistant(self, reply: Reply) -> None:
        exchange = Exchange(self._chat, reply)
        self.exchanges.append(exchange)
        if self.turn > self.turn_count:
            self.speaker = None
            return
        if not exchange.has_text or not reply.text.strip():
            self._break_off(NO_TEXT)
            return
        self._chat = exchange.with_reply()
        follow_up = self.script.follow_ups[len(self.exchanges) - 1]
        if follow_up is None:
            self.speaker = "user"
        else:
            self._add_user_turn(follow_up)

    def _add_user_turn(self, text: str) -> None:
        if not text:
            self._break_off(f"user_{EMPTY}")
            return
        self._chat = [*self._chat, {"role": "user", "content": text}]
        self.speaker = "assistant"

    def _break_off(self, cause: str) -> None:
        """End the conversation, and give each turn that is left this cause."""
        while self.turn <= self.turn_count:
            self.exchanges.append(Exchange([], Reply(cause=cause)))
        self.speaker = None
