"""The `generate` phase samples seeded replies to each prompt, under each cell's adapter and system prompt."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Annotated, Literal

from msgspec.structs import replace
from pydantic import Field

from prereg.llm.chats import CHAT_COLUMNS, Chat, said_by, up_to_last_prompt
from prereg.llm.conversations.conversation import Conversation, Exchange, Script, Speaker
from prereg.llm.conversations.playing import JournalledPlay, most_spent_on, play_at_once
from prereg.llm.conversations.user import UserModel
from prereg.llm.corpora.splits import HELD_OUT
from prereg.llm.extras import NEEDS_VLLM
from prereg.llm.prompts import prompt_key
from prereg.llm.providers import PROVIDERS
from prereg.llm.providers.base import Provider
from prereg.llm.providers.caller import Caller
from prereg.llm.providers.local import Local, LocalSetup
from prereg.llm.providers.replies import EMPTY, TRUNCATED
from prereg.llm.providers.settings import (
    LOCAL,
    PROVIDER_HELP,
    ModelChoice,
    ProvidedModel,
    ProviderName,
    Spending,
)
from prereg.llm.rows import describe_row, holds_chat, read_chat, read_text, read_tools
from prereg.llm.settings.adapter import AdapterPhase
from prereg.llm.settings.model import MAX_VLLM_TEMPERATURE
from prereg.llm.stored_fields import stored_if_set
from prereg.plugins import Column, Incidental, Job, Outline, Row, RowPhase, SettingError, TableError, Upstream
from prereg.registry.format.cells import Cell
from prereg.registry.planfile.schema import Count, Text, Texts

_FINISH_OF_CAUSE = {None: "stop", EMPTY: "stop", TRUNCATED: "length"}
_LOCAL_SETTINGS = {"engine", *AdapterPhase.model_fields} - {"model", "system", *RowPhase.model_fields}


class Generate(Spending, AdapterPhase, ModelChoice):
    """Samples replies to prompts, under each cell's adapter."""

    name = "generate"
    split = HELD_OUT

    provider: ProviderName = stored_if_set(LOCAL, PROVIDER_HELP)
    model: ProvidedModel | None = Field(None, description="The model; by default, the adapter's own.")
    rollouts: Count = Field(1, description="Replies to each prompt.")
    follow_ups: Texts = Field([], description="What the user says after each reply, in order.")
    follow_ups_column: Text | None = Field(None, description="Instead, a column with each row's own list.")
    user: UserModel | None = stored_if_set(None, "A second model, which writes the user's later turns.")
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
        own = NEEDS_VLLM if self.engine == "vllm" else PROVIDERS[self.provider].needs
        return {**own, **PROVIDERS[self.user.provider].needs} if self.user else own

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
            columns["last"] = Column("boolean")
        return columns

    @property
    def _is_conversation(self) -> bool:
        return bool(self.follow_ups or self.follow_ups_column or self.user)

    def also_reads(self) -> Mapping[str, str]:
        columns = self.user.columns_read() if self.user else {}
        if self.follow_ups_column:
            columns[self.follow_ups_column] = "follow_ups_column"
        return columns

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
        if self.provider == LOCAL:
            table = super().outline(upstream, cell)
        else:
            self._check_service_settings()
            table = RowPhase.outline(self, upstream, cell)
        return replace(table, text=self.column())

    def _check_service_settings(self) -> None:
        if not self.model:
            raise SettingError("model", "name the model.")
        for key in sorted(_LOCAL_SETTINGS):
            if getattr(self, key) != Generate.model_fields[key].default:
                raise SettingError(key, f"this is for a local model, and the provider is {self.provider}.")

    def cost(self, job: Job) -> dict[str, int]:
        providers = self._providers(self.make_provider())
        if not any(provider.is_paid for provider in providers.values()):
            return {}
        return dict(most_spent_on(self._conversations(job), providers))

    def run(self, job: Job) -> None:
        assistant = self.make_provider()
        trained_prompts: set[str] | None = set()
        if self.provider == LOCAL:
            from prereg.llm.models.adapters import read_trained_prompts

            adapter = self.adapter_folder(job)
            trained_prompts = read_trained_prompts(adapter) if adapter else set()
            setup = LocalSetup(self, adapter, self.has_adapters, self.engine, self.batch_size)
            assistant = Local(self.model_options(), setup)
        if isinstance(assistant, Local) and not self.user:
            self._run_in_steps(job, assistant, trained_prompts)
        else:
            self._run_by_turns(job, assistant, trained_prompts)
        job.tally("not stopped", self.column("finish"), but="stop")
        job.tally("prompts seen in training", self.column("seen"))

    def _providers(self, assistant: Provider) -> dict[Speaker, Provider]:
        if self.user:
            return {"assistant": assistant, "user": self.user.make_provider()}
        return {"assistant": assistant}

    def _run_in_steps(self, job: Job, assistant: Local, trained_prompts: set[str] | None) -> None:
        """Play a batch of conversations at a time. With one local model, the table itself is the journal."""
        with assistant.load(job) as model:

            def step(conversations: list[Conversation]) -> Iterator[Row]:
                play_at_once(model, conversations)
                return self._reply_rows(conversations, trained_prompts)

            nouns = "conversations" if self._is_conversation else "replies"
            job.write_in_steps(partial(self._conversations, job), step, model.step_size, nouns)

    def _run_by_turns(self, job: Job, assistant: Provider, trained_prompts: set[str] | None) -> None:
        """Play a turn of all the conversations at a time, so that only one model is needed at once."""
        with ExitStack() as stack:
            callers: dict[Speaker, Caller] = {}
            for speaker, provider in self._providers(assistant).items():
                role = "" if speaker == "assistant" else speaker
                callers[speaker] = stack.enter_context(closing(Caller(provider, job, self, role)))
            play = JournalledPlay(partial(self._conversations, job), callers)

            def write_rows() -> None:
                job.write(self._reply_rows(play.conversations(), trained_prompts))

            for turn in range(1, play.turn_count() + 1):
                with callers["assistant"].writing_after(write_rows):
                    play.play_turn(turn)
            for caller in callers.values():
                caller.note_usage()

    def _conversations(self, job: Job) -> Iterator[Conversation]:
        """Yield each rollout of each row, before anything has been said in it."""
        if self.user:
            self.user.read_instruction(job.root)
        for position, row in enumerate(self.rows(job)):
            script = self._script_of(row)
            for rollout in range(self.rollouts):
                yield Conversation(script, job.seed, position, rollout)

    def _script_of(self, row: Row) -> Script:
        opening = self._prompt_chat(row)
        tools = read_tools(row) if opening else None
        script = Script(row, self.system, opening, tools, self._follow_ups_of(row))
        if not self.user:
            return script
        unwritten = [None] * self.user.turn_count(row, self.source)
        ask_user = partial(self.user.request, row, self.source)
        return script._replace(follow_ups=[*script.follow_ups, *unwritten], ask_user=ask_user)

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
        self, conversations: Iterable[Conversation], trained_prompts: set[str] | None
    ) -> Iterator[Row]:
        """Yield a row for each of the assistant's turns so far."""
        for conversation in conversations:
            for turn, exchange in enumerate(conversation.exchanges, 1):
                values = _reply_values(exchange)
                values["rollout"] = conversation.rollout
                values["seen"] = _was_trained_on(exchange.chat, trained_prompts)
                if self._is_conversation:
                    values["turn"] = turn
                    values["last"] = turn == conversation.turn_count
                yield self.extended(conversation.script.row, values)


def _reply_values(exchange: Exchange) -> Row:
    """Return what a reply puts into its row, by the ends of the columns' names."""
    reply = exchange.reply
    finish = _FINISH_OF_CAUSE.get(reply.cause, reply.cause)
    values = {
        "": reply.text,
        "reasoning": reply.reasoning,
        "chat": exchange.with_reply(),
        "stopped": finish == "stop",
        "tokens": reply.tokens_out or None,  # Some servers do not count them.
    }
    return {**(values if exchange.has_text else dict.fromkeys(values)), "finish": finish}


def _was_trained_on(chat: Chat, trained_prompts: set[str] | None) -> bool | None:
    """Return whether the adapter saw any of the user's turns, or None if its trainer did not say."""
    if trained_prompts is None:
        return None
    return not trained_prompts.isdisjoint(map(prompt_key, said_by(chat, "user")))
