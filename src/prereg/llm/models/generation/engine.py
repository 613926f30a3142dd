"""What a generation engine is given, and what it must do. It takes token ids and returns token ids."""

from pathlib import Path
from typing import NamedTuple, Protocol

from prereg.llm.settings.model import ModelSettings


class SamplingSettings(NamedTuple):
    """These are the settings of the `generate` phase that say how a reply's tokens are drawn."""

    temperature: float
    top_p: float
    top_k: int | None
    max_tokens: int


class EngineSetup(NamedTuple):
    """This is all that an engine needs to know to serve one cell."""

    model: ModelSettings
    adapter: Path | None
    """The folder of this cell's adapter, or None if it runs the bare model."""
    phase_has_adapters: bool
    """Whether other cells, which may share the loaded model, can have an adapter even if this has none."""
    sampling: SamplingSettings
    end_of_turn_ids: set[int]


class ReplyRequest(NamedTuple):
    """A request asks for one reply to a prompt, drawn with this seed."""

    prompt: list[int]
    seed: int


class GenerationEngine(Protocol):
    """An engine generates replies with one model, under one cell's adapter."""

    context_length: int
    """The most tokens that a prompt and its reply can have together."""
    stop_tokens: set[int]
    step_size: int
    """How many requests it should be given at once. The phase saves its progress after each such step."""

    def complete(self, requests: list[ReplyRequest]) -> list[list[int]]:
        """Return the tokens of each request's reply, including the stop token if it reached one."""
