"""Reading prompts from files, putting texts into them, and telling when two prompts are the same."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from prereg.plugins import PhaseError


class ChoiceQuestion(NamedTuple):
    """A question, with the only answers that a model may give to it."""

    text: str
    options: list[str]


def read_prompt(root: Path, path: str, *, strip: bool = True) -> str:
    """Return the text of one of the study's files. Raises PhaseError if it is unreadable or empty."""
    try:
        text = (root / path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise PhaseError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise PhaseError(f"cannot read {path}: {error.strerror}.") from None
    if not text.strip():
        raise PhaseError(f"{path} is empty.")
    return text.strip() if strip else text


def wrap_in_tags(texts: Mapping[str, str]) -> str:
    """Return texts for a model to work on, each between tags that are named by its key.

    A text's own closing tags are escaped, so that it cannot end early and pass for an instruction.
    """
    start_of_closing_tag = _start_of_closing_tag(*texts)
    blocks = []
    for tag, text in texts.items():
        escaped = start_of_closing_tag.sub("&lt;", text)
        blocks.append(f"<{tag}>\n{escaped}\n</{tag}>")
    return "\n\n".join(blocks)


@cache
def _start_of_closing_tag(*tags: str) -> re.Pattern[str]:
    any_tag = "|".join(map(re.escape, tags))
    return re.compile(rf"<(?=\s*/\s*(?:{any_tag})\s*>)", re.IGNORECASE)


def seed_from(*identity: int | str) -> int:
    """Return the seed of one reply, from whatever tells that reply from all others."""
    return int.from_bytes(hashlib.sha256(repr(identity).encode()).digest()[:7])


def prompt_key(text: str) -> str:
    """Return a hash that two prompts share if they differ only in case, spacing or closing punctuation."""
    words = unicodedata.normalize("NFKC", text).casefold().split()
    normalized = " ".join(words).rstrip(".?! ")
    return hashlib.sha256(normalized.encode(errors="replace")).hexdigest()[:16]
