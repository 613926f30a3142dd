"""Telling a reasoning model's thought from its reply.

A model's way of marking a thought is known by its chat template. To support another, add it to `_FORMATS`.
"""

from typing import NamedTuple


class ThoughtFormat(NamedTuple):
    """A format has the marks that a model writes around a thought, which comes before its reply."""

    opening: str
    closing: str
    header: tuple[str, ...] = ()
    """These pieces may stand, in this order, between a thought and what follows it."""

    def is_open_after(self, prompt: str) -> bool:
        """Return whether the prompt ends by opening a thought for the model."""
        return prompt.rstrip().endswith(self.opening)

    def end_of_thought(self, text: str, start: int) -> int:
        """Return where the thought that begins at `start` ends, or `start` if none begins there."""
        closing = text.find(self.closing, start)
        if closing < 0 or not text[start:].lstrip().startswith(self.opening):
            return start
        return closing + len(self.closing)

    def split(self, text: str) -> tuple[str | None, str]:
        """Return the thought, or None if there is none, and the reply. An unfinished thought has no reply."""
        thoughts = []
        while text.lstrip().startswith(self.opening):
            thought, _, text = text.lstrip().removeprefix(self.opening).partition(self.closing)
            thoughts.append(thought.strip())
            text = text.lstrip()
            if self.header:
                text = text.removeprefix(self.header[0])
        for piece in self.header:
            text = text.removeprefix(piece)
        return "\n\n".join(thoughts) if thoughts else None, text


_FORMATS = (
    ThoughtFormat(  # gpt-oss
        "<|channel|>analysis<|message|>", "<|end|>", ("<|start|>assistant", "<|channel|>final", "<|message|>")
    ),
    ThoughtFormat("<|channel>thought", "<channel|>"),  # Gemma 4
    ThoughtFormat("[THINK]", "[/THINK]"),  # Mistral
    ThoughtFormat("<seed:think>", "</seed:think>"),
    ThoughtFormat("<think>", "</think>"),  # Qwen, DeepSeek and most others
)


def thought_format(template_source: str, added_tokens: set[str]) -> ThoughtFormat | None:
    """Return the format whose opening the template prints or the tokenizer has, or None if there is none."""
    for candidate in _FORMATS:
        if candidate.opening in template_source:
            return candidate
    for candidate in _FORMATS:
        # Gemma 4 opens a thought with a token and a word, and not all of its templates print them.
        if candidate.closing in added_tokens and not candidate.header:
            return candidate
    return None


def split_marked_thought(text: str) -> tuple[str | None, str]:
    """Return the thought with which an unknown model's text opens, or None, and the reply."""
    for candidate in _FORMATS:
        if text.lstrip().startswith(candidate.opening):
            return candidate.split(text)
    return None, text
