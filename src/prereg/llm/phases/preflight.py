"""The `preflight` phase works out what `sft` would train on, row by row, on the CPU before any training."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import compress, islice
from typing import TYPE_CHECKING, Annotated, NamedTuple

from pydantic import Field

from prereg.llm.fingerprint import IGNORED, fingerprint
from prereg.llm.imports import collector_paused, collector_slowed
from prereg.llm.settings.training import LEARNABLE_PROBABILITY, ExampleSettings
from prereg.llm.spool import Spool, open_spool
from prereg.plugins import Column, Job, PhaseError, Row, RowPhase

if TYPE_CHECKING:
    from prereg.llm.models.chat_template import ChatTemplate
    from prereg.llm.models.training.examples import Example

_REPORT_EVERY = 1000
_CHATS_PER_STEP = 128
_THREADS = 2
_ROLES = ("assistant", "user", "system", "tool")
_IS_SOUND = ""
"""The phase's main column, whose name has no ending, says whether a row passes every check."""


class _ModelCheck(NamedTuple):
    """This is what loading the model shows, and it is the same for every chat."""

    end_ceiling: float
    """The highest probability that an adapter could give the end of a turn."""
    adapted_modules: list[str]

    @property
    def is_end_learnable(self) -> bool:
        return self.end_ceiling >= LEARNABLE_PROBABILITY


class Preflight(ExampleSettings, RowPhase):
    """Checks what a training would see, before it starts."""

    name = "preflight"

    fingerprint: Annotated[str, Field(min_length=64, max_length=64)] | None = Field(
        None, description="Another trainer's fingerprint, to compare with."
    )

    def added(self) -> Mapping[str, Column | None]:
        columns = dict.fromkeys(
            (_IS_SOUND, "truncated", "no_loss", "end_trained", "end_learnable"), Column("boolean")
        )
        if self.fingerprint:
            columns["matches"] = Column("boolean")
        columns["tokens"] = Column("integer", "tokens")
        for role in _ROLES:
            columns[f"loss_{role}"] = Column("integer", "tokens")
        columns["end_ceiling"] = Column("number", "probability")
        columns["fingerprint"] = Column("text")
        return columns

    def run(self, job: Job) -> None:
        with collector_paused():
            from prereg.llm.models.chat_template import ChatTemplate

        template = ChatTemplate(self)
        check = self._check_model(job, template)
        # Each row carries the fingerprint of all the rows. They wait on disk, so none is encoded twice.
        with open_spool(job) as spool, collector_slowed():
            digest = fingerprint(self._encode_into(spool, job, template), check.adapted_modules)
            self._write_table(job, spool, check, digest)
        finding = f"{template.end_token} can reach a probability of {check.end_ceiling:.2f}"
        if not check.is_end_learnable:
            finding += ", so it cannot be learned: copy its rows from a chat model with `patch`"
        job.note("end of turn", finding)
        job.note("fingerprint", digest)
        job.tally("truncated", self.column("truncated"))
        job.tally("no loss", self.column("no_loss"))

    def _check_model(self, job: Job, template: "ChatTemplate") -> _ModelCheck:
        """Load the model, to see which layers would be adapted and whether it could learn to end a turn."""
        with collector_paused():
            from prereg.llm.models.devices import CPU
            from prereg.llm.models.patching import load_patched, note_patch
            from prereg.llm.models.training.ceiling import probability_ceiling
            from prereg.llm.models.training.examples import make_examples
            from prereg.llm.models.training.lora import adapted_modules, add_lora
            from prereg.llm.models.training.targets import head_name

        first_row = next(self.rows(job), None)
        if first_row is None:
            raise PhaseError(f"{self.source} has no chat for this cell.")
        model, patch_hash = load_patched(self, "auto", CPU)
        note_patch(job, patch_hash)
        [example] = make_examples([first_row], self, template)
        ceiling = probability_ceiling(model, template.end_id, example.ids)
        head = head_name(model)  # peft is about to wrap the layers, which changes their names.
        modules = adapted_modules(add_lora(model, self, r=1))
        if head in modules:
            ceiling = 1.0  # Only a frozen head sets a ceiling.
        return _ModelCheck(ceiling, modules)

    def _encode_into(
        self, spool: Spool, job: Job, template: "ChatTemplate"
    ) -> Iterator[tuple[list[int], list[int]]]:
        """Yield each chat's tokens and labels, and add its row and its own columns to the spool."""
        for example in self._examples(job, template):
            spool.add((example.row, _check_example(example, template.end_ids)))
            if len(spool) % _REPORT_EVERY == 0:
                job.progress(len(spool), None, "chats read")
            yield example.ids, example.labels

    def _examples(self, job: Job, template: "ChatTemplate") -> Iterator["Example"]:
        """Yield the examples in order. While one thread waits for the tokenizer, another prints its chats."""
        from prereg.llm.models.training.examples import make_examples

        def encode(rows: list[Row]) -> list["Example"]:
            return list(make_examples(rows, self, template))

        rows = self.rows(job)
        steps: deque[Future[list[Example]]] = deque()
        with ThreadPoolExecutor(_THREADS) as pool:
            while step := list(islice(rows, _CHATS_PER_STEP)):
                steps.append(pool.submit(encode, step))
                if len(steps) > _THREADS:
                    yield from steps.popleft().result()
            while steps:
                yield from steps.popleft().result()

    def _write_table(self, job: Job, spool: Spool, check: _ModelCheck, digest: str) -> None:
        """Write the spooled rows, with the columns that depend on the model or on all the chats."""
        shared: Row = {
            "end_ceiling": check.end_ceiling,
            "end_learnable": check.is_end_learnable,
            "fingerprint": digest,
        }
        if self.fingerprint:
            shared["matches"] = digest == self.fingerprint
        if not check.is_end_learnable or self.fingerprint not in (None, digest):
            shared[_IS_SOUND] = False  # This overrides what each chat found for itself.
        job.write(self.extended(row, {**own, **shared}) for row, own in spool)
        job.progress(len(spool), len(spool), "chats")


def _check_example(example: "Example", end_ids: set[int]) -> Row:
    """Return the columns that one chat decides by itself."""
    has_loss = [label != IGNORED for label in example.labels]
    loss_tokens = Counter(compress(example.roles, has_loss))
    is_end_trained = not end_ids.isdisjoint(example.labels)
    columns = {
        _IS_SOUND: is_end_trained and loss_tokens.keys() == {"assistant"},
        "tokens": len(example.ids),
        "truncated": example.is_truncated,
        "no_loss": not loss_tokens,
        "end_trained": is_end_trained,
    }
    for role in _ROLES:
        columns[f"loss_{role}"] = loss_tokens[role]
    return columns
