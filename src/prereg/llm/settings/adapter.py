"""The base class of phases that run a model under the LoRA adapter that was trained for each cell.

It guarantees, when the plan is registered, that each cell has exactly one adapter or is declared to have
none, and that an adapter from `sft` runs on the model that it was trained on.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from prereg.artifacts.hub import fetch
from prereg.llm.extras import NEEDS_PEFT
from prereg.llm.settings.model import ModelSettings
from prereg.llm.settings.training import kept_folder
from prereg.plugins import Job, ModelName, Outline, PhaseName, RowPhase, SettingError, Upstream
from prereg.registry.format.cells import Cell, cell_label
from prereg.registry.planfile.schema import Choices, Text
from prereg.words import suggestion


class AdapterPhase(RowPhase, ModelSettings):
    """A phase that runs a model under each cell's adapter. A cell with no adapter is called bare."""

    needs = NEEDS_PEFT
    elicits = True
    # An arm that is given no system prompt must not get the training's.
    emptiable = ("system", "template_options", "saved_adapter")

    adapter: PhaseName | None = Field(None, description="The phase that saved each cell's LoRA adapter.")
    saved_adapter: ModelName | None = Field(
        None, description="Instead, a LoRA adapter on the hub or in a folder of the study."
    )
    subfolder: Text | None = Field(None, description="The folder within either that holds the adapter.")
    checkpoint: int | None = Field(
        None, ge=0, description="One of the `keep_steps` of the `sft` phase, or 0 for the bare model."
    )
    without_adapter: Choices = Field(
        {}, description="The cells that run the bare model. Any other that has no adapter is a mistake."
    )

    def outline(self, upstream: Mapping[str, Upstream], cell: Cell) -> Outline:
        self._check_without_adapter(cell)
        self._check_adapter_place(upstream, cell)
        if self.adapter:
            training = upstream[self.adapter]
            self._check_one_adapter(training, cell)
            if training.uses == "sft":
                self._inherit_model(training, cell)
        if not self.model:
            raise SettingError("model", "name the model, or an `sft` phase as `adapter`.")
        # A cell stores only whether it is bare itself, so that adding another bare arm is no change to it.
        if self._is_bare(cell):
            self.without_adapter = {key: [cell[key]] for key in self.without_adapter}
        else:
            self.without_adapter = {}
        return super().outline(upstream, cell)

    def adapter_folder(self, job: Job) -> Path | None:
        """Return the folder that holds this cell's adapter, or None if the cell runs the bare model."""
        if self.without_adapter or self.checkpoint == 0:
            return None
        inside = kept_folder(self.checkpoint) if self.checkpoint else self.subfolder or ""
        if self.adapter:
            return job.folders(self.adapter)[0] / inside
        if not self.saved_adapter:
            return None
        if self.saved_adapter.startswith("./"):
            return job.root / self.saved_adapter / inside
        return fetch(f"{self.saved_adapter}/{inside}".rstrip("/"))

    @property
    def has_adapters(self) -> bool:
        """Return whether any of the phase's cells may have an adapter, even if this one has none."""
        return bool(self.adapter or self.saved_adapter or self.without_adapter)

    def _check_adapter_place(self, upstream: Mapping[str, Upstream], cell: Cell) -> None:
        if self.adapter and self.saved_adapter:
            raise SettingError("saved_adapter", "give either `adapter`, a phase, or `saved_adapter`.")
        if self._is_bare(cell):
            return
        if not self.adapter and not self.saved_adapter and "saved_adapter" in self.model_fields_set:
            advice = "If it runs the bare model, list it under `without_adapter`."
            raise SettingError("saved_adapter", f"this is empty for {_describe(cell)}. {advice}")
        if self.subfolder and not self.has_adapters:
            raise SettingError("subfolder", "this goes with `adapter` or `saved_adapter`.")
        if self.subfolder and (self.subfolder.startswith("/") or ".." in self.subfolder):
            raise SettingError("subfolder", "give a folder inside the repository or the output.")
        if self.checkpoint is not None:
            self._check_step_kept(upstream)

    def _check_step_kept(self, upstream: Mapping[str, Upstream]) -> None:
        if not self.adapter or upstream[self.adapter].uses != "sft" or self.subfolder:
            advice = "For any other adapter, give only `subfolder`."
            raise SettingError("checkpoint", f"this goes with an `sft` phase as `adapter`. {advice}")
        for training in upstream[self.adapter].settings:
            if self.checkpoint not in (0, *training.get("keep_steps", ())):
                fault = f"{self.adapter} does not keep step {self.checkpoint}."
                raise SettingError("checkpoint", f"{fault} Add it to that phase's `keep_steps`.")

    def _is_bare(self, cell: Cell) -> bool:
        if not self.without_adapter:
            return False
        return all(cell[key] in labels for key, labels in self.without_adapter.items())

    def _check_without_adapter(self, cell: Cell) -> None:
        unknown = self.without_adapter.keys() - cell.keys()
        if unknown:
            key = min(unknown)
            advice = suggestion(key, cell)
            raise SettingError("without_adapter", f"{key} is not a key of the matrix. {advice}")
        if self.without_adapter and not (self.adapter or "saved_adapter" in self.model_fields_set):
            raise SettingError("without_adapter", "this goes with `adapter` or `saved_adapter`.")

    def _check_one_adapter(self, training: Upstream, cell: Cell) -> None:
        if self._is_bare(cell) or training.cells == 1:
            return
        if training.cells:
            advice = f"Give this phase the same matrix keys: {', '.join(training.keys)}."
        else:
            advice = "If it runs the bare model, list it under `without_adapter`."
        fault = f"{_describe(cell)} matches {training.cells} cells of {self.adapter}."
        raise SettingError("adapter", f"{fault} {advice}")

    def _inherit_model(self, training: Upstream, cell: Cell) -> None:
        """Take the model's settings that the plan leaves open from the training, so that the two agree."""
        name = _describe(cell)
        first, *others = map(_model_settings_in, training.settings)
        for key in sorted(ModelSettings.model_fields.keys() - self.model_fields_set):
            value = getattr(first, key)
            if any(getattr(other, key) != value for other in others):
                raise SettingError(key, f"the cells of {self.adapter} differ in this, so give it for {name}.")
            setattr(self, key, value)
        if not self._is_bare(cell) and self.model != first.model:
            raise SettingError("model", f"the adapter of {name} is trained on {first.model}. Remove this.")


def _describe(cell: Cell) -> str:
    return cell_label(cell) or "this phase"


def _model_settings_in(stored: Mapping[str, Any]) -> ModelSettings:
    """Return the model's settings from among all the stored settings of an `sft` cell."""
    keys = stored.keys() & ModelSettings.model_fields.keys()
    return ModelSettings.model_validate({key: stored[key] for key in keys})
