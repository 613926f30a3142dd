"""Keys: short names for content, by which a record is matched to the work that it describes.

Guarantees: the same content has the same key in every release. A struct's fields are left out while they
have their defaults, so a field that a later release adds changes no old key.
"""

import json
from functools import cache
from hashlib import sha256

from msgspec import NODEFAULT, Struct
from msgspec.structs import fields


def key_of(*parts: object) -> str:
    """Return the key of some plain data and structs. The order of a mapping's keys does not matter."""
    return sha256(_ENCODER.encode(parts).encode()).hexdigest()[:32]


def _without_defaults(item: Struct) -> dict[str, object]:
    values = {}
    for attribute, stored_name, default in _fields_of(type(item)):
        value = getattr(item, attribute)
        if value != default:
            values[stored_name] = value
    return values


@cache
def _fields_of(struct_type: type[Struct]) -> list[tuple[str, str, object]]:
    """Return the attribute's name, the stored name and the default of each field."""
    described = []
    for field in fields(struct_type):
        default = field.default if field.default_factory is NODEFAULT else field.default_factory()
        described.append((field.name, field.encode_name, default))
    return described


# Keys outlive releases, so they rest on the standard library's spelling of JSON and not on a faster one's.
_ENCODER = json.JSONEncoder(sort_keys=True, default=_without_defaults)
