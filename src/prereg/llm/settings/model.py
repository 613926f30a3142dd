"""The settings that say which language model a phase loads, and with which adapter."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from prereg.plugins import Job, ModelName, Outline, PhaseName, RowPhase, SettingError, StudyFile, Upstream
from prereg.registry.plan import Cell, cell_label
from prereg.registry.schema import Choices, Model, Text, Texts
from prereg.words import suggestion

ML = "prereg-ledger[ml]"
TORCH = {"torch": ML, "transformers": ML}


def _words(given: object) -> object:
    return given.split() if isinstance(given, str) else given


class Patch(Model):
    """Rows of the embeddings and the output head that are copied from another model."""

    tokens: Annotated[Texts, Field(min_length=1), BeforeValidator(_words)] = Field(
        description="The tokens whose rows are copied."
    )
    source: ModelName | None = Field(
        None, alias="from", description="The model that has the rows; by default, the `tokenizer`."
    )
    rows: Literal["both", "head"] = Field(
        "both", description="The embeddings' and the head's, or the head's."
    )


class Base(Model):
    model: ModelName | None = Field(None, description="A causal model; by default, the adapter's own.")
    tokenizer: ModelName | None = Field(
        None, description="Another model, whose tokenizer and chat template this one takes."
    )
    chat_template: StudyFile | None = Field(None, description="A Jinja file, in place of the tokenizer's.")
    template_options: dict[Text, Annotated[bool | Text, Field(union_mode="left_to_right")]] = Field(
        {}, description="Variables for the template, such as `enable_thinking`."
    )
    patch: Patch | None = Field(None, description="Token rows to copy from another model.")
    system: Text | None = Field(None, description="The system prompt of each chat that has none.")
    dtype: Literal["auto", "float32", "bfloat16"] = Field(
        "auto", description="The weights' precision; `auto` is bfloat16 on a GPU that has it."
    )

    @model_validator(mode="after")
    def _donor(self) -> Self:
        if self.patch and not self.patch.source:
            if not self.tokenizer:
                raise ValueError("`patch` needs `from`, the model whose rows are copied, or a `tokenizer`.")
            self.patch.source = self.tokenizer
        return self


class Adapted(RowPhase, Base):
    """A phase that runs a model under each cell's adapter."""

    needs = {**TORCH, "peft": ML}

    elicits = True

    adapter: PhaseName | None = Field(None, description="The phase that saved each cell's LoRA adapter.")
    without_adapter: Choices = Field(
        {}, description="The cells that run the bare model. Any other that has no adapter is a mistake."
    )

    def outline(self, upstream: Mapping[str, Upstream], cell: Cell) -> Outline:
        if key := min(self.without_adapter.keys() - cell.keys(), default=None):
            advice = suggestion(key, cell)
            raise SettingError("without_adapter", f"{key} is not a key of the matrix. {advice}")
        if self.without_adapter and not self.adapter:
            raise SettingError("without_adapter", "this goes with `adapter`: the phase that trained them.")
        if self.adapter:
            self._follow(upstream[self.adapter], cell)
        if not self.model:
            raise SettingError("model", "name the model, or an `sft` phase as `adapter`.")
        # Only whether this cell is bare is stored, so that another bare arm is no change to it.
        is_bare = self._is_bare(cell)
        self.without_adapter = {key: [cell[key]] for key in self.without_adapter} if is_bare else {}
        return super().outline(upstream, cell)

    def _is_bare(self, cell: Mapping[str, str]) -> bool:
        wanted = self.without_adapter.items()
        return bool(wanted) and all(cell[key] in texts for key, texts in wanted)

    def _follow(self, trained: Upstream, cell: Cell) -> None:
        """Take the model from the training, so that the two cannot differ by accident."""
        name = cell_label(cell) or "this phase"
        if not self._is_bare(cell) and trained.cells != 1:
            advice = (
                f"Give this phase the same matrix keys: {', '.join(trained.keys)}."
                if trained.cells
                else "If it runs the bare model, list it under `without_adapter`."
            )
            raise SettingError("adapter", f"{name} matches {trained.cells} cells of {self.adapter}. {advice}")
        if trained.uses != "sft":
            return
        bases = [
            Base.model_validate({key: given.get(key) for key in given.keys() & Base.model_fields})
            for given in trained.settings
        ]
        for key in sorted(Base.model_fields.keys() - self.model_fields_set):
            if any(getattr(base, key) != getattr(bases[0], key) for base in bases):
                raise SettingError(key, f"the cells of {self.adapter} differ in this, so give it for {name}.")
            setattr(self, key, getattr(bases[0], key))
        if not self._is_bare(cell) and self.model != bases[0].model:
            raise SettingError("model", f"the adapter of {name} is trained on {bases[0].model}. Remove this.")

    def adapter_folder(self, job: Job) -> Path | None:
        return job.folders(self.adapter)[0] if self.adapter and not self.without_adapter else None
