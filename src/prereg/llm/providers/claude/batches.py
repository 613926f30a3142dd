"""Sending a journal's requests as Message Batches.

Creating a batch has no idempotency key, so it is never repeated blindly. When the answer to it is lost, the
batch is looked for among the workspace's, and is recognised by the ids in its results.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime

import anthropic
import msgspec
from anthropic.types.messages import MessageBatch

from prereg.ledger.secrets.search import masker
from prereg.llm.providers.base import RETRIES
from prereg.llm.providers.claude.messages import (
    BatchItem,
    BatchResult,
    is_transient,
    read_items,
    reply_from_result,
    with_cached_system,
)
from prereg.llm.providers.journal import Journal, OpenBatch
from prereg.llm.providers.replies import Reply
from prereg.plugins import PhaseError

# The service allows 100,000 requests and 256 MB, but a batch is held in memory while it is sent.
MAX_REQUESTS = 10_000
MAX_BYTES = 20_000_000
ROUNDS = 5
"""A request that keeps failing for a transient reason is sent so many times."""
LAG_S = 20.0
"""A new batch may take this long to show."""
SEARCH_S = 600.0
"""A batch that may be a lost one, and may be a stranger's, is waited for no longer than this."""
_CLOCK_SKEW_S = 3600
_PATH = "/v1/messages/batches"

_Requests = dict[str, msgspec.Raw]
"""These are a batch's requests as JSON, by id. The SDK's `batches.create` is slow, as it copies objects."""


class _Backoff:
    """A backoff pauses for longer each time, and knows how long ago it began."""

    def __init__(self, first_s: float = 0.1, longest_s: float = 30) -> None:
        self._started = time.monotonic()
        self._pause_s = first_s
        self._longest_s = longest_s

    def elapsed_s(self) -> float:
        return time.monotonic() - self._started

    def pause(self) -> None:
        time.sleep(self._pause_s)
        self._pause_s = min(1.5 * self._pause_s, self._longest_s)


class BatchSender:
    """This sends a journal's unsent requests in batches, and stores the results."""

    def __init__(
        self, client: anthropic.Anthropic, journal: Journal, report_progress: Callable[[str], None]
    ) -> None:
        """`report_progress` is told what is being waited for."""
        self._api = client.messages.batches
        self._client_without_retries = client.with_options(max_retries=0)
        self._journal = journal
        self._report_progress = report_progress
        self._how_to_start_over = f"To pay for this cell's requests again, move {journal.path} away."
        self._newest_before: dict[int, str] = {}
        """This has, by each batch's number, the id of the workspace's newest batch before it was sent."""
        self.last_fault = ""
        """This is the latest reason why a request was left unanswered."""

    def send_all(self) -> None:
        """Send what is unsent and wait for it, in several rounds. Some requests may still be unanswered."""
        for _ in range(ROUNDS):  # Once all are answered, the rounds that are left do nothing.
            for requests in self._group_unsent():
                self._send(requests)
            self.collect_open_batches()

    def collect_open_batches(self) -> None:
        """Wait for each open batch, which may be an earlier attempt's, and store its replies.

        Raises PhaseError if a request failed in such a way that only the user should send it again.
        """
        reasons_to_stop = []
        for batch in self._journal.open_batches():
            remote_id = batch.remote_id or self._find_lost(batch)
            if remote_id:
                self._journal.confirm_batch(batch, remote_id)
                reasons_to_stop += self._store_results(batch, self._wait_until_ended(remote_id))
            self._journal.end_batch(batch)
        if reasons_to_stop:
            raise PhaseError(f"{reasons_to_stop[0]} Running again sends only what is unanswered.")

    def _group_unsent(self) -> Iterator[_Requests]:
        """Yield the unsent requests, in groups that each keep within the limits of a batch."""
        requests: _Requests = {}
        size = 0
        for request_id, params in self._journal.unsent():
            encoded = msgspec.json.encode({"custom_id": request_id, "params": with_cached_system(params)})
            is_full = len(requests) == MAX_REQUESTS or size + len(encoded) > MAX_BYTES
            if requests and is_full:
                yield requests
                requests = {}
                size = 0
            requests[request_id] = msgspec.Raw(encoded)
            size += len(encoded)
        if requests:
            yield requests

    def _send(self, requests: _Requests) -> None:
        """Create a batch of these requests, and wait out a rate limit if there is one."""
        backoff = _Backoff(first_s=1)
        for _ in range(RETRIES):
            try:
                self._create(requests)
                return
            except anthropic.RateLimitError as error:
                time.sleep(_retry_after_s(error))
                backoff.pause()
        self._create(requests)

    def _create(self, requests: _Requests) -> None:
        """Try once to create a batch. If the outcome is unknown, it stays open in the journal with no id."""
        newest = self._api.list(limit=1).data
        batch = self._journal.begin_batch(list(requests))
        if newest:
            self._newest_before[batch.number] = newest[0].id
        try:
            content = msgspec.json.encode({"requests": list(requests.values())})
            created = self._client_without_retries.post(_PATH, content=content, cast_to=MessageBatch)
        except anthropic.APIConnectionError as error:
            self.last_fault = str(error)
        except anthropic.APIStatusError as error:
            self.last_fault = str(error)
            may_exist = error.status_code >= 500 or error.status_code == 408
            if not may_exist:
                self._journal.end_batch(batch)
                raise
        else:
            self._journal.confirm_batch(batch, created.id)

    def _find_lost(self, batch: OpenBatch) -> str | None:
        """Return the service's id for a batch whose creation got no answer, or None if it was not created.

        The service shows a batch's request ids only once it has ended. Raises PhaseError if one that may be
        the lost batch runs for too long.
        """
        ruled_out = {other.remote_id for other in self._journal.open_batches()}
        backoff = _Backoff(longest_s=5)
        while True:
            # The time is taken first, so that the last look at the list comes after the lag has passed.
            waited_s = backoff.elapsed_s()
            running = []
            for remote in self._candidates_for(batch):
                if remote.id in ruled_out:
                    continue
                if remote.processing_status != "ended":
                    running.append(remote)
                elif self._is_same_batch(remote, batch):
                    return remote.id
                else:
                    ruled_out.add(remote.id)
            if not running and waited_s > LAG_S:
                return None
            if running and waited_s > SEARCH_S:
                raise PhaseError(
                    f"creating a batch got no answer, and batch {running[0].id} may be that one. "
                    "That shows only when it has ended, so run again then."
                )
            self._report_progress("looking for a batch whose creation got no answer")
            backoff.pause()

    def _candidates_for(self, batch: OpenBatch) -> Iterator[MessageBatch]:
        """Yield the workspace's batches that are recent enough to be this one, and have its size."""
        for remote in self._api.list(limit=100):
            is_too_old = remote.created_at.timestamp() < batch.sent_at - _CLOCK_SKEW_S
            if is_too_old or remote.id == self._newest_before.get(batch.number):
                return  # The list has the newest first.
            if sum(dict(remote.request_counts).values()) == batch.size:
                yield remote

    def _is_same_batch(self, remote: MessageBatch, batch: OpenBatch) -> bool:
        return any(self._journal.is_in_batch(item.custom_id, batch) for item in self._results(remote))

    def _wait_until_ended(self, remote_id: str) -> MessageBatch:
        backoff = _Backoff()
        while True:
            should_be_known = backoff.elapsed_s() >= LAG_S
            try:
                remote = self._api.retrieve(remote_id)
            except anthropic.NotFoundError:
                if should_be_known:
                    raise PhaseError(
                        f"the service does not know batch {remote_id}. "
                        f"If the key is now another workspace's, change it back. {self._how_to_start_over}"
                    ) from None
            else:
                if remote.processing_status == "ended":
                    return remote
                self._report_progress(_describe_state(remote))
            backoff.pause()

    def _results(self, remote: MessageBatch) -> Iterable[BatchItem]:
        if remote.results_url:
            with suppress(anthropic.NotFoundError):
                return read_items(self._api.results(remote.id).http_response)
        fault = f"the service no longer has the results of batch {remote.id}."
        raise PhaseError(f"{fault} {self._how_to_start_over}")

    def _store_results(self, batch: OpenBatch, remote: MessageBatch) -> list[str]:
        """Store the batch's replies, and return the reasons, if any, not to send the rest again unasked."""
        reasons_to_stop: list[str] = []
        arrived = set()
        mask = masker()

        def replies() -> Iterator[tuple[str, Reply]]:
            for item in self._results(remote):
                arrived.add(item.custom_id)
                if reply := reply_from_result(item.result, mask):
                    yield item.custom_id, reply
                elif reason := self._note_failure(item.result, remote.id):
                    reasons_to_stop.append(reason)

        self._journal.add_replies(replies())
        if len(arrived) < batch.size:
            # Those that are absent may well have been paid for, so the batch stays open.
            fault = f"only {len(arrived):,} of the {batch.size:,} results of batch {remote.id} arrived"
            raise PhaseError(f"{fault}. Run again to fetch them.")
        return reasons_to_stop

    def _note_failure(self, result: BatchResult, remote_id: str) -> str | None:
        """Remember why a request has no reply. Return a reason to stop, or None if it may be sent again."""
        if result.type == "canceled":
            return f"batch {remote_id} was cancelled."
        if result.type == "expired":
            self.last_fault = "the batch expired"
        elif result.error:
            self.last_fault = result.error.error.message
            if not is_transient(result.error.error.type, self.last_fault):
                return f"the service says: {self.last_fault}."
        return None


def _describe_state(remote: MessageBatch) -> str:
    """Return a batch's state and age. The service counts no request as done until the whole batch is."""
    minutes = max(0, int((datetime.now(UTC) - remote.created_at).total_seconds() // 60))
    return f"batch {remote.processing_status.replace('_', ' ')}, sent {minutes:,} min ago"


def _retry_after_s(error: anthropic.APIStatusError) -> float:
    """Return the seconds that the service asks to be left alone for, or 0 if it gives no number."""
    header = error.response.headers.get("retry-after", "")
    return float(header) if header.replace(".", "", 1).isdigit() else 0
