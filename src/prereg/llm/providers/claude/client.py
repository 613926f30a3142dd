"""Getting every request in a journal answered, or saying why not."""

import time
from typing import Literal

import anthropic

from prereg.llm.providers.claude.batches import RETRIES, Batcher
from prereg.llm.providers.claude.direct import send_directly
from prereg.llm.providers.claude.journal import Journal
from prereg.llm.providers.claude.replies import INVALID, OF_THE_ROW
from prereg.plugins import Job, PhaseError

_KEPT = "What was answered is kept, and running again sends only the rest."


def complete(journal: Journal, job: Job, via: Literal["batch", "direct"], concurrency: int) -> None:
    due = 0.0

    def show(ready: int = 0, *, now: bool = False) -> None:
        nonlocal due
        if now or time.monotonic() >= due:
            due = time.monotonic() + 1
            answered, total = journal.counts()
            job.progress(answered + ready, total, "requests")

    show()
    with anthropic.Anthropic(max_retries=RETRIES, timeout=anthropic.Timeout(1800, connect=10)) as client:
        if not (client.api_key or client.auth_token or client.credentials):
            raise PhaseError("there is no key for Claude. Set ANTHROPIC_API_KEY.")
        batcher = Batcher(client, journal, show)
        try:
            batcher.collect()
            if via == "batch":
                batcher.send_all()
            else:
                send_directly(client, journal, concurrency, show)
        except anthropic.AnthropicError as error:
            status = f" ({error.status_code})" if isinstance(error, anthropic.APIStatusError) else ""
            cause = str(getattr(error, "api_message", None) or error).rstrip(".")
            raise PhaseError(f"the call to Claude failed{status}: {cause}. {_KEPT}") from None
    show(now=True)
    answered, total = journal.counts()
    if answered < total:
        raise PhaseError(f"{total - answered:,} requests still fail: {batcher.last_fault}. {_KEPT}")
    _account(journal, job)


def _account(journal: Journal, job: Job) -> None:
    models, count, tokens_in, tokens_out, complaint = set(), 0, 0, 0, ""
    for reply in journal.replies():
        if reply.cause == INVALID:
            complaint = complaint if OF_THE_ROW.search(reply.text) else reply.text
        else:
            models.add(reply.model)
            count += 1
            tokens_in += reply.tokens_in
            tokens_out += reply.tokens_out
    if complaint and not count:  # then the fault is in the settings, and none of it was charged
        journal.forget_answers()
        raise PhaseError(f"the service rejected every request: {complaint}")
    job.note("model", ", ".join(sorted(models)) or "none")
    job.note("paid for", f"{count:,} requests, {tokens_in:,} tokens in, {tokens_out:,} out")
