"""What phases that call Claude have in common: settings, costs, and rows joined to their replies by id."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import Annotated, Any, Literal

import msgspec
from pydantic import Field

from prereg.llm.providers.claude.journal import Journal, Params, Reply
from prereg.plugins import Incidental, Job, Row, RowPhase
from prereg.registry.schema import Count, Text

_BYTES_A_TOKEN = 3  # English runs at about 4, so this errs high


class Paid(RowPhase):
    """Give it `requests` and `finish`."""

    needs = {"anthropic": "prereg-ledger[claude]"}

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

    def prepare(self, job: Job) -> None:
        """Read its prompts."""

    def requests(self, row: Row) -> Mapping[str, Params]:
        """By names of its own choosing."""
        raise NotImplementedError

    def finish(self, row: Row, replies: Mapping[str, Reply]) -> Iterable[Row]:
        raise NotImplementedError

    def request(self, system: str, text: str, schema: Mapping[str, Any] | None = None) -> Params:
        config = {"effort": self.effort, "format": schema and {"type": "json_schema", "schema": schema}}
        given = {key: value for key, value in config.items() if value}
        params = {"model": self.model, "max_tokens": self.max_tokens, "system": system}
        return {
            **params,
            "messages": [{"role": "user", "content": text}],
            **({"output_config": given} if given else {}),
        }

    def cost(self, job: Job) -> dict[str, int]:
        self.prepare(job)
        count = size = 0
        for params in (params for row in self.rows(job) for params in self.requests(row).values()):
            count, size = count + 1, size + len(msgspec.json.encode(params))
        return {"requests": count, "tokens": -(-size // _BYTES_A_TOKEN) + count * self.max_tokens}

    def caps(self) -> dict[str, int]:
        caps = {"requests": self.cap_requests, "tokens": self.cap_tokens}
        return {unit: cap for unit, cap in caps.items() if cap}

    def run(self, job: Job) -> None:
        from prereg.llm.providers.claude.client import complete

        self.prepare(job)
        with closing(Journal(job.work / "calls.sqlite")) as journal:
            journal.enter(
                ((number, part), params)
                for number, row in enumerate(self.rows(job))
                for part, params in self.requests(row).items()
            )
            try:
                complete(journal, job, self.via, self.concurrency)
            except BaseException:
                # Answers in hand are results. As rows, they show the ledger that they exist.
                if journal.counts()[0]:
                    job.write(self._answered(job, journal))
                raise
            job.write(self._answered(job, journal))

    def _answered(self, job: Job, journal: Journal) -> Iterator[Row]:
        for number, row in enumerate(self.rows(job)):
            asked = self.requests(row)
            replies = {part: reply for part in asked if (reply := journal.reply((number, part), asked[part]))}
            if len(replies) == len(asked):
                yield from self.finish(row, replies)
