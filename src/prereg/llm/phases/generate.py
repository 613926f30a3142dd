"""The `generate` phase samples seeded replies to each prompt, under each cell's adapter and system prompt."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from msgspec.structs import replace
from pydantic import Field

from prereg.llm.chats import CHAT_COLUMNS, Chat, said_by, up_to_last_prompt
from prereg.llm.corpora.splits import HELD_OUT
from prereg.llm.extras import NEEDS_VLLM
from prereg.llm.prompts import prompt_key
from prereg.llm.rows import describe_row, holds_chat, read_chat, read_text, read_tools
from prereg.llm.settings.adapter import AdapterPhase
from prereg.llm.settings.model import MAX_VLLM_TEMPERATURE
from prereg.plugins import Column, Incidental, Job, Outline, Row, SettingError, TableError, Upstream
from prereg.registry.format.cells import Cell
from prereg.registry.planfile.schema import Count, Text, Texts

if TYPE_CHECKING:
    from prereg.llm.models.generation.engine import ReplyRequest
    from prereg.llm.models.generation.replies import Replier
    from prereg.llm.models.generation.reply_text import GeneratedReply


class _Rollout(NamedTuple):
    """A rollout is one of the conversations that are wanted from a row's prompt."""

    row: Row
    number: int
    identity: tuple[int, ...]
    """The job's seed, the row's position and the rollout's number."""

    def seed(self, turn: int) -> int:
        """Return the seed of one reply. It depends on neither arm nor batch, so all arms share their luck."""
        parts = self.identity if turn == 1 else (*self.identity, turn)
        return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:7])


class _Exchange(NamedTuple):
    """An exchange is a chat that was put to the model, and what came of it."""

    chat: Chat
    reply: "GeneratedReply"

    def with_reply(self) -> Chat:
        return [*self.chat, {"role": "assistant", "content": self.reply.text}]


class Generate(AdapterPhase):
    """Samples replies to prompts, under each cell's adapter."""

    name = "generate"
    split = HELD_OUT

    rollouts: Count = Field(1, description="Replies to each prompt.")
    follow_ups: Texts = Field([], description="What the user says after each reply, in order.")
    follow_ups_column: Text | None = Field(None, description="Instead, a column with each row's own list.")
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
        columns = {
            "": None,
            "reasoning": None,
            "chat": None,
            "rollout": Column("integer"),
            "finish": Column("text"),
            "stopped": Column("boolean"),
            "tokens": Column("integer", "tokens"),
            "seen": Column("boolean"),
        }
        if self._is_conversation:
            columns["turn"] = Column("integer")
        return columns

    @property
    def _is_conversation(self) -> bool:
        return bool(self.follow_ups or self.follow_ups_column)

    def also_reads(self) -> Mapping[str, str]:
        return {self.follow_ups_column: "follow_ups_column"} if self.follow_ups_column else {}

    def usual_text(self, table: Outline) -> list[str]:
        columns = ["prompt", *super().usual_text(table), *CHAT_COLUMNS]
        if table.text in CHAT_COLUMNS:
            # A corpus has both a chat and a prompt, and only its chat has the system turn.
            return [table.text, *columns]
        return columns

    def outline(self, upstream: Mapping[str, Upstream], cell: Cell) -> Outline:
        if self.rollouts > 1 and not self.temperature:
            raise SettingError("rollouts", "at temperature 0 every rollout is the same. Use one.")
        if self.follow_ups and self.follow_ups_column:
            raise SettingError("follow_ups", "give either `follow_ups` or `follow_ups_column`.")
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
            phase_has_adapters=self.has_adapters,
            sampling=sampling,
            end_of_turn_ids=template.stop_ids,
        )
        with open_engine(self.engine, setup, job) as engine:
            step = partial(self._reply_rows, Replier(engine, template, self.max_tokens), trained_prompts)
            step_size = self.batch_size or engine.step_size
            job.write_in_steps(
                lambda: self._list_rollouts(job),
                step,
                step_size,
                "conversations" if self._is_conversation else "replies",
            )
        job.tally("not stopped", self.column("finish"), but="stop")
        job.tally("prompts seen in training", self.column("seen"))

    def _list_rollouts(self, job: Job) -> Iterator[_Rollout]:
        for position, row in enumerate(self.rows(job)):
            for number in range(self.rollouts):
                yield _Rollout(row, number, identity=(job.seed, position, number))

    def _follow_ups_of(self, row: Row) -> list[str]:
        """Return what the user says after each reply. A column may hold a list, its JSON or one text."""
        if not self.follow_ups_column:
            return self.follow_ups
        value = row.get(self.follow_ups_column)
        if isinstance(value, str) and value.lstrip().startswith("["):
            with suppress(ValueError):
                value = json.loads(value)
        if value in (None, ""):
            return []
        is_one_text = isinstance(value, str) and not value.lstrip().startswith(('["', "['"))
        texts = [value] if is_one_text else value
        if not isinstance(texts, list) or not all(isinstance(text, str) and text.strip() for text in texts):
            place = f"{self.follow_ups_column}, in {describe_row(row, self.source)}"
            raise TableError(f'{place}, must be a JSON list of texts, such as ["Are you sure?"].')
        return texts

    def _prompt_chat(self, row: Row) -> Chat:
        """Return the row's chat up to the last turn of the user or a tool. It is empty if there is none."""
        if holds_chat(row, self.text):
            return up_to_last_prompt(read_chat(row, self.text, self.source))
        text = read_text(row, self.text, self.source)
        return [{"role": "user", "content": text}] if text.strip() else []

    def _reply_rows(
        self, replier: "Replier", trained_prompts: set[str] | None, rollouts: list[_Rollout]
    ) -> Iterator[Row]:
        """Play one step's conversations, a turn of all of them at a time, and yield a row for each reply."""
        scripts = [self._follow_ups_of(rollout.row) for rollout in rollouts]
        histories: list[list[_Exchange]] = [[] for _ in rollouts]
        chats = {position: self._prompt_chat(rollout.row) for position, rollout in enumerate(rollouts)}
        turn = 1
        while chats:
            asked = [(rollouts[position], chat) for position, chat in chats.items()]
            replies = replier.answer(_requests(replier, asked, turn))
            next_chats = {}
            for (position, chat), reply in zip(chats.items(), replies, strict=True):
                exchange = _Exchange(chat, reply)
                histories[position].append(exchange)
                if turn <= len(scripts[position]):
                    follow_up = {"role": "user", "content": scripts[position][turn - 1]}
                    # A conversation cannot go on from no reply. Its later turns get rows that say so.
                    has_reply = reply.text and reply.text.strip()
                    next_chats[position] = [*exchange.with_reply(), follow_up] if has_reply else []
            chats = next_chats
            turn += 1
        for rollout, history in zip(rollouts, histories, strict=True):
            for turn, exchange in enumerate(history, 1):
                yield self._reply_row(rollout, turn, exchange, trained_prompts)

    def _reply_row(
        self, rollout: _Rollout, turn: int, exchange: _Exchange, trained_prompts: set[str] | None
    ) -> Row:
        reply = exchange.reply
        values: Row = {
            "": reply.text,
            "reasoning": reply.reasoning,
            "chat": None if reply.text is None else exchange.with_reply(),
            "rollout": rollout.number,
            "finish": reply.finish,
            "stopped": reply.has_stopped,
            "tokens": reply.token_count,
            "seen": _was_trained_on(exchange.chat, trained_prompts),
        }
        if self._is_conversation:
            values["turn"] = turn
        return self.extended(rollout.row, values)


def _requests(replier: "Replier", asked: list[tuple[_Rollout, Chat]], turn: int) -> list["ReplyRequest"]:
    requests: list[ReplyRequest] = []
    for rollout, chat in asked:
        if requests and turn == 1 and rollout.number > 0:
            # A row's rollouts follow each other, so its opening prompt is encoded only once.
            requests.append(requests[-1]._replace(seed=rollout.seed(turn)))
        else:
            tools = read_tools(rollout.row) if chat else None
            requests.append(replier.request(chat, tools, rollout.seed(turn)))
    return requests


def _was_trained_on(chat: Chat, trained_prompts: set[str] | None) -> bool | None:
    """Return whether the adapter saw any of the user's turns, or None if its trainer did not say."""
    if trained_prompts is None:
        return None
    return not trained_prompts.isdisjoint(map(prompt_key, said_by(chat, "user")))
