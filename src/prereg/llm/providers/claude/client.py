"""Getting every request in a journal answered, or saying why that failed."""

import time
from typing import Literal

import anthropic

from prereg.llm.providers.claude.batches import RETRIES, BatchSender
from prereg.llm.providers.claude.direct import send_directly
from prereg.llm.providers.claude.journal import Journal
from prereg.llm.providers.claude.replies import INVALID_REQUEST
from prereg.plugins import Job, PhaseError

_NOTHING_LOST = "What was answered is kept, and running again sends only the rest."


class _ProgressReporter:
    """This reports how many requests are answered. Counting them takes a query, so it does so sparingly."""

    def __init__(self, journal: Journal, job: Job) -> None:
        self._journal = journal
        self._job = job
        self._next_due = 0.0

    def report(self, state: str = "") -> None:
        """Report now. `state` says what is being waited for."""
        self._next_due = time.monotonic() + 1
        counts = self._journal.counts()
        self._job.progress(counts.answered, counts.total, f"requests; {state}" if state else "requests")

    def report_if_due(self) -> None:
        """Report, unless the last report was less than a second ago."""
        if time.monotonic() >= self._next_due:
            self.report()


def answer_all(journal: Journal, job: Job, via: Literal["batch", "direct"], concurrency: int) -> None:
    """Get a reply to every request, and record what was paid for. Raises PhaseError if any has none."""
    progress = _ProgressReporter(journal, job)
    progress.report()
    with anthropic.Anthropic(max_retries=RETRIES, timeout=anthropic.Timeout(1800, connect=10)) as client:
        if not (client.api_key or client.auth_token or client.credentials):
            raise PhaseError("there is no key for Claude. Set ANTHROPIC_API_KEY.")
        sender = BatchSender(client, journal, progress.report)
        try:
            # An earlier attempt may have left batches open, even if this one makes direct calls.
            sender.collect_open_batches()
            if via == "batch":
                sender.send_all()
            else:
                send_directly(client, journal, concurrency, progress.report_if_due)
        except anthropic.AnthropicError as error:
            raise PhaseError(f"{_describe_failure(error)} {_NOTHING_LOST}") from None
    progress.report()
    counts = journal.counts()
    if unanswered := counts.total - counts.answered:
        raise PhaseError(f"{unanswered:,} requests still fail: {sender.last_fault}. {_NOTHING_LOST}")
    _note_usage(journal, job)


def _describe_failure(error: anthropic.AnthropicError) -> str:
    status = f" ({error.status_code})" if isinstance(error, anthropic.APIStatusError) else ""
    cause = str(getattr(error, "api_message", None) or error).rstrip(".")
    return f"the call to Claude failed{status}: {cause}."


def _note_usage(journal: Journal, job: Job) -> None:
    models = set()
    count = 0
    tokens_in = 0
    tokens_out = 0
    for reply in journal.replies():
        if reply.cause != INVALID_REQUEST:
            models.add(reply.model)
            count += 1
            tokens_in += reply.tokens_in
            tokens_out += reply.tokens_out
    job.note("model", ", ".join(sorted(models)) or "none")
    job.note("paid for", f"{count:,} requests, {tokens_in:,} tokens in, {tokens_out:,} out")
