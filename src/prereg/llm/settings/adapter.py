"""The base class of phases that run a model under the LoRA adapter that was trained for each cell.

It guarantees, when the plan is registered, that each cell has exactly one adapter or is declared to have
none, and that an adapter from `sft` runs on the model that it was trained on.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from prereg.llm.extras import NEEDS_PEFT
from prereg.llm.settings.model import ModelSettings
from prereg.plugins import Job, Outline, PhaseName, RowPhase, SettingError, Upstream
from prereg.registry.format.cells import Cell, cell_label
from prereg.registry.planfile.schema import Choices
from prereg.words import suggestion


class AdapterPhase(RowPhase, ModelSettings):
    """A phase that runs a model under each cell's adapter. A cell with no adapter is called bare."""

    needs = NEEDS_PEFT
    elicits = True
    # An arm that is given no system prompt must not get the training's.
    emptiable = ("system", "template_options")

    adapter: PhaseName | None = Field(None, description="The phase that saved each cell's LoRA adapter.")
    without_adapter: Choices = Field(
        {}, description="The cells that run the bare model. Any other that has no adapter is a mistake."
    )

    def outline(self, upstream: Mapping[str, Upstream], cell: Cell) -> Outline:
        self._check_without_adapter(cell)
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
        if not self.adapter or self.without_adapter:
            return None
        return job.folders(self.adapter)[0]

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
        if self.without_adapter and not self.adapter:
            raise SettingError("without_adapter", "this goes with `adapter`: the phase that trained them.")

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
