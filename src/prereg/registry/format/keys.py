"""Keys."""

from __future__ import annotations

import json
from functools import cache
from hashlib import sha256

from msgspec import NODEFAULT, Struct
from msgspec.structs import fields


def key_of(*parts: object) -> str:
    """A short name for some content, by which records are matched to the work that they describe."""
    return sha256(_canonical(parts).encode()).hexdigest()[:32]


def _without_defaults(item: Struct) -> dict[str, object]:
    """So that a field which a later release adds changes no old key."""
    return {
        key: value for name, key, default in _fields(type(item)) if (value := getattr(item, name)) != default
    }


@cache
def _fields(kind: type[Struct]) -> list[tuple[str, str, object]]:
    return [
        (
            field.name,
            field.encode_name,
            field.default if field.default_factory is NODEFAULT else field.default_factory(),
        )
        for field in fields(kind)
    ]


# Keys outlive releases, so they rest on the standard library's spelling of JSON and not on a faster one's.
_canonical = json.JSONEncoder(sort_keys=True, default=_without_defaults).encode
