"""What a plan says about the model that a phase asks, and about what the asking may cost."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, ValidationInfo, WrapValidator, model_validator

from prereg.llm.providers import PROVIDERS
from prereg.llm.providers.base import ModelOptions, Provider
from prereg.llm.stored_fields import stored_if_set
from prereg.plugins import Incidental, ModelName
from prereg.registry.planfile.schema import Count, Model, Text

LOCAL = "local"
PROVIDER_HELP = f"Who serves the model: {', '.join(PROVIDERS)}."


def _check_provider(name: str) -> str:
    if name not in PROVIDERS:
        raise ValueError(f"{name} is no provider. Choose from {', '.join(PROVIDERS)}.")
    return name


def _pin_if_local(name: Any, pin: Callable[[Any], Any], info: ValidationInfo) -> Any:
    """Leave a service's name for its model as it is, since the hub knows nothing of it."""
    is_served = info.data.get("provider") != LOCAL
    is_a_name = isinstance(name, str) and name.strip()  # `pin` refuses anything else.
    return name if is_served and is_a_name else pin(name)


def _check_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("write the server's whole address, such as http://localhost:8000/v1.")
    if "@" in parts.netloc or parts.query:
        raise ValueError("this goes into the ledger, so it may have no login or query. Use `key_variable`.")
    return url


def _check_variable_name(name: str) -> str:
    if not (name.isidentifier() and name.isupper()):
        raise ValueError("give the name of an environment variable, such as MY_API_KEY, and never the key.")
    return name


ProviderName = Annotated[
    str, AfterValidator(_check_provider), Field(json_schema_extra={"examples": [*PROVIDERS]})
]
ProvidedModel = Annotated[ModelName, WrapValidator(_pin_if_local)]
"""A model of the `provider`, which must be an earlier field."""


class ModelChoice(Model):
    """These settings say which model is asked, and how it is to answer."""

    provider: ProviderName = stored_if_set("claude", PROVIDER_HELP)
    model: ProvidedModel | None = Field(None, description="The model, by the provider's name for it.")
    base_url: Annotated[Text, AfterValidator(_check_address)] | None = stored_if_set(
        None, "The address of a server that speaks OpenAI's protocol."
    )
    key_variable: Annotated[Text, AfterValidator(_check_variable_name)] | None = stored_if_set(
        None, "The environment variable that holds that server's key."
    )
    max_tokens: Count = Field(2048, description="The most tokens in a reply, thinking included.")
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = Field(
        None, description="How hard the model thinks. It is passed to the service."
    )
    temperature: float | None = stored_if_set(
        None, "At 0, the likeliest token is taken. Claude has none.", ge=0, allow_inf_nan=False
    )

    @model_validator(mode="after")
    def _refuse_what_the_provider_would_ignore(self) -> Self:
        fields = type(self).model_fields
        optional_keys = ModelOptions._field_defaults
        for key in optional_keys:
            is_set = key in fields and getattr(self, key) != fields[key].default
            if is_set and key not in PROVIDERS[self.provider].takes:
                raise ValueError(f"the provider {self.provider} has no `{key}`. Remove it.")
        return self

    def model_options(self) -> ModelOptions:
        """Return those of the settings that a provider reads."""
        fields = type(self).model_fields
        return ModelOptions(**{key: getattr(self, key) for key in ModelOptions._fields if key in fields})

    def make_provider(self) -> Provider:
        return PROVIDERS[self.provider](self.model_options())


class Spending(Model):
    """These settings say how a phase's requests are sent to a service, and how many may be."""

    via: Annotated[Literal["batch", "direct"], Incidental] = Field(
        "batch", description="Claude's Message Batches, or direct calls."
    )
    concurrency: Annotated[int, Incidental] = Field(8, ge=1, le=256, description="Direct calls at once.")
    cap_requests: Annotated[Count | None, Incidental] = Field(
        None, description="The most requests that all the phase's cells may make."
    )
    cap_tokens: Annotated[Count | None, Incidental] = Field(
        None, description="The most tokens that all the phase's cells may use."
    )

    def caps(self) -> dict[str, int]:
        caps = {"requests": self.cap_requests, "tokens": self.cap_tokens}
        return {unit: cap for unit, cap in caps.items() if cap}
