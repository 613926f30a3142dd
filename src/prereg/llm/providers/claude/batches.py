"""Sending a journal's requests as Message Batches.

Creating a batch has no idempotency key, so it is never repeated blindly: when the answer is lost, the
batch is looked for among the workspace's, and known by the ids in its results.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import anthropic
import msgspec
from anthropic.types.messages import MessageBatch, MessageBatchIndividualResponse
from anthropic.types.messages.batch_create_params import Request

from prereg.llm.providers.claude.journal import Batch, Journal, Reply
from prereg.llm.providers.claude.replies import PASSING, rejection, reply_of
from prereg.plugins import PhaseError

# The service allows 100,000 requests and 256 MB. The SDK holds several copies of what it sends.
MOST_REQUESTS, MOST_BYTES = 10_000, 20_000_000
ROUNDS = 5
RETRIES = 8
LAG_S = 20.0
"""How long a new batch may take to show."""
_CLOCK_SKEW_S = 3600


def _pauses(first_s: float = 0.1, most_s: float = 30) -> Iterator[float]:
    """Waits longer each time, and gives the seconds since the start."""
    started, pause_s = time.monotonic(), first_s
    while True:
        yield time.monotonic() - started
        time.sleep(pause_s)
        pause_s = min(1.5 * pause_s, most_s)


class Batcher:
    def __init__(self, client: anthropic.Anthropic, journal: Journal, show: Callable[[int], None]) -> None:
        """`show` is told how many answers are ready that the journal lacks."""
        self._batches, self._journal, self._show = client.messages.batches, journal, show
        self._once = client.with_options(max_retries=0).messages.batches
        self.last_fault = ""
        self._afresh = f"To pay for this cell's requests again, delete {journal.path}."

    def send_all(self) -> None:
        for _ in range(ROUNDS):
            for requests in self._portions():
                self._send(requests)
            self.collect()

    def _portions(self) -> Iterator[dict[str, bytes]]:
        requests: dict[str, bytes] = {}
        size = 0
        for name, params in self._journal.unsent():
            if requests and (len(requests) == MOST_REQUESTS or size + len(params) > MOST_BYTES):
                yield requests
                requests, size = {}, 0
            requests[name], size = params, size + len(params)
        if requests:
            yield requests

    def _send(self, requests: dict[str, bytes]) -> None:
        decoded: list[Request] = [
            {"custom_id": name, "params": msgspec.json.decode(params)} for name, params in requests.items()
        ]
        for retries, _ in enumerate(_pauses(first_s=1)):
            batch = self._journal.begin_batch(list(requests))
            try:
                made = self._once.create(requests=decoded)
            except anthropic.APIStatusError as error:
                self.last_fault = str(error)
                if error.status_code >= 500 or error.status_code == 408:
                    return
                self._journal.end_batch(batch)  # it was turned away, so it does not exist
                if error.status_code != 429 or retries == RETRIES:
                    raise
                wait = error.response.headers.get("retry-after", "")
                time.sleep(float(wait) if wait.replace(".", "", 1).isdigit() else 0)
            except anthropic.APIConnectionError as error:
                self.last_fault = str(error)
                return
            else:
                self._journal.confirm(batch, made.id)
                return

    def collect(self) -> None:
        """Wait for each batch that is open, perhaps since an earlier attempt, and keep its answers."""
        stops = []
        for batch in self._journal.open_batches():
            if remote := batch.remote or self._find(batch):
                self._journal.confirm(batch, remote)
                self._wait(remote)
                stops += self._read(batch, remote)
            self._journal.end_batch(batch)
        if stops:
            raise PhaseError(f"{stops[0]} Running again sends only what is unanswered.")

    def _find(self, batch: Batch) -> str | None:
        seen = {other.remote for other in self._journal.open_batches()}
        for waited_s in _pauses(most_s=2):
            for other in self._recent(batch):
                if other.id not in seen and sum(dict(other.request_counts).values()) == batch.size:
                    seen.add(other.id)
                    self._wait(other.id)
                    if any(self._journal.holds(batch, item.custom_id) for item in self._results(other.id)):
                        return other.id
            if waited_s > LAG_S:
                return None
        raise AssertionError("the pauses never end")

    def _recent(self, batch: Batch) -> Iterator[MessageBatch]:
        for other in self._batches.list(limit=100):  # newest first
            if other.created_at.timestamp() < batch.sent - _CLOCK_SKEW_S:
                return
            yield other

    def _wait(self, remote: str) -> None:
        for waited_s in _pauses():
            try:
                found = self._batches.retrieve(remote)
            except anthropic.NotFoundError:
                if waited_s < LAG_S:
                    continue
                raise PhaseError(
                    f"the service does not know batch {remote}. "
                    f"If the key is now another workspace's, change it back. {self._afresh}"
                ) from None
            if found.processing_status == "ended":
                return
            self._show(found.request_counts.succeeded)

    def _results(self, remote: str) -> Iterable[MessageBatchIndividualResponse]:
        with suppress(anthropic.NotFoundError):
            if self._batches.retrieve(remote).results_url:
                return self._batches.results(remote)
        raise PhaseError(f"the service no longer has the results of batch {remote}. {self._afresh}")

    def _read(self, batch: Batch, remote: str) -> list[str]:
        """Returns the reasons, if any, not to send the rest again unasked."""
        stops: list[str] = []
        seen = set()

        def replies() -> Iterator[tuple[str, Reply]]:
            for item in self._results(remote):
                result = item.result
                seen.add(item.custom_id)
                if result.type == "succeeded":
                    yield item.custom_id, reply_of(result.message)
                elif result.type == "canceled":
                    stops.append(f"batch {remote} was cancelled.")
                elif result.type == "expired":
                    self.last_fault = "the batch expired"
                elif reply := rejection(result.error.error.type, result.error.error.message):
                    yield item.custom_id, reply
                else:
                    self.last_fault = result.error.error.message
                    if result.error.error.type not in PASSING:
                        stops.append(f"the service says: {self.last_fault}.")

        self._journal.answer(replies())
        if len(seen) < batch.size:  # those that are absent may well have been paid for
            arrived = f"only {len(seen):,} of the {batch.size:,} results of batch {remote} arrived"
            raise PhaseError(f"{arrived}. Run again to fetch them.")
        return stops
