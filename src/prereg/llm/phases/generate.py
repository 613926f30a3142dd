"""`generate`: seeded replies to each prompt, under each cell's adapter and system prompt."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from importlib.util import find_spec
from typing import Annotated, Literal, NamedTuple, Protocol

from msgspec.structs import replace
from pydantic import Field

from prereg.llm.chats import CHAT_COLUMNS, Chat, chat_in, is_chat, prompt_key, said_by, text_in, tools_in
from prereg.llm.phases.corpus import HELD_OUT
from prereg.llm.settings.model import Adapted
from prereg.plugins import Column, Incidental, Job, Outline, Row, SettingError, Upstream
from prereg.registry.plan import Cell
from prereg.registry.schema import Count


class Request(NamedTuple):
    prompt: list[int]
    seed: int


class Engine(Protocol):
    context: int
    stops: set[int]
    step_size: int

    def complete(self, requests: list[Request]) -> list[list[int]]:
        """Each reply's tokens, with the one that it stopped at."""


class Generate(Adapted):
    """Samples replies to prompts, under each cell's adapter."""

    name = "generate"
    split = HELD_OUT

    rollouts: Count = Field(1, description="Replies to each prompt.")
    temperature: float = Field(
        1, ge=0, allow_inf_nan=False, description="At 0, the likeliest token is taken."
    )
    top_p: float = Field(1, gt=0, le=1, description="Draw from the likeliest tokens that add up to this.")
    top_k: Count | None = Field(None, description="Draw from so many of the likeliest tokens.")
    max_tokens: Count = Field(512, description="The most new tokens in a reply.")
    engine: Literal["auto", "transformers", "vllm"] = Field(
        "auto", description="`auto` is vLLM if it is installed and there is a GPU."
    )
    batch_size: Annotated[Count | None, Incidental] = Field(None, description="Replies between syncs.")

    def modules(self) -> Mapping[str, str]:
        return {**self.needs, **({"vllm": "prereg-ledger[vllm]"} if self.engine == "vllm" else {})}

    def added(self) -> Mapping[str, Column | None]:
        return {
            "": None,
            "rollout": Column("integer"),
            "finish": Column("text"),
            "stopped": Column("boolean"),
            "tokens": Column("integer", "tokens"),
            "seen": Column("boolean"),
        }

    def usual_text(self, table: Outline) -> list[str]:
        """A corpus's chat, unlike its prompt, has the system turn."""
        chat = [table.text] if table.text in CHAT_COLUMNS else []
        return [*chat, "prompt", *super().usual_text(table), *CHAT_COLUMNS]

    def outline(self, upstream: Mapping[str, Upstream], cell: Cell) -> Outline:
        if self.rollouts > 1 and not self.temperature:
            raise SettingError("rollouts", "at temperature 0 every rollout is the same. Use one.")
        return replace(super().outline(upstream, cell), text=self.column())

    def _chat(self, row: Row) -> Chat:
        """Up to the user's last turn. Empty if there is none."""
        if self.text in CHAT_COLUMNS or is_chat(row.get(self.text or "")):
            chat = chat_in(row, self.text, self.source)
            asked = [at for at, turn in enumerate(chat) if turn["role"] in ("user", "tool")]
            return chat[: asked[-1] + 1] if asked else []
        text = text_in(row, self.text, self.source)
        return [{"role": "user", "content": text}] if text.strip() else []

    def _rollouts(self, job: Job) -> Iterator[tuple[Row, int, int]]:
        """A reply's seed comes from its row, not from the arm or the batch, so arms share their luck."""
        for number, row in enumerate(self.rows(job)):
            for rollout in range(self.rollouts):
                digest = hashlib.sha256(repr((job.seed, number, rollout)).encode()).digest()
                yield row, rollout, int.from_bytes(digest[:7])

    def _engine(self, job: Job, ends: set[int]) -> AbstractContextManager[Engine]:
        from prereg.llm.models.loading import best_device

        may_be_vllm = self.engine == "auto" and best_device().type == "cuda" and find_spec("vllm")
        if self.engine == "vllm" or may_be_vllm:
            from prereg.llm.models.generation.vllm_engine import engine
        else:
            from prereg.llm.models.generation.transformers_engine import engine
        return engine(self, job, ends)

    def _trained_on(self, job: Job) -> set[str] | None:
        """The keys of the prompts that the adapter saw. None if its trainer did not say."""
        from prereg.llm.models.loading import PROMPTS

        if not (adapter := self.adapter_folder(job)):
            return set()
        return set((adapter / PROMPTS).read_text().split()) if (adapter / PROMPTS).exists() else None

    def run(self, job: Job) -> None:
        from prereg.llm.models.template import Template

        template, trained_on = Template(self), self._trained_on(job)

        def is_seen(chat: Chat) -> bool | None:
            keys = map(prompt_key, said_by(chat, "user"))
            return None if trained_on is None else not trained_on.isdisjoint(keys)

        with self._engine(job, template.end_ids) as engine:

            def replied(tokens: list[int]) -> Row:
                stopped = tokens[-1] in engine.stops
                text = template.text_of(tokens[:-1] if stopped else tokens)
                finish = "stop" if stopped else "length"
                return {"": text, "finish": finish, "stopped": stopped, "tokens": len(tokens)}

            def step(items: list[tuple[Row, int, int]]) -> Iterator[Row]:
                rows, rollouts, seeds = zip(*items, strict=True)
                chats = [self._chat(row) for row in rows]
                prompts = [
                    template.prompt(chat, tools_in(rows[at])) if chat else [] for at, chat in enumerate(chats)
                ]
                room = engine.context - self.max_tokens
                asked = [at for at, prompt in enumerate(prompts) if 0 < len(prompt) <= room]
                found = engine.complete([Request(prompts[at], seeds[at]) for at in asked])
                replies = dict(zip(asked, found, strict=True))
                for at, row in enumerate(rows):
                    own = {**dict.fromkeys(self.added()), "rollout": rollouts[at], "seen": is_seen(chats[at])}
                    unanswered = {"finish": "too_long" if prompts[at] else "no_text"}
                    yield self.extended(row, own | (replied(replies[at]) if replies.get(at) else unanswered))

            size = self.batch_size or engine.step_size
            job.write_in_steps(lambda: self._rollouts(job), step, size, "replies")
        job.tally("not stopped", self.column("finish"), but="stop")
        job.tally("prompts seen in training", self.column("seen"))
