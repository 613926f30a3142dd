"""What the phases that call Claude have in common: settings, costs, and joining rows to their replies."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import Annotated, Any, Literal

import msgspec
from pydantic import Field

from prereg.llm.extras import NEEDS_ANTHROPIC
from prereg.llm.imports import collector_paused
from prereg.llm.providers.claude.journal import Journal, Params, Reply, RequestOrigin
from prereg.plugins import Incidental, Job, Row, RowPhase
from prereg.registry.planfile.schema import Count, Text


class ClaudePhase(RowPhase):
    """A subclass says what to ask about each row, in `requests_for`, and what to write, in `rows_from`."""

    needs = NEEDS_ANTHROPIC

    model: Text | None = Field(None, description="The Claude model.")
    max_tokens: Count = Field(2048, description="The most tokens in a reply, thinking included.")
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = Field(
        None, description="How hard the model thinks. It is passed to the service."
    )
    via: Annotated[Literal["batch", "direct"], Incidental] = Field(
        "batch", description="Message Batches, or direct calls."
    )
    concurrency: Annotated[int, Incidental] = Field(8, ge=1, le=256, description="Direct calls at once.")
    cap_requests: Annotated[Count | None, Incidental] = Field(
        None, description="The most requests that all the phase's cells may make."
    )
    cap_tokens: Annotated[Count | None, Incidental] = Field(
        None, description="The most tokens that all the phase's cells may use."
    )

    def read_prompts(self, job: Job) -> None:
        """Read any files that the requests are made from. This is called before `requests_for`."""

    def requests_for(self, row: Row) -> Mapping[str, Params]:
        """Return the row's requests, under names of the subclass's choosing. They must never vary."""
        raise NotImplementedError

    def rows_from(self, row: Row, replies: Mapping[str, Reply]) -> Iterable[Row]:
        """Return the rows to write for this one, given the reply to each of its requests, by name."""
        raise NotImplementedError

    def make_request(self, system: str, text: str, schema: Mapping[str, Any] | None = None) -> Params:
        """Return the parameters of one call. If there is a JSON Schema, the reply must follow it."""
        params: Params = {
            "model": self.model,
            "max_tokens": self.max_tokens,
            "system": system,
            "messages": [{"role": "user", "content": text}],
        }
        output_config: dict[str, Any] = {}
        if self.effort:
            output_config["effort"] = self.effort
        if schema:
            output_config["format"] = {"type": "json_schema", "schema": schema}
        if output_config:
            params["output_config"] = output_config
        return params

    def cost(self, job: Job) -> dict[str, int]:
        self.read_prompts(job)
        count = 0
        size = 0
        for _, params in self._all_requests(job):
            count += 1
            size += len(msgspec.json.encode(params))
        # A token is at least a byte, whatever the language or the model, and a cap needs a bound.
        return {"requests": count, "tokens": size + count * self.max_tokens}

    def caps(self) -> dict[str, int]:
        caps = {"requests": self.cap_requests, "tokens": self.cap_tokens}
        return {unit: cap for unit, cap in caps.items() if cap}

    def run(self, job: Job) -> None:
        with collector_paused():
            from prereg.llm.providers.claude.client import answer_all

        self.read_prompts(job)
        with closing(Journal(job.work / "calls.sqlite")) as journal:
            journal.add_requests(self._all_requests(job))
            try:
                answer_all(journal, job, self.via, self.concurrency)
            except BaseException:
                # The replies so far are results. Written as rows, they show the ledger that they exist.
                if journal.counts().answered:
                    job.write(self._answered_rows(job, journal))
                raise
            job.write(self._answered_rows(job, journal))

    def _all_requests(self, job: Job) -> Iterator[tuple[RequestOrigin, Params]]:
        for number, row in enumerate(self.rows(job)):
            for name, params in self.requests_for(row).items():
                yield RequestOrigin(number, name), params

    def _answered_rows(self, job: Job, journal: Journal) -> Iterator[Row]:
        """Yield the output for each row whose requests have all been answered."""
        for number, row in enumerate(self.rows(job)):
            requests = self.requests_for(row)
            replies = {}
            for name, params in requests.items():
                reply = journal.reply_to(RequestOrigin(number, name), params)
                if reply is not None:
                    replies[name] = reply
            if len(replies) == len(requests):
                yield from self.rows_from(row, replies)
