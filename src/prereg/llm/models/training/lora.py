"""Adding a new LoRA adapter to a model, and saving it once it is trained."""

import json
from pathlib import Path
from typing import Any

from peft import LoraConfig, get_peft_model

from prereg.llm.models.adapters import ADAPTER_CONFIG, MANIFEST
from prereg.llm.models.loading import context_length, shorten
from prereg.llm.models.memory import explain_out_of_memory
from prereg.llm.models.training.targets import lora_targets
from prereg.llm.settings.training import ExampleSettings
from prereg.plugins import PhaseError


@explain_out_of_memory("for the adapter", ", or lower its rank")
def add_lora(model: Any, settings: ExampleSettings, **lora_options: Any) -> Any:
    """Return peft's wrapper of the model, with a new adapter. `lora_options` go to peft's LoraConfig.

    Raises PhaseError if the settings do not suit the model.
    """
    limit = context_length(model)
    if settings.max_tokens > limit:
        raise PhaseError(f"max_tokens is {settings.max_tokens:,}, and the model reads {limit:,}.")
    targets = lora_targets(model, settings)
    try:
        config = LoraConfig(task_type="CAUSAL_LM", lora_dropout=settings.dropout, **targets, **lora_options)
        return get_peft_model(model, config)
    except ValueError as error:
        raise PhaseError(f"peft cannot adapt these `modules`: {shorten(error)}") from None


def adapted_modules(peft_model: Any) -> list[str]:
    """Return the layers that got LoRA, sorted, and named as in the model without its adapter."""
    lora = peft_model.base_model
    return sorted({*lora.targeted_module_names, *lora.targeted_parameter_names})


def save_adapter(peft_model: Any, folder: Path, manifest: dict[str, Any]) -> None:
    """Save the adapter and its manifest, so that the same training always gives the same bytes."""
    peft_model.save_pretrained(folder, save_embedding_layers=False)
    (folder / "README.md").unlink(missing_ok=True)
    # peft writes the modules in the order of a set, which differs from process to process.
    config = json.loads((folder / ADAPTER_CONFIG).read_bytes())
    for key in ("target_modules", "target_parameters"):
        if config[key]:
            config[key].sort()
    _write_json(folder / ADAPTER_CONFIG, config)
    _write_json(folder / MANIFEST, {**manifest, "lora": config})


def _write_json(file: Path, content: dict[str, Any]) -> None:
    file.write_text(json.dumps(content, indent=1, sort_keys=True, default=str) + "\n")
