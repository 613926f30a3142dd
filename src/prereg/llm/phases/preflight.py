"""`preflight`: what `sft` would train on, row by row, worked out on the processor before any training."""

from collections import Counter
from collections.abc import Iterator, Mapping
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Annotated

import msgspec
from pydantic import Field

from prereg.llm.fingerprint import IGNORED, fingerprint
from prereg.llm.phases.sft import Lessons
from prereg.plugins import Column, Job, PhaseError, Row, RowPhase

if TYPE_CHECKING:
    from prereg.llm.models.template import Template
    from prereg.llm.models.training.examples import Example

_ROLES = ("assistant", "user", "system", "tool")


class Preflight(Lessons, RowPhase):
    """Checks what a training would see, before it starts."""

    name = "preflight"

    fingerprint: Annotated[str, Field(min_length=64, max_length=64)] | None = Field(
        None, description="Another trainer's fingerprint, to compare with."
    )

    def added(self) -> Mapping[str, Column | None]:
        counts = ["tokens", *(f"loss_{role}" for role in _ROLES)]
        answers = ["", "truncated", "no_loss", "end_trained", "end_learnable"]
        answers += ["matches"] if self.fingerprint else []
        return {
            **dict.fromkeys(answers, Column("boolean")),
            **dict.fromkeys(counts, Column("integer", "tokens")),
            "end_ceiling": Column("number", "probability"),
            "fingerprint": Column("text"),
        }

    def _try_model(self, job: Job, template: "Template") -> tuple[float, list[str]]:
        """The highest probability that an adapter could give the end of a turn, and the adapted layers."""
        from prereg.llm.models.loading import CPU, load_base, note_patch
        from prereg.llm.models.training.ceiling import ceiling
        from prereg.llm.models.training.examples import example_of, modules_of, with_lora

        if (first := next(self.rows(job), None)) is None:
            raise PhaseError(f"{self.source} has no chat for this cell.")
        model, patch = load_base(self, "auto", CPU)
        note_patch(job, patch)
        most = ceiling(model, template.end_id, example_of(first, self, template).ids)
        head = next(name for name, part in model.named_modules() if part is model.get_output_embeddings())
        modules = modules_of(with_lora(model, self, r=1))
        return 1.0 if head in modules else most, modules

    def run(self, job: Job) -> None:
        from prereg.llm.models.template import Template
        from prereg.llm.models.training.ceiling import LEARNABLE
        from prereg.llm.models.training.examples import example_of

        template = Template(self)
        most, modules = self._try_model(job, template)
        # Every row carries the fingerprint of all, so rows wait on disk and no chat is encoded twice.
        with TemporaryFile(dir=job.work) as spool:

            def examples() -> Iterator[tuple[list[int], list[int]]]:
                for number, row in enumerate(self.rows(job), 1):
                    example = example_of(row, self, template)
                    spool.write(msgspec.json.encode([row, _findings(example, template.end_ids)]) + b"\n")
                    if number % 1000 == 0:
                        job.progress(number, None, "chats read")
                    yield example.ids, example.labels

            digest = fingerprint(examples(), modules)
            shared = {"end_ceiling": most, "end_learnable": most >= LEARNABLE, "fingerprint": digest}
            shared.update({"matches": digest == self.fingerprint} if self.fingerprint else {})
            may_be_sound = most >= LEARNABLE and self.fingerprint in (None, digest)

            def lines() -> Iterator[bytes]:
                spool.seek(0)
                return iter(spool)

            def step(chunk: list[bytes]) -> Iterator[Row]:
                for row, own in map(msgspec.json.decode, chunk):
                    yield self.extended(row, {**own, "": own[""] and may_be_sound, **shared})

            job.write_in_steps(lines, step, nouns="chats")
        advice = ""
        if most < LEARNABLE:
            advice = ", so it cannot be learned: copy its rows from a chat model with `patch`"
        job.note("end of turn", f"{template.end} can reach a probability of {most:.2f}{advice}")
        job.note("fingerprint", digest)
        job.tally("truncated", self.column("truncated"))
        job.tally("no loss", self.column("no_loss"))


def _findings(example: "Example", end_ids: set[int]) -> Row:
    """The columns that one chat decides by itself."""
    losses = Counter(
        role for role, label in zip(example.roles, example.labels, strict=True) if label != IGNORED
    )
    ends = not end_ids.isdisjoint(example.labels)
    return {
        "": ends and losses.keys() == {"assistant"},
        "tokens": len(example.ids),
        "truncated": example.is_truncated,
        "no_loss": not losses,
        "end_trained": ends,
        **{f"loss_{role}": losses[role] for role in _ROLES},
    }
