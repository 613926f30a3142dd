"""Reaching every text in plain data and structs."""

from collections.abc import Callable
from enum import Enum
from typing import Any, TypeVar

from msgspec import UNSET, Struct
from msgspec.structs import asdict, replace

Data = TypeVar("Data")


def with_texts(value: Data, change: Callable[[str], str]) -> Data:
    """Return a copy of plain data and structs in which each text has been changed.

    Raises TypeError for any other object, since its texts would pass unchanged.
    """
    copy: Any
    if value is None or value is UNSET or isinstance(value, Enum | int | float):
        copy = value
    elif isinstance(value, str):
        copy = change(value)
    elif isinstance(value, Struct):
        copy = replace(value, **{name: with_texts(item, change) for name, item in asdict(value).items()})
    elif isinstance(value, dict):
        copy = {with_texts(key, change): with_texts(item, change) for key, item in value.items()}
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        copy = type(value)(*(with_texts(item, change) for item in value))
    elif isinstance(value, list | tuple | set | frozenset):
        copy = type(value)(with_texts(item, change) for item in value)
    else:
        raise TypeError(f"The texts of a {type(value).__name__} cannot be masked.")
    return copy  # type: ignore[no-any-return]


def maskable_texts(value: object) -> list[str]:
    """Return every key and every text that `with_texts` would change."""
    texts = []

    def collect(text: str) -> str:
        texts.append(text)
        return text

    with_texts(value, collect)
    return texts
