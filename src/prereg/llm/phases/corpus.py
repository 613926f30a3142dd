"""The `corpus` phase reads, sorts, splits, samples and mixes chats, in that order.

No chat that it keeps for training has a held-out or avoided prompt in any of the user's turns.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Literal, NamedTuple, Self

import msgspec
from pydantic import Field, model_validator

from prereg.llm.chats import Chat, said_by
from prereg.llm.corpora.categories import Categorizer, CategoryRules
from prereg.llm.corpora.exchanges import first_exchange, training_chats
from prereg.llm.corpora.mixing import MixSettings, draw_mix
from prereg.llm.corpora.sampling import CorpusCandidate, draw_held_out, total_size
from prereg.llm.corpora.sources import ChatSource, NamedSource
from prereg.llm.corpora.splits import HELD_OUT, SPLIT_COLUMN, TRAIN
from prereg.llm.extras import NEEDS_HUB, NEEDS_TORCH
from prereg.llm.imports import collector_paused
from prereg.llm.prompts import prompt_key
from prereg.llm.rows import read_chat_or_text
from prereg.llm.spool import Spool, open_spool
from prereg.plugins import Column, Job, ModelName, Outline, PhaseError, PhaseName, PhaseType, Row, Upstream
from prereg.registry.format.cells import Cell
from prereg.registry.phases.row_phase import column_of, rows_taken, table_of
from prereg.registry.planfile.schema import Choices, Count, Text, Texts
from prereg.words import suggestion

_REPORT_EVERY = 10_000
_WRITE_BYTES = 2**20
_OWN_COLUMNS = {
    "id": Column("text"),
    SPLIT_COLUMN: Column("text"),
    "corpus_source": Column("text"),
    "corpus_category": Column("text"),
    "corpus_size": Column("integer"),
}


class _Conversation(NamedTuple):
    """A conversation is one row of a source, with the chats that are made of it."""

    source: str
    row: Row
    chats: list[Chat]


class Corpus(PhaseType, ChatSource):
    """Reads, sorts, splits, samples and mixes chats."""

    sources: dict[Text, NamedSource] = Field({}, description="Several places to read chats from, by name.")
    skip_bad: bool = Field(False, description="Count malformed chats and go on.")
    pairs: bool = Field(False, description="Make each exchange a chat of its own.")
    categories: CategoryRules = Field(
        [], description="Each category's keywords. The first that matches wins."
    )
    held_out: Count | None = Field(None, description="How many opening prompts to split off for testing.")
    avoid: PhaseName | None = Field(
        None, description="A phase with test prompts. No chat that has one is trained on."
    )
    avoid_text: Text | None = Field(None, description="The column of those prompts.")
    avoid_where: Choices = Field({}, description="The labels of the rows that hold them.")
    per_category: Count | None = Field(None, description="Chats to draw of each category, from each source.")
    mix: dict[Text, Annotated[float, Field(ge=0, le=1)]] = Field(
        {}, description="Each source's share of `size`."
    )
    size: Text | None = Field(None, description="How much to draw: a number, or the source whose size it is.")
    match: Literal["count", "tokens"] = Field("count", description="Whether `size` counts chats or tokens.")
    tokenizer: ModelName | None = Field(None, description="The model whose tokens are counted.")
    plus: Texts = Field([], description="Sources that are added whole.")

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        has_one_place = self.place_count() + bool(self.sources) == 1
        if not has_one_place or not all(source.place_count() for source in self.sources.values()):
            choices = "`files`, `dataset`, `from`, or several `sources` of those"
            raise ValueError(f"say where the chats are: {choices}.")
        named = {*self.mix, *self.plus}
        if self.size and not self.size.isdecimal():
            named.add(self.size)
        if unknown := named - self.sources.keys():
            name = min(unknown)
            raise ValueError(f"{name} is not one of the `sources`. {suggestion(name, self.sources)}")
        return self

    @model_validator(mode="after")
    def _check_amounts(self) -> Self:
        shares_add_up = math.isclose(sum(self.mix.values()), 1, abs_tol=1e-6)
        if self.mix and not (self.size and shares_add_up):
            raise ValueError("`mix` needs shares that add up to 1, and a `size`, by which arms are matched.")
        for name in sorted(self.plus):
            if self.mix.get(name):
                raise ValueError(f"{name} is in both `mix` and `plus`. Remove one.")
        if self.match == "count":
            self.tokenizer = None
        elif not self.tokenizer or not self.size:
            raise ValueError("`match: tokens` goes with a `size`, and the `tokenizer` that counts them.")
        if self.per_category and not self.categories:
            raise ValueError("`per_category` needs `categories`.")
        return self

    @property
    def _named_sources(self) -> Mapping[str, ChatSource]:
        """Return the sources by name. With no `sources`, the phase is its own, under the empty name."""
        return self.sources or {"": self}

    def modules(self) -> Mapping[str, str]:
        modules = {}
        if self.tokenizer:
            modules.update(NEEDS_TORCH)
        if any(source.dataset for source in self._named_sources.values()):
            modules.update(NEEDS_HUB)
        return modules

    def outline(self, upstream: Mapping[str, Upstream], cell: Cell) -> Outline:
        # Only a corpus that is read from a single phase keeps that phase's columns.
        inherited = self.check_table(upstream, "") or Outline()
        for name, source in self.sources.items():
            source.check_table(upstream, f"sources.{name}.")
        if self.avoid:
            table = table_of(upstream, "avoid", self.avoid)
            self.avoid_text = column_of(table, "avoid_text", self.avoid_text, ("prompt", table.text or ""))
            self.avoid_where = rows_taken(table, self.avoid_where, "avoid_where", split=HELD_OUT)
        return Outline(
            columns={**inherited.columns, **_OWN_COLUMNS},
            undeclared=list(dict.fromkeys([*inherited.undeclared, "messages", "prompt", "tools"])),
            is_open=inherited.is_open,
            text="messages",
            kept={SPLIT_COLUMN: [TRAIN]},
            splits={HELD_OUT: {SPLIT_COLUMN: [HELD_OUT]}} if self.held_out else {},
        )

    def run(self, job: Job) -> None:
        left_out: Counter[str] = Counter()
        # Reading makes no cycles, and the collector would search the candidates again and again.
        with open_spool(job) as spool, collector_paused():
            candidates = self._read_into(spool, job, left_out)
            splits = self._assign_splits(job, candidates, left_out)
            with job.table.open("wb", buffering=_WRITE_BYTES) as table:
                table.writelines(_lines_in_splits(spool, splits))
        job.progress(len(candidates), len(candidates), "chats")
        reasons = [f"{count:,} {reason}" for reason, count in sorted(left_out.items()) if count > 0]
        if reasons:
            job.note("left out", ", ".join(reasons))

    def _read_conversations(self, job: Job, left_out: Counter[str]) -> Iterator[_Conversation]:
        """Yield the conversations that have a reply, and count the others in `left_out`."""
        for name, source in self._named_sources.items():
            for row, conversation in source.read_chats(job, skip_bad=self.skip_bad):
                if conversation is None:
                    left_out["bad"] += 1
                elif chats := training_chats(conversation, as_pairs=self.pairs):
                    yield _Conversation(name, row, chats)
                else:
                    left_out["with no reply"] += 1

    def _read_into(self, spool: Spool, job: Job, left_out: Counter[str]) -> list[CorpusCandidate]:
        """Add a line for each chat to the spool, and return the chats as candidates, in the same order."""
        size_of = self._size_function()
        categorizer = Categorizer(self.categories)
        hash_counts: Counter[str] = Counter()
        candidates: list[CorpusCandidate] = []
        for conversation in self._read_conversations(job, left_out):
            inherited = conversation.row if self.source else {}  # See `outline` for whose columns are kept.
            opening_key = ""
            for chat in conversation.chats:
                prompts = said_by(chat, "user")
                encoded_chat = msgspec.json.encode(chat)
                row = {
                    **inherited,
                    "id": self._id_of(encoded_chat, conversation, hash_counts),
                    "messages": msgspec.Raw(encoded_chat),
                    "prompt": prompts[0],
                    "tools": conversation.row.get("tools"),
                    "corpus_source": conversation.source or None,
                    "corpus_category": categorizer.category_of(chat),
                    "corpus_size": size_of(chat),
                    SPLIT_COLUMN: TRAIN,
                }
                spool.add(msgspec.json.encode(row) + b"\n")
                if len(spool) % _REPORT_EVERY == 0:
                    job.progress(len(spool), None, "chats read")
                keys = [prompt_key(prompt) for prompt in prompts]
                opens_conversation = not opening_key
                if opens_conversation:
                    opening_key = keys[0]
                candidate = CorpusCandidate(
                    id=str(row["id"]),
                    position=len(candidates),
                    source=conversation.source,
                    category=row["corpus_category"],
                    prompts=(opening_key, *keys),
                    opens_conversation=opens_conversation,
                    size=row["corpus_size"],
                )
                candidates.append(candidate)
        return candidates

    def _id_of(self, encoded_chat: bytes, conversation: _Conversation, hash_counts: Counter[str]) -> object:
        """Return the id that an earlier phase gave a whole chat, or else its hash, numbered if it repeats."""
        digest = hashlib.sha256(encoded_chat).hexdigest()[:16]
        hash_counts[digest] += 1
        is_from_phase = self._named_sources[conversation.source].source is not None
        if is_from_phase and not self.pairs and conversation.row.get("id") is not None:
            return conversation.row["id"]
        return digest if hash_counts[digest] == 1 else f"{digest}-{hash_counts[digest]}"

    def _size_function(self) -> Callable[[Chat], int]:
        """Return the function that says how much a chat counts towards `size`."""
        if not self.tokenizer:
            return lambda _: 1
        from prereg.llm.models.loading import load_tokenizer

        tokenizer = load_tokenizer(self.tokenizer)

        def count_tokens(chat: Chat) -> int:
            texts = [turn["content"] for turn in chat]
            return sum(map(len, tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]))

        return count_tokens

    def _assign_splits(
        self, job: Job, candidates: list[CorpusCandidate], left_out: Counter[str]
    ) -> dict[int, str]:
        """Return the split of each chat that is kept, by its position. Raises PhaseError if none is left."""
        tests = []
        if self.held_out:
            eligible = [candidate for candidate in candidates if candidate.source not in self.plus]
            tests = draw_held_out(eligible, self.held_out, job.seed)
        test_prompts = {test.opening_prompt for test in tests} | self._avoided_prompts(job)
        allowed = [candidate for candidate in candidates if test_prompts.isdisjoint(candidate.prompts)]
        left_out["with a test prompt"] = len(candidates) - len(allowed) - len(tests)
        training = draw_mix(allowed, self._mix_settings(), job.seed)
        if not training:
            raise PhaseError(f"no chat is left to train on, of {len(candidates):,} that were read.")
        held_out = f", and {len(tests):,} held out" if tests else ""
        job.note("kept", f"{len(training):,} of {len(candidates):,}{held_out}")
        if self.tokenizer:
            job.note("tokens", f"{total_size(training):,}")
        splits = {candidate.position: TRAIN for candidate in training}
        for test in tests:
            splits[test.position] = HELD_OUT
        return splits

    def _avoided_prompts(self, job: Job) -> set[str]:
        """Return the keys of the prompts in the `avoid` phase's table."""
        keys: set[str] = set()
        if not self.avoid:
            return keys
        for row in job.rows(self.avoid, self.avoid_where, [self.avoid_text or ""]):
            content = read_chat_or_text(row, self.avoid_text, self.avoid)
            prompts = [content] if isinstance(content, str) else said_by(content, "user")
            keys.update(map(prompt_key, prompts))
        return keys

    def _mix_settings(self) -> MixSettings:
        return MixSettings(
            sources=list(self._named_sources),
            shares=self.mix,
            added_whole=self.plus,
            size=self.size,
            unit="tokens" if self.tokenizer else "chats",
            categories=[rule.name for rule in self.categories],
            per_category=self.per_category,
        )


def _lines_in_splits(spool: Spool, splits: Mapping[int, str]) -> Iterator[bytes]:
    """Yield the line of each row that was given a split. All were spooled as rows to train on."""
    for position, line in enumerate(spool):
        split = splits.get(position)
        if split == TRAIN:
            yield line
        elif split == HELD_OUT:
            row = msgspec.json.decode(line)
            row[SPLIT_COLUMN] = HELD_OUT
            # Only the first prompt was kept out of training, so later turns would be no fair test.
            row["messages"] = first_exchange(row["messages"])
            yield msgspec.json.encode(row) + b"\n"
