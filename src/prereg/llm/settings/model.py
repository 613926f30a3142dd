"""The settings that say which language model a phase loads, and how chats are put to it."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from prereg.llm.stored_fields import stored_if_set
from prereg.plugins import ModelName, StudyFile
from prereg.registry.planfile.schema import Model, Text, Texts

MAX_VLLM_TEMPERATURE = 2


def _split_words(value: object) -> object:
    return value.split() if isinstance(value, str) else value


class Patch(Model):
    """Rows of the embeddings and the output head that are copied from another model, or set to the mean."""

    tokens: Annotated[Texts, Field(min_length=1), BeforeValidator(_split_words)] = Field(
        description="The tokens whose rows are replaced."
    )
    source: ModelName | None = Field(
        None, alias="from", description="The model that has the rows; by default, the `tokenizer`."
    )
    mean: bool = stored_if_set(False, "Instead, take the mean of the trained rows.")
    rows: Literal["both", "head"] = Field(
        "both", description="The embeddings' and the head's, or the head's."
    )


class ModelSettings(Model):
    """These settings identify a causal model without any adapter, and its tokenizer and chat template."""

    model: ModelName | None = Field(None, description="A causal model; by default, the adapter's own.")
    tokenizer: ModelName | None = Field(
        None, description="Another model, whose tokenizer and chat template this one takes."
    )
    chat_template: StudyFile | None = Field(None, description="A Jinja file, in place of the tokenizer's.")
    template_options: dict[Text, Annotated[bool | Text, Field(union_mode="left_to_right")]] = Field(
        {}, description="Variables for the template, such as `enable_thinking`."
    )
    patch: Patch | None = Field(None, description="Token rows to replace.")
    system: Text | None = Field(None, description="The system prompt of each chat that has none.")
    dtype: Literal["auto", "float32", "bfloat16"] = Field(
        "auto", description="The weights' precision; `auto` is bfloat16 on a GPU that has it."
    )

    @model_validator(mode="after")
    def _fill_patch_source(self) -> Self:
        if self.patch and self.patch.mean and self.patch.source:
            raise ValueError("`patch` takes either `from`, a model whose rows are copied, or `mean`.")
        if self.patch and not self.patch.mean and not self.patch.source:
            if not self.tokenizer:
                raise ValueError("`patch` needs `from`, the model whose rows are copied, or a `tokenizer`.")
            self.patch.source = self.tokenizer
        return self

    @property
    def tokenizer_name(self) -> str:
        """Return the name of the model whose tokenizer is used."""
        return self.tokenizer or self.model or ""
