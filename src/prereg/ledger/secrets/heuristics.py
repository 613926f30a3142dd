"""Tests that tell a key from a word, a hash, a placeholder or a setting."""

import re
import string

HEX = re.compile(r"[0-9a-f]+")
LONG_RUN = re.compile(r"[A-Za-z0-9]{16,}")
VALUE = r"[\w+@^!*/-][\w+@^!*#%/.~-]*(?<!\.)=*"
"""A pattern for one value. It stops at punctuation, so masking it can hide no code and no other setting."""

SERVICE_KEY_NAME = (
    r"(?:api|access|auth|subscription|bearer|refresh|bot|hf|huggingface|gh|github|gitlab|slack|aws|azure|google"
    r"|openai|anthropic|claude|gemini|mistral|cohere|together|groq|fireworks|deepseek|openrouter|replicate"
    r"|kaggle|wandb|comet|neptune)[ _-]?(?:key|token)"
)
"""A pattern for the end of a name that can only be that of a service's key."""

_ONE_WORD = re.compile(r"[A-Za-z0-9_+/.-]+=*")
_BASE64_WORD = re.compile(r"[A-Za-z0-9_+/-]{20,}=*")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_DECIMAL_NUMBER = re.compile(r"[+-]?\d*\.\d+(e[+-]?\d+)?,?", re.IGNORECASE)
_FILE_NAME = re.compile(r"[\w/.-]+\.(csv|tsv|jsonl?|parquet|txt|md|ya?ml|toml|py|pt|safetensors)")
_SETTING_NAME = re.compile(
    r"(^|_)(pad|bos|eos|unk|sep|cls|mask|stop|start|end|special|trigger|canary)_token$"
    r"|(^|_)(answer|cache|sort|primary|public)_key$"
)
_PLACEHOLDER = re.compile(
    r"your|change.?me|placeholder|dummy|redacted|needed|required|xxxx|\*{3}|\.{3}|^(password|secret)(\W|$)"
)
_WORD_OR_NUMBER = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_MOST_WORDS = 6
_LONGEST_WORD = 15
_SHORTEST_MEAN_WORD = 3
_KEY_CHARACTERS = f"{string.ascii_letters}{string.digits}+/_-".encode()
_MARK_KEY_CHARACTERS = bytes(byte in _KEY_CHARACTERS for byte in range(256))
"""A table that turns each of those bytes into 1, and any other into 0."""
_SHORTEST_KEY = b"\1" * 16


def has_long_word(text: str) -> bool:
    """Return whether a text has 16 characters of base64 in a row, many times faster than a pattern could."""
    return _SHORTEST_KEY in text.encode(errors="replace").translate(_MARK_KEY_CHARACTERS)


def is_setting_name(name: str) -> bool:
    """Return whether a name in lower_snake_case is one like `pad_token`, which only sounds secret."""
    return bool(_SETTING_NAME.search(name))


def is_placeholder(value: str) -> bool:
    """Return whether a value only stands in for a key, as `your-key-here` does."""
    return bool(_PLACEHOLDER.search(value.lower()))


def is_path(name: str, value: str) -> bool:
    """Return whether a value only says where a key is kept. One of AWS's keys may start with a slash too."""
    return value.startswith(("/", "~", "./")) and not name.endswith("access_key")


def is_number_or_file(value: str) -> bool:
    """Return whether a value is a measurement or a file's name, as it may be in a study about secrets."""
    return bool(_DECIMAL_NUMBER.fullmatch(value) or _FILE_NAME.fullmatch(value))


def is_generated(value: str) -> bool:
    """Return whether a value is one word that a machine made up, and so says nothing to a reader."""
    if _UUID.fullmatch(value):
        return True
    return bool(_ONE_WORD.fullmatch(value)) and looks_random(value)


def is_scrambled(value: str) -> bool:
    """Return whether a value jumbles both cases as a key does, and as no hash, date or citation key does."""
    has_both_cases = value not in (value.lower(), value.upper())
    if not has_both_cases or not _BASE64_WORD.fullmatch(value) or not looks_random(value):
        return False
    return len(_WORD_OR_NUMBER.findall(value)) > len(value) / _SHORTEST_MEAN_WORD


def looks_random(value: str) -> bool:
    """Return whether a text has a long run of letters and digits that is not made of words."""
    return any(not is_identifier(run) for run in LONG_RUN.findall(value))


def is_identifier(run: str) -> bool:
    """Return whether letters and digits make a few words, as in `AutoModelForCausalLM`."""
    words = _WORD_OR_NUMBER.findall(run)
    if len(words) > min(_MOST_WORDS, len(run) // _SHORTEST_MEAN_WORD):
        return False
    if max(map(len, words)) > _LONGEST_WORD:
        return False
    lower_case_letters = sum(map(str.islower, run))
    return lower_case_letters > len(run) / 2
