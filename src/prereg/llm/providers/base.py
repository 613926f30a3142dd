"""What a provider is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

from prereg.llm.chats import Chat
from prereg.llm.providers.journal import Journal, Params
from prereg.llm.providers.progress import ProgressReporter
from prereg.plugins import Job, TableError

RETRIES = 8
"""A call that a service turns away, as for a rate limit, is made again so many times."""
TIMEOUT_S = 1800
CONNECT_TIMEOUT_S = 10


class Request(NamedTuple):
    """A request asks for the assistant's next turn in a chat, in terms that suit every provider."""

    chat: Chat
    seed: int
    """The seed of the reply, for the providers that take one."""
    schema: Mapping[str, Any] | None = None
    """A JSON Schema that the reply should follow."""
    tools: Any = None

    def plain_turns(self) -> Chat:
        """Return each turn's role and text, for a service. Raises TableError if the chat involves tools."""
        if self.tools or any(turn["role"] == "tool" or "tool_calls" in turn for turn in self.chat):
            raise TableError("a chat has tools, which only a local model can be given. Leave such rows out.")
        return [{"role": turn["role"], "content": turn["content"]} for turn in self.chat]


class ModelOptions(NamedTuple):
    """These are a plan's settings for one model. Those that are None are left to the provider."""

    model: str
    max_tokens: int
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    effort: str | None = None
    base_url: str | None = None
    key_variable: str | None = None


class Delivery(NamedTuple):
    """A delivery has all that bears on how requests are sent, and nothing that bears on their replies."""

    job: Job
    via: Literal["batch", "direct"]
    concurrency: int
    progress: ProgressReporter


class Provider(ABC):
    """A provider puts requests to one model. Making one loads nothing and contacts nothing."""

    needs: ClassVar[Mapping[str, str]]
    """The modules that `answer` imports, each with what pip must install to get it."""
    takes: ClassVar[tuple[str, ...]]
    """The optional fields of `ModelOptions` that it honours. A plan that sets another is refused."""
    is_paid: ClassVar[bool] = True
    """Whether its requests count towards a phase's caps."""

    def __init__(self, options: ModelOptions) -> None:
        self.options = options

    @abstractmethod
    def params_for(self, request: Request) -> Params:
        """Return the request as it is journalled. The same request must always give the same."""

    @abstractmethod
    def answer(self, journal: Journal, delivery: Delivery) -> None:
        """Store a reply to each of the journal's unanswered requests, or raise PhaseError."""
