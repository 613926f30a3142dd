"""Reading the tokens that a model generated as its reasoning and its reply."""

from typing import Literal, NamedTuple

from prereg.llm.models.chat_template import ChatTemplate

_PROMPT_TAIL = 16
"""So many of a prompt's last tokens show whether it has opened a thought."""


class GeneratedReply(NamedTuple):
    """A reply and how it ended. If the prompt was empty or too long, all but `finish` is None."""

    finish: Literal["stop", "length", "too_long", "no_text"]
    text: str | None = None
    reasoning: str | None = None
    token_count: int | None = None
    """The tokens of the reasoning and the reply, with the one that stopped them."""


def read_reply(
    template: ChatTemplate, prompt: list[int], tokens: list[int], stop_tokens: set[int]
) -> GeneratedReply:
    """Return what an engine's tokens for this prompt say."""
    length = _length_of_turn(template, tokens, stop_tokens)
    said = tokens if length is None else tokens[: length - 1]
    reasoning, text = _split(template, prompt, said)
    if length is None:
        return GeneratedReply("length", text, reasoning, token_count=len(tokens))
    return GeneratedReply("stop", text, reasoning, token_count=length)


def _split(template: ChatTemplate, prompt: list[int], tokens: list[int]) -> tuple[str | None, str]:
    """Return the reasoning, or None if there is none, and the reply."""
    if template.thoughts:
        whole = template.decode(tokens, with_special=True)
        if template.thoughts.is_open_after(template.decode(prompt[-_PROMPT_TAIL:], with_special=True)):
            whole = template.thoughts.opening + whole
        reasoning, reply = template.thoughts.split(whole)
        if reply != whole:
            return reasoning and template.without_special(reasoning), template.without_special(reply)
    return None, template.decode(tokens)


def _length_of_turn(template: ChatTemplate, tokens: list[int], stop_tokens: set[int]) -> int | None:
    """Return how many of the tokens make up the turn, its end included, or None if it has not ended.

    An engine does not stop at a token that may close a thought. Outside a thought, that too ends the turn.
    """
    for position, token in enumerate(tokens):
        if token in stop_tokens:
            return position + 1
        if token in template.end_ids and template.thoughts:
            _, reply = template.thoughts.split(template.decode(tokens[:position], with_special=True))
            if reply:
                return position + 1
    return None
