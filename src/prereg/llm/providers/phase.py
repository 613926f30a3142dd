"""The base class of phases whose requests are all known at the start. It joins rows to their replies."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any, NamedTuple

from prereg.llm.prompts import seed_from
from prereg.llm.providers import PROVIDERS
from prereg.llm.providers.base import Request
from prereg.llm.providers.caller import Caller, most_spent
from prereg.llm.providers.journal import RequestOrigin
from prereg.llm.providers.replies import Reply
from prereg.llm.providers.settings import ModelChoice, Spending
from prereg.llm.spool import Spool, open_spool
from prereg.plugins import Job, Row, RowPhase


class Question(NamedTuple):
    """A question is a system prompt, and one text that it applies to."""

    system: str
    text: str
    schema: Mapping[str, Any] | None = None
    """A JSON Schema that the reply should follow."""

    def as_request(self, seed: int) -> Request:
        chat = [{"role": "system", "content": self.system}, {"role": "user", "content": self.text}]
        return Request(chat, seed, self.schema)


Topic = tuple[Any, Mapping[str, Question]]
"""This is an item, such as a row, and the questions about it, under names of the phase's choosing."""


class AskingPhase(Spending, RowPhase, ModelChoice):
    """A subclass says what to ask, in `topics`, and what to write, in `rows_from`."""

    def topics(self, job: Job) -> Iterator[Topic]:
        """Yield all that the cell asks about. Neither the questions nor their order may ever vary."""
        raise NotImplementedError

    def rows_from(self, item: Any, replies: Mapping[str, Reply]) -> Iterable[Row]:
        """Return the rows to write for an item, given the reply to each of its questions, by name."""
        raise NotImplementedError

    def modules(self) -> Mapping[str, str]:
        return PROVIDERS[self.provider].needs

    def cost(self, job: Job) -> dict[str, int]:
        return dict(most_spent(self.make_provider(), self._all_requests(job)))

    def _all_requests(self, job: Job) -> Iterator[Request]:
        for number, (_, questions) in enumerate(self.topics(job)):
            yield from _as_requests(questions, number, job).values()

    def run(self, job: Job) -> None:
        with closing(Caller(self.make_provider(), job, self)) as caller, open_spool(job) as spool:
            # Each item waits on disk with the ids of its requests, so that neither is made twice.
            for number, (item, questions) in enumerate(self.topics(job)):
                request_ids = {}
                for name, request in _as_requests(questions, number, job).items():
                    request_ids[name] = caller.add_request(RequestOrigin(number, name), request)
                spool.add((item, request_ids))
            with caller.writing_after(lambda: job.write(self._answered_rows(spool, caller))):
                caller.get_replies()
            caller.note_usage()

    def _answered_rows(self, spool: Spool, caller: Caller) -> Iterator[Row]:
        """Yield the output for each item whose requests have all been answered."""
        for item, request_ids in spool:
            replies = {}
            for name, request_id in request_ids.items():
                reply = caller.reply_to(request_id)
                if reply is not None:
                    replies[name] = reply
            if len(replies) == len(request_ids):
                yield from self.rows_from(item, replies)


def _as_requests(questions: Mapping[str, Question], number: int, job: Job) -> dict[str, Request]:
    """Return the requests about a cell's item with this number, by name, each with a seed of its own."""
    requests = {}
    for name, question in questions.items():
        requests[name] = question.as_request(seed_from(job.seed, number, name))
    return requests
