"""Getting a phase's requests answered by any provider, and saying what they can cost and did cost."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import msgspec

from prereg.llm.providers.base import Delivery, Provider, Request
from prereg.llm.providers.journal import Journal, RequestOrigin
from prereg.llm.providers.progress import ProgressReporter
from prereg.llm.providers.replies import INVALID_REQUEST, Reply
from prereg.llm.providers.settings import Spending
from prereg.plugins import Job, PhaseError

_FEWEST_TO_BLAME_THE_SETTINGS = 10
"""If a service rejects every one of so many requests, the fault is taken to be the settings'."""


def most_spent(provider: Provider, requests: Iterable[Request]) -> Counter[str]:
    """Return the most that these requests can cost, in the units of a phase's caps."""
    if not provider.is_paid:
        return Counter()
    count = 0
    size = 0
    for request in requests:
        count += 1
        size += len(msgspec.json.encode(provider.params_for(request)))
    # A token is at least a byte, whatever the language or the model, and a cap needs a bound.
    return Counter(requests=count, tokens=size + count * provider.options.max_tokens)


class Caller:
    """A caller puts a cell's requests to one model, through a journal in the cell's work folder."""

    def __init__(self, provider: Provider, job: Job, spending: Spending, role: str = "") -> None:
        """If a cell has a second model, its `role` sets that one's journal, progress and facts apart."""
        self._provider = provider
        self._job = job
        self._prefix = f"{role} " if role else ""
        self._journal = Journal(job.work / (f"{role}_calls.sqlite" if role else "calls.sqlite"))
        self._progress = ProgressReporter(self._journal, job, f"{self._prefix}requests")
        self._delivery = Delivery(job, spending.via, spending.concurrency, self._progress)

    def close(self) -> None:
        self._journal.close()

    def add_request(self, origin: RequestOrigin, request: Request) -> str:
        """Add a request to those that `get_replies` will see to, and return its id."""
        return self._journal.add_request(origin, self._provider.params_for(request))

    def request_id(self, origin: RequestOrigin, request: Request) -> str:
        """Return the id that a request has, or would have once it was added."""
        return self._journal.request_id(origin, self._provider.params_for(request))

    def get_replies(self) -> None:
        """Get a reply to each request that has none yet. Raises PhaseError if any is left without."""
        counts = self._journal.counts()
        if counts.answered < counts.total:
            self._progress.report()
            self._provider.answer(self._journal, self._delivery)
        self._check_some_accepted()
        self._progress.report()

    def _check_some_accepted(self) -> None:
        """Raise PhaseError if the service rejected every request for its text.

        The likelier fault is a `max_tokens` that fills the context, which a server reports in the same words.
        A rejection costs nothing, so all are forgotten, and the next attempt sends those requests again.
        """
        if self._journal.counts().answered < _FEWEST_TO_BLAME_THE_SETTINGS:
            return
        reason = ""
        for reply in self._journal.replies():
            if reply.cause != INVALID_REQUEST:
                return
            reason = reply.text.rstrip(".")
        self._journal.forget_replies()
        advice = f"Does `max_tokens`, which is {self._provider.options.max_tokens:,}, leave room for them?"
        raise PhaseError(f"the service rejected every request: {reason}. {advice}")

    @contextmanager
    def writing_after(self, write_rows: Callable[[], None]) -> Iterator[None]:
        """Call `write_rows` after this block, and also if it fails once there are replies.

        A failed cell's replies could still be read. Its rows tell the ledger that there were results to see.
        """
        try:
            yield
        except BaseException:
            if self._journal.counts().answered:
                write_rows()
            raise
        write_rows()

    def reply_to(self, request_id: str) -> Reply | None:
        """Return the reply to a request, or None if it has none yet."""
        return self._journal.reply_to(request_id)

    def note_usage(self) -> None:
        """Record what was paid for, and which model the service says that it used."""
        if not self._provider.is_paid:
            return
        models = set()
        count = 0
        tokens_in = 0
        tokens_out = 0
        tokens_cached = 0
        for reply in self._journal.replies():
            if reply.cause != INVALID_REQUEST:
                models.add(reply.model)
                count += 1
                tokens_in += reply.tokens_in
                tokens_out += reply.tokens_out
                tokens_cached += reply.tokens_cached
        cached = f" ({tokens_cached:,} cached)" if tokens_cached else ""
        usage = f"{count:,} requests, {tokens_in:,} tokens in{cached}, {tokens_out:,} out"
        self._job.note(f"{self._prefix}model", ", ".join(sorted(models)) or "none")
        self._job.note(f"{self._prefix}paid for", usage)
