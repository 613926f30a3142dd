"""`corpus`: chats read, sorted, split, sampled and mixed, in that order."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import count, pairwise
from tempfile import TemporaryFile
from typing import Annotated, Literal, Self

import msgspec
from pydantic import Field, model_validator

from prereg.llm.chats import Chat, said_by
from prereg.llm.corpora import sampling as drawing
from prereg.llm.corpora.categories import Rules, Sorter
from prereg.llm.corpora.sampling import Entry
from prereg.llm.corpora.sources import NamedSource, Source
from prereg.llm.corpora.splits import HELD_OUT, SPLIT_COLUMN, TRAIN
from prereg.llm.extras import NEEDS_TORCH
from prereg.llm.prompts import prompt_key
from prereg.llm.rows import read_chat_or_text
from prereg.plugins import Column, Job, ModelName, Outline, PhaseError, PhaseName, PhaseType, Row, Upstream
from prereg.registry.plan import Cell
from prereg.registry.row_phase import column_of, rows_taken, table_of
from prereg.registry.schema import Choices, Count, Text, Texts
from prereg.words import suggestion


class Corpus(PhaseType, Source):
    """Reads, sorts, splits, samples and mixes chats."""

    sources: dict[Text, NamedSource] = Field({}, description="Several places to read chats from, by name.")
    skip_bad: bool = Field(False, description="Count malformed chats and go on.")
    pairs: bool = Field(False, description="Make each exchange a chat of its own.")
    categories: Rules = Field([], description="Each category's keywords. The first that matches wins.")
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
    def _whole(self) -> Self:
        is_placed = all(part.places() for part in self.sources.values())
        if self.places() + bool(self.sources) != 1 or not is_placed:
            choices = "`files`, `dataset`, `from`, or several `sources` of those"
            raise ValueError(f"say where the chats are: {choices}.")
        named = [*self.mix, *self.plus, *([] if not self.size or self.size.isdecimal() else [self.size])]
        if name := min(set(named) - self.sources.keys(), default=None):
            raise ValueError(f"{name} is not one of the `sources`. {suggestion(name, self.sources)}")
        if self.mix and not (self.size and math.isclose(sum(self.mix.values()), 1, abs_tol=1e-6)):
            raise ValueError("`mix` needs shares that add up to 1, and a `size`, by which arms are matched.")
        if both := {name for name in self.plus if self.mix.get(name)}:
            raise ValueError(f"{min(both)} is in both `mix` and `plus`. Remove one.")
        self.tokenizer = self.tokenizer if self.match == "tokens" else None
        if self.match == "tokens" and not (self.tokenizer and self.size):
            raise ValueError("`match: tokens` goes with a `size`, and the `tokenizer` that counts them.")
        if self.per_category and not self.categories:
            raise ValueError("`per_category` needs `categories`.")
        return self

    def modules(self) -> Mapping[str, str]:
        has_dataset = any(part.dataset for part in self._parts().values())
        return {
            **(NEEDS_TORCH if self.tokenizer else {}),
            **({"huggingface_hub": "prereg-ledger[hub]"} if has_dataset else {}),
        }

    def _parts(self) -> Mapping[str, Source]:
        return self.sources or {"": self}

    def outline(self, upstream: Mapping[str, Upstream], cell: Cell) -> Outline:
        tables = {
            name: part.settle(upstream, name and f"sources.{name}.") for name, part in self._parts().items()
        }
        if self.avoid:
            table = table_of(upstream, "avoid", self.avoid)
            self.avoid_text = column_of(table, "avoid_text", self.avoid_text, ("prompt", table.text or ""))
            self.avoid_where = rows_taken(table, self.avoid_where, "avoid_where", split=HELD_OUT)
        own = ["id", SPLIT_COLUMN, "corpus_source", "corpus_category"]
        given = tables.get("") or Outline()
        return Outline(
            columns={**given.columns, **dict.fromkeys(own, Column("text")), "corpus_size": Column("integer")},
            undeclared=list(dict.fromkeys([*given.undeclared, "messages", "prompt", "tools"])),
            is_open=given.is_open,
            text="messages",
            kept={SPLIT_COLUMN: [TRAIN]},
            splits={HELD_OUT: {SPLIT_COLUMN: [HELD_OUT]}} if self.held_out else {},
        )

    def _exchanges(self, chat: Chat) -> list[Chat]:
        """Nothing before the user's first turn but a system turn, and nothing after the assistant's last."""
        roles = [turn["role"] for turn in chat]
        system = chat[:1] if roles[0] == "system" else []
        if self.pairs:
            pairs = ((a, b) for a, b in pairwise(chat) if (a["role"], b["role"]) == ("user", "assistant"))
            return [[*system, *pair] for pair in pairs]
        last = max((at for at, role in enumerate(roles) if role == "assistant"), default=0)
        return [[*system, *chat[roles.index("user") : last + 1]]] if "user" in roles[:last] else []

    def _conversations(self, job: Job, left_out: Counter[str]) -> Iterator[tuple[str, Row, list[Chat]]]:
        """Each one's source, its row, and the exchanges in it that have a reply."""
        for name, part in self._parts().items():
            for row, chat in part.chats(job, skip_bad=self.skip_bad):
                if chat and (exchanges := list(filter(_says_something, self._exchanges(chat)))):
                    yield name, row, exchanges
                else:
                    left_out["with no reply" if chat else "bad"] += 1

    def _read(self, job: Job, left_out: Counter[str]) -> Iterator[tuple[Row, Entry]]:
        """Each chat as a row of the table, and as it is chosen."""
        size_of, sorter, parts = self._measure(), Sorter(self.categories), self._parts()
        seen, numbers = Counter[str](), count()
        for source, given, exchanges in self._conversations(job, left_out):
            keeps_id = parts[source].source and given.get("id") is not None and not self.pairs
            opening = ""
            for messages in exchanges:
                digest = hashlib.sha256(msgspec.json.encode(messages)).hexdigest()[:16]
                seen[digest] += 1
                own_id = digest if seen[digest] == 1 else f"{digest}-{seen[digest]}"
                asked, category, size = (
                    said_by(messages, "user"),
                    sorter.category_of(messages),
                    size_of(messages),
                )
                row = {
                    **(given if self.source else {}),
                    "id": given["id"] if keeps_id else own_id,
                    "messages": messages,
                    "prompt": asked[0],
                    "tools": given.get("tools"),
                    "corpus_source": source or None,
                    "corpus_category": category,
                    "corpus_size": size,
                }
                keys, is_opening = [prompt_key(text) for text in asked], not opening
                opening = opening or keys[0]
                yield (
                    row,
                    Entry(
                        str(row["id"]), next(numbers), source, category, (opening, *keys), is_opening, size
                    ),
                )

    def _measure(self) -> Callable[[Chat], int]:
        if not self.tokenizer:
            return lambda _: 1
        from prereg.llm.models.loading import load_tokenizer

        tokenize = partial(load_tokenizer(self.tokenizer), add_special_tokens=False, verbose=False)
        return lambda chat: sum(map(len, tokenize([turn["content"] for turn in chat])["input_ids"]))

    def _avoided(self, job: Job) -> Iterator[str]:
        if self.avoid:
            for row in job.rows(self.avoid, self.avoid_where, [self.avoid_text or ""]):
                given = read_chat_or_text(row, self.avoid_text, self.avoid)
                yield from [given] if isinstance(given, str) else said_by(given, "user")

    def _sample(self, entries: list[Entry]) -> list[Entry]:
        pools = {name: [entry for entry in entries if entry.source == name] for name in self._parts()}
        added = [entry for name in self.plus for entry in pools[name]]
        drawn = [name for name in pools if name not in self.plus and (self.mix.get(name) or not self.mix)]
        categories = [rule.name for rule in self.categories]
        for name in pools:
            if self.per_category and name in (*drawn, self.size):
                pools[name] = drawing.balanced(pools[name], categories, self.per_category, name)
        together = sorted(entry for name in drawn for entry in pools[name])
        if not self.size:
            return together + added
        total = int(self.size) if self.size.isdecimal() else sum(entry.size for entry in pools[self.size])
        unit = "tokens" if self.tokenizer else "chats"
        if not self.mix:
            return drawing.up_to(together, total, "", unit) + added
        quotas = drawing.quotas(self.mix, total).items()
        mixed = [entry for name, quota in quotas for entry in drawing.up_to(pools[name], quota, name, unit)]
        return mixed + added

    def _choose(self, job: Job, entries: list[Entry], left_out: Counter[str]) -> dict[int, str]:
        """The split of each chat that is kept, by its number."""
        entries = drawing.ranked(entries, job.seed)
        may_be_tests = (entry for entry in entries if entry.source not in self.plus)
        tests = drawing.held_out(may_be_tests, self.held_out or 0, job.seed)
        barred = {*(entry.prompts[0] for entry in tests), *map(prompt_key, self._avoided(job))}
        free = [entry for entry in entries if barred.isdisjoint(entry.prompts)]
        left_out["with a test prompt"] = len(entries) - len(free) - len(tests)
        if not (train := self._sample(free)):
            raise PhaseError(f"no chat is left to train on, of {len(entries):,} that were read.")
        held = f", and {len(tests):,} held out" if tests else ""
        job.note("kept", f"{len(train):,} of {len(entries):,}{held}")
        if self.tokenizer:
            job.note("tokens", f"{sum(entry.size for entry in train):,}")
        return {**{entry.number: TRAIN for entry in train}, **{entry.number: HELD_OUT for entry in tests}}

    def run(self, job: Job) -> None:
        left_out, entries = Counter[str](), list[Entry]()
        # Rows wait on disk while they are chosen, so that memory does not grow with their texts.
        with TemporaryFile(dir=job.work) as spool:
            for row, entry in self._read(job, left_out):
                spool.write(msgspec.json.encode(row) + b"\n")
                entries.append(entry)
                if len(entries) % 10_000 == 0:
                    job.progress(len(entries), None, "chats read")
            splits = self._choose(job, entries, left_out)
            spool.seek(0)
            kept = ((line, splits[number]) for number, line in enumerate(spool) if number in splits)
            job.write(_in_split(msgspec.json.decode(line), split) for line, split in kept)
        job.progress(len(entries), len(entries), "chats")
        if reasons := sorted((+left_out).items()):
            job.note("left out", ", ".join(f"{chats:,} {why}" for why, chats in reasons))


def _in_split(row: Row, split: str) -> Row:
    """A held-out chat ends before the user's second turn, which is no test prompt."""
    if split == HELD_OUT:
        asked = [at for at, turn in enumerate(row["messages"]) if turn["role"] == "user"]
        row["messages"] = row["messages"][: asked[1] if asked[1:] else None]
    return {**row, SPLIT_COLUMN: split}


def _says_something(chat: Chat) -> bool:
    replies = (turn for turn in chat if turn["role"] == "assistant")
    return any(turn["content"].strip() or turn.get("tool_calls") for turn in replies)
