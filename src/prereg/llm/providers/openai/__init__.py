"""Any server that speaks OpenAI's protocol for chat completions, such as OpenAI's own, vLLM or llama.cpp.

Only `client` imports the SDK.
"""

from prereg.llm.extras import NEEDS_OPENAI
from prereg.llm.imports import collector_paused
from prereg.llm.providers.base import Delivery, Provider, Request
from prereg.llm.providers.journal import Journal, Params

_SEED_LIMIT = 2**31
"""Some servers keep a seed in 32 bits."""


class OpenAI(Provider):
    """This provider makes direct calls through the openai SDK."""

    needs = NEEDS_OPENAI
    takes = ("temperature", "top_p", "top_k", "effort", "base_url", "key_variable")

    def params_for(self, request: Request) -> Params:
        options = self.options
        params: Params = {
            "model": options.model,
            "messages": request.plain_turns(),
            "max_completion_tokens": options.max_tokens,
            "seed": request.seed % _SEED_LIMIT,
            "temperature": options.temperature,
            "top_p": options.top_p,
            "reasoning_effort": options.effort,
        }
        if options.top_k:
            # This is no part of the protocol, but most servers of open models take it.
            params["extra_body"] = {"top_k": options.top_k}
        if request.schema:
            schema = {"name": "answer", "strict": True, "schema": request.schema}
            params["response_format"] = {"type": "json_schema", "json_schema": schema}
        return {key: value for key, value in params.items() if value is not None}

    def answer(self, journal: Journal, delivery: Delivery) -> None:
        with collector_paused():
            from prereg.llm.providers.openai.client import answer_all

        answer_all(self.options, journal, delivery)
