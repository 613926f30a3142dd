"""Claude, through the anthropic SDK.

Only the modules below import the SDK: `client` gets a journal answered, by direct calls or through `batches`,
and `messages` has what is sent and what comes back.
"""

from typing import Any

from prereg.llm.chats import said_by
from prereg.llm.extras import NEEDS_ANTHROPIC
from prereg.llm.imports import collector_paused
from prereg.llm.providers.base import Delivery, Provider, Request
from prereg.llm.providers.journal import Journal, Params


class Claude(Provider):
    """This provider calls the Messages API, which takes neither a temperature nor a seed."""

    needs = NEEDS_ANTHROPIC
    takes = ("effort",)

    def params_for(self, request: Request) -> Params:
        turns = request.plain_turns()
        params: Params = {"model": self.options.model, "max_tokens": self.options.max_tokens}
        if system := "\n\n".join(said_by(turns, "system")).strip():
            params["system"] = system
        params["messages"] = [turn for turn in turns if turn["role"] != "system"]
        output_config: dict[str, Any] = {}
        if self.options.effort:
            output_config["effort"] = self.options.effort
        if request.schema:
            output_config["format"] = {"type": "json_schema", "schema": request.schema}
        if output_config:
            params["output_config"] = output_config
        return params

    def answer(self, journal: Journal, delivery: Delivery) -> None:
        with collector_paused():
            from prereg.llm.providers.claude.client import answer_all

        answer_all(journal, delivery)
