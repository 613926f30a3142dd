"""A table's chats as a trainer gets them, and the layers that it adapts. `sft` and `preflight` share this."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from peft import LoraConfig, get_peft_model

from prereg.llm.chats import chat_in, place_of, tools_in
from prereg.llm.fingerprint import IGNORED
from prereg.llm.models.loading import context_of, enough_memory, in_brief
from prereg.llm.models.template import Template
from prereg.plugins import PhaseError, Row

if TYPE_CHECKING:
    from prereg.llm.phases.sft import Lessons


class Example(NamedTuple):
    ids: list[int]
    labels: list[int]
    roles: list[str]
    is_truncated: bool

    @property
    def has_loss(self) -> bool:
        return any(label != IGNORED for label in self.labels)


def example_of(row: Row, settings: Lessons, template: Template) -> Example:
    chat = chat_in(row, settings.text, settings.source)
    try:
        found, most = template.encode(chat, tools_in(row)), settings.max_tokens
    except PhaseError as error:
        raise PhaseError(f"in {place_of(row, settings.source)}, {error}") from None
    labels = [token if own else IGNORED for token, own in zip(found.ids, found.is_assistant, strict=True)]
    return Example(found.ids[:most], labels[:most], found.roles[:most], len(found.ids) > most)


@enough_memory("for the adapter", ", or lower its rank")
def with_lora(model: Any, settings: Lessons, **options: Any) -> Any:
    if settings.max_tokens > context_of(model):
        raise PhaseError(f"max_tokens is {settings.max_tokens:,}, and the model reads {context_of(model):,}.")
    is_all = settings.modules_ == ["all-linear"]
    names = [name for name, _ in model.named_modules()]
    for name in [] if is_all else settings.modules_:  # peft is content if any one of them matches
        if not any(found == name or found.endswith(f".{name}") for found in names):
            raise PhaseError(f"modules: {settings.model} has no layer called {name}.")
    options.update(
        target_modules="all-linear" if is_all else settings.modules_, lora_dropout=settings.dropout
    )
    try:
        return get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", **options))
    except ValueError as error:
        raise PhaseError(f"peft cannot adapt these `modules`: {in_brief(error)}") from None


def modules_of(wrapped: Any) -> list[str]:
    return sorted({*wrapped.base_model.targeted_module_names, *wrapped.base_model.targeted_parameter_names})
