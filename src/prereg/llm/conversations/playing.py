"""Getting the turns of a cell's conversations written, and reckoning what that can cost."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from prereg.llm.conversations.conversation import Conversation, Speaker
from prereg.llm.providers.base import Provider
from prereg.llm.providers.caller import Caller, most_spent
from prereg.llm.providers.local import LoadedModel
from prereg.llm.providers.replies import Reply

_TOKENS_PER_EARLIER_TOKEN = 4
"""One model may need more tokens to read a turn than another took to write it."""


def play_at_once(model: LoadedModel, conversations: list[Conversation]) -> None:
    """Play scripted conversations to their ends, a turn of all of them at a time."""
    while waiting := [conversation for conversation in conversations if conversation.speaker]:
        replies = model.reply([conversation.request() for conversation in waiting])
        for conversation, reply in zip(waiting, replies, strict=True):
            conversation.hear(reply)


class JournalledPlay:
    """This plays a whole cell a turn at a time, so that a service gets one large batch for each turn.

    It keeps no conversation in memory. Each is played again from the journals whenever it is needed, which is
    also how a killed run goes on.
    """

    def __init__(
        self, begin: Callable[[], Iterable[Conversation]], callers: Mapping[Speaker, Caller]
    ) -> None:
        """`begin` gives the conversations afresh, always in the same order."""
        self._begin = begin
        self._callers = callers

    def turn_count(self) -> int:
        """Return the number of replies in the longest conversation."""
        return max((conversation.turn_count for conversation in self._begin()), default=1)

    def play_turn(self, turn: int) -> None:
        """Get this turn's reply in each conversation, after the user's message that it answers."""
        if turn > 1 and "user" in self._callers:
            self._ask("user", turn)
        self._ask("assistant", turn)

    def conversations(self) -> Iterator[Conversation]:
        """Yield each conversation, played as far as the journals have its turns."""
        for conversation in self._begin():
            while conversation.speaker:
                caller = self._callers[conversation.speaker]
                reply = caller.reply_to(caller.request_id(conversation.origin, conversation.request()))
                if reply is None:
                    break
                conversation.hear(reply)
            yield conversation

    def _ask(self, speaker: Speaker, turn: int) -> None:
        caller = self._callers[speaker]
        for conversation in self.conversations():
            if conversation.speaker == speaker and conversation.turn == turn:
                caller.add_request(conversation.origin, conversation.request())
        caller.get_replies()


def most_spent_on(
    conversations: Iterable[Conversation], providers: Mapping[Speaker, Provider]
) -> Counter[str]:
    """Return what the conversations would cost if every turn were as long as it may be."""
    longest_reply = {}
    for speaker, provider in providers.items():
        longest_reply[speaker] = Reply("x" * _TOKENS_PER_EARLIER_TOKEN * provider.options.max_tokens)
    total = Counter[str]()
    for conversation in conversations:
        while conversation.speaker:
            total.update(most_spent(providers[conversation.speaker], [conversation.request()]))
            conversation.hear(longest_reply[conversation.speaker])
    return total
