"""Choosing an engine, and getting the text of its reply to each chat."""

from contextlib import AbstractContextManager
from importlib.util import find_spec
from typing import Any, Literal, NamedTuple

from prereg.llm.chats import Chat
from prereg.llm.models.chat_template import ChatTemplate
from prereg.llm.models.chat_tokens import tokenize
from prereg.llm.models.devices import has_gpu
from prereg.llm.models.generation.engine import EngineSetup, GenerationEngine, ReplyRequest
from prereg.llm.models.generation.reply_text import GeneratedReply, read_reply
from prereg.llm.models.generation.transformers_engine import open_transformers_engine
from prereg.llm.models.generation.vllm_limits import unserved_part
from prereg.plugins import Job, PhaseError


def open_engine(
    name: Literal["auto", "transformers", "vllm"], setup: EngineSetup, job: Job
) -> AbstractContextManager[GenerationEngine]:
    """Open the engine with this name. `auto` is vLLM if it is installed, has a GPU and can serve the cell."""
    if name == "auto":
        can_use_vllm = has_gpu() and find_spec("vllm") and not unserved_part(setup)
        name = "vllm" if can_use_vllm else "transformers"
    if name == "transformers":
        return open_transformers_engine(setup, job)
    if part := unserved_part(setup):
        raise PhaseError(f"vLLM cannot serve {part}. Set `engine: transformers`.")
    from prereg.llm.models.generation.vllm_engine import open_vllm_engine

    return open_vllm_engine(setup, job)


class PrintedRequest(NamedTuple):
    """This asks for one reply to a prompt that is still text."""

    prompt: str
    seed: int


class Replier:
    """A replier puts chats to an engine through the model's chat template."""

    def __init__(self, engine: GenerationEngine, template: ChatTemplate, max_tokens: int) -> None:
        """Raises PhaseError if a reply may be so long that no prompt would fit beside it."""
        if max_tokens >= engine.context_length:
            sizes = f"is {max_tokens:,}, and the model's whole context {engine.context_length:,}"
            raise PhaseError(f"`max_tokens` {sizes}, which leaves no room for a prompt. Lower it.")
        self._engine = engine
        self._template = template
        self._max_prompt_tokens = engine.context_length - max_tokens

    def request(self, chat: Chat, tools: Any, seed: int) -> PrintedRequest:
        """Return the request for the assistant's next turn. An empty chat gives an empty prompt."""
        return PrintedRequest(self._template.print_prompt(chat, tools) if chat else "", seed)

    def answer(self, printed: list[PrintedRequest]) -> list[GeneratedReply]:
        """Return a reply for each request, in order. Only the prompts that fit are given to the engine."""
        texts = list({request.prompt for request in printed})
        tokens_of_text = dict(zip(texts, tokenize(self._template.tokenizer, texts), strict=True))
        requests = [ReplyRequest(tokens_of_text[request.prompt].ids, request.seed) for request in printed]
        fitting = {}
        for position, request in enumerate(requests):
            if 0 < len(request.prompt) <= self._max_prompt_tokens:
                fitting[position] = request
        completions = dict(zip(fitting, self._engine.complete(list(fitting.values())), strict=True))
        replies = []
        for position, request in enumerate(requests):
            if tokens := completions.get(position):
                replies.append(read_reply(self._template, request.prompt, tokens, self._engine.stop_tokens))
            else:
                replies.append(GeneratedReply("too_long" if request.prompt else "no_text"))
        return replies
