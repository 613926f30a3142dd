"""The `generate` phase samples seeded replies to each prompt, under each cell's adapter and system prompt."""

import hashlib
from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from msgspec.structs import replace
from pydantic import Field

from prereg.llm.chats import CHAT_COLUMNS, Chat, said_by, up_to_last_prompt
from prereg.llm.corpora.splits import HELD_OUT
from prereg.llm.extras import NEEDS_VLLM
from prereg.llm.prompts import prompt_key
from prereg.llm.rows import holds_chat, read_chat, read_text, read_tools
from prereg.llm.settings.adapter import AdapterPhase
from prereg.llm.settings.model import MAX_VLLM_TEMPERATURE
from prereg.plugins import Column, Incidental, Job, Outline, Row, SettingError, Upstream
from prereg.registry.format.cells import Cell
from prereg.registry.planfile.schema import Count

if TYPE_CHECKING:
    from prereg.llm.models.generation.engine import ReplyRequest
    from prereg.llm.models.generation.replies import Replier


class _Rollout(NamedTuple):
    """A rollout is one of the replies that are wanted to a row's prompt."""

    row: Row
    number: int
    seed: int


class Generate(AdapterPhase):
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
        "auto", description="`auto` is vLLM if it is installed, has a GPU and can serve the cell."
    )
    batch_size: Annotated[Count | None, Incidental] = Field(None, description="Replies between syncs.")

    def modules(self) -> Mapping[str, str]:
        return NEEDS_VLLM if self.engine == "vllm" else self.needs

    def added(self) -> Mapping[str, Column | None]:
        return {
            "": None,
            "reasoning": None,
            "chat": None,
            "rollout": Column("integer"),
            "finish": Column("text"),
            "stopped": Column("boolean"),
            "tokens": Column("integer", "tokens"),
            "seen": Column("boolean"),
        }

    def usual_text(self, table: Outline) -> list[str]:
        columns = ["prompt", *super().usual_text(table), *CHAT_COLUMNS]
        if table.text in CHAT_COLUMNS:
            # A corpus has both a chat and a prompt, and only its chat has the system turn.
            return [table.text, *columns]
        return columns

    def outline(self, upstream: Mapping[str, Upstream], cell: Cell) -> Outline:
        if self.rollouts > 1 and not self.temperature:
            raise SettingError("rollouts", "at temperature 0 every rollout is the same. Use one.")
        if self.engine == "vllm" and self.temperature > MAX_VLLM_TEMPERATURE:
            advice = "Set `engine: transformers`."
            raise SettingError("temperature", f"vLLM takes at most {MAX_VLLM_TEMPERATURE}. {advice}")
        return replace(super().outline(upstream, cell), text=self.column())

    def run(self, job: Job) -> None:
        from prereg.llm.models.adapters import read_trained_prompts
        from prereg.llm.models.chat_template import ChatTemplate
        from prereg.llm.models.generation.engine import EngineSetup, SamplingSettings
        from prereg.llm.models.generation.replies import Replier, open_engine

        template = ChatTemplate(self)
        adapter = self.adapter_folder(job)
        trained_prompts = read_trained_prompts(adapter) if adapter else set()
        sampling = SamplingSettings(
            temperature=self.temperature, top_p=self.top_p, top_k=self.top_k, max_tokens=self.max_tokens
        )
        setup = EngineSetup(
            model=self,
            adapter=adapter,
            phase_has_adapters=bool(self.adapter),
            sampling=sampling,
            end_of_turn_ids=template.stop_ids,
        )
        with open_engine(self.engine, setup, job) as engine:
            step = partial(self._reply_rows, Replier(engine, template, self.max_tokens), trained_prompts)
            step_size = self.batch_size or engine.step_size
            job.write_in_steps(lambda: self._list_rollouts(job), step, step_size, "replies")
        job.tally("not stopped", self.column("finish"), but="stop")
        job.tally("prompts seen in training", self.column("seen"))

    def _list_rollouts(self, job: Job) -> Iterator[_Rollout]:
        """Yield each reply that is wanted, with its seed.

        The seed depends on the row's position and not on the arm or the batch, so all arms draw the same
        random numbers.
        """
        for position, row in enumerate(self.rows(job)):
            for number in range(self.rollouts):
                digest = hashlib.sha256(repr((job.seed, position, number)).encode()).digest()
                yield _Rollout(row, number, seed=int.from_bytes(digest[:7]))

    def _prompt_chat(self, row: Row) -> Chat:
        """Return the row's chat up to the last turn of the user or a tool. It is empty if there is none."""
        if holds_chat(row, self.text):
            return up_to_last_prompt(read_chat(row, self.text, self.source))
        text = read_text(row, self.text, self.source)
        return [{"role": "user", "content": text}] if text.strip() else []

    def _reply_rows(
        self, replier: "Replier", trained_prompts: set[str] | None, rollouts: list[_Rollout]
    ) -> Iterator[Row]:
        """Generate one step's replies, and yield a row for each."""
        chats = [self._prompt_chat(rollout.row) for rollout in rollouts]
        requests: list[ReplyRequest] = []
        for rollout, chat in zip(rollouts, chats, strict=True):
            if requests and rollout.number > 0:
                # A row's rollouts follow each other, so its prompt is encoded only once.
                requests.append(requests[-1]._replace(seed=rollout.seed))
                continue
            tools = read_tools(rollout.row) if chat else None
            requests.append(replier.request(chat, tools, rollout.seed))
        for rollout, chat, reply in zip(rollouts, chats, replier.answer(requests), strict=True):
            values = {
                "": reply.text,
                "reasoning": reply.reasoning,
                "chat": None if reply.text is None else [*chat, {"role": "assistant", "content": reply.text}],
                "rollout": rollout.number,
                "finish": reply.finish,
                "stopped": reply.has_stopped,
                "tokens": reply.token_count,
                "seen": _was_trained_on(chat, trained_prompts),
            }
            yield self.extended(rollout.row, values)


def _was_trained_on(chat: Chat, trained_prompts: set[str] | None) -> bool | None:
    """Return whether the adapter saw any of the user's turns, or None if its trainer did not say."""
    if trained_prompts is None:
        return None
    return not trained_prompts.isdisjoint(map(prompt_key, said_by(chat, "user")))
