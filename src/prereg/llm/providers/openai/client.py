"""Calling a server through the openai SDK, which waits out rate limits, and reading what it says."""

import os
from functools import partial

import msgspec
import openai
from msgspec import Struct

from prereg.ledger.secrets.search import MASK, without_secrets
from prereg.llm.models.thoughts import split_marked_thought
from prereg.llm.providers.base import CONNECT_TIMEOUT_S, RETRIES, TIMEOUT_S, Delivery, ModelOptions
from prereg.llm.providers.direct import send_directly
from prereg.llm.providers.journal import Journal, Params
from prereg.llm.providers.replies import (
    INVALID_REQUEST,
    REFUSAL,
    TRUNCATED,
    Reply,
    blames_the_row,
    call_failed,
)
from prereg.plugins import PhaseError

_SERVER = "the server"
_NO_KEY = "none"
"""The SDK must have a key, even for a server that asks for none."""
_CAUSE_OF_FINISH = {
    "stop": None,
    "eos": None,
    "tool_calls": None,
    "length": TRUNCATED,
    "content_filter": REFUSAL,
}
_CODES_ABOUT_THE_ROW = ("context_length_exceeded", "content_filter", "invalid_prompt")


class _Message(Struct):
    content: str | None = None
    refusal: str | None = None
    # Servers of open models give a thought under one of these two names.
    reasoning: str | None = None
    reasoning_content: str | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None


class _PromptDetails(Struct):
    cached_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    prompt_tokens_details: _PromptDetails | None = None


class _Completion(Struct):
    """This is what is read of a response. The SDK checks none of it, and servers differ."""

    choices: tuple[_Choice]
    model: str = ""
    usage: _Usage | None = None


def answer_all(options: ModelOptions, journal: Journal, delivery: Delivery) -> None:
    """Get a reply to every request. Raises PhaseError for a fault that is no row's."""
    timeout = openai.Timeout(TIMEOUT_S, connect=CONNECT_TIMEOUT_S)
    key = _key_for(options)
    with openai.OpenAI(
        api_key=key, base_url=options.base_url, max_retries=RETRIES, timeout=timeout
    ) as client:
        send_directly(partial(_call, client), journal, delivery)


def _key_for(options: ModelOptions) -> str:
    """Return the key. OpenAI's own is never sent to a server that the plan names, unless the plan says so."""
    if options.base_url and not options.key_variable:
        return _NO_KEY
    variable = options.key_variable or "OPENAI_API_KEY"
    key = os.environ.get(variable, "").strip()
    if not key:
        raise PhaseError(f"there is no key for {_SERVER}. Set {variable}.")
    return key


def _call(client: openai.OpenAI, params: Params) -> Reply:
    try:
        body = client.chat.completions.with_raw_response.create(**params).http_response.content
        completion = msgspec.json.decode(body, type=_Completion)
    except openai.APIStatusError as error:
        message = _masked(_message_of(error), client.api_key)
        if _is_about_the_row(error, message):
            return Reply(message, INVALID_REQUEST)
        raise call_failed(_SERVER, error.status_code, message) from None
    except openai.OpenAIError as error:
        raise call_failed(_SERVER, None, _masked(str(error), client.api_key)) from None
    except msgspec.DecodeError as error:
        raise call_failed(_SERVER, None, f"its response is no chat completion ({error})") from None
    return _reply_from(completion, client.api_key)


def _message_of(error: openai.APIStatusError) -> str:
    body = error.body if isinstance(error.body, dict) else {}
    return str(body.get("message") or body.get("detail") or error.message)[:1000]


def _is_about_the_row(error: openai.APIStatusError, message: str) -> bool:
    if error.status_code == 400:
        return error.code in _CODES_ABOUT_THE_ROW or blames_the_row(message)
    return error.status_code == 413


def _reply_from(completion: _Completion, key: str) -> Reply:
    [choice] = completion.choices
    if choice.finish_reason not in _CAUSE_OF_FINISH:
        # A server that is shutting down, say, gives the start of a reply, which must not pass for the whole.
        raise call_failed(_SERVER, None, f"it ended a reply with the reason {choice.finish_reason}")
    message = choice.message
    marked_thought, text = split_marked_thought(message.content or message.refusal or "")
    reasoning = message.reasoning or message.reasoning_content or marked_thought
    usage = completion.usage or _Usage()
    return Reply(
        text=_masked(text, key),
        cause=REFUSAL if message.refusal else _CAUSE_OF_FINISH[choice.finish_reason],
        model=completion.model,
        tokens_in=usage.prompt_tokens,
        tokens_out=usage.completion_tokens,
        tokens_cached=(usage.prompt_tokens_details or _PromptDetails()).cached_tokens or 0,
        reasoning=_masked(reasoning, key) if reasoning else None,
    )


def _masked(text: str, key: str) -> str:
    """Return the text without secrets. The key is one even if its variable's name does not show that."""
    is_a_placeholder = len(key) < 12  # People give local servers keys such as "none" and "EMPTY".
    return without_secrets(text if is_a_placeholder else text.replace(key, MASK))
