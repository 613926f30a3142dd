"""A value as Python code that gives it back, spelled the same way in every process."""

import math
import re
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

_PLAIN_DTYPE_KINDS = "biufU"
"""numpy's letters for booleans, signed and unsigned integers, floats and text."""


def as_literal(value: Any, imports: set[str]) -> str:
    """Return code for a value, and add the import statements that the code needs to `imports`.

    Raises TypeError for what cannot be spelled out. Types must match exactly, since a subclass would come
    back as something else.
    """
    kind = type(value)
    if kind is float and not math.isfinite(value):
        return f"float('{value}')"
    if kind in (str, bytes, int, float, bool, range, type(None)):
        return repr(value)
    if kind in (dict, list, tuple, set, frozenset):
        return _collection(value, imports)
    if isinstance(value, PurePath):
        imports.add("import pathlib")
        return f"pathlib.Path({str(value)!r})"
    if kind is re.Pattern:
        imports.add("import re")
        return f"re.compile({value.pattern!r}, {value.flags})"
    if _is_plain_numpy(value):
        imports.add("import numpy")
        array = f"numpy.array({as_literal(value.tolist(), imports)}, {value.dtype.str!r})"
        # Indexing an array that has no dimensions with () gives its one value as a numpy scalar.
        return array if kind.__name__ == "ndarray" else f"{array}[()]"
    raise TypeError(kind.__name__)


def _collection(value: Any, imports: set[str]) -> str:
    kind = type(value)
    items = _literals(value, imports)
    if kind is dict:
        values = _literals(value.values(), imports)
        pairs = [f"{key}: {item}" for key, item in zip(items, values, strict=True)]
        return "{" + ", ".join(pairs) + "}"
    if kind is list:
        return "[" + ", ".join(items) + "]"
    if kind is tuple:
        return "(" + "".join(f"{item}, " for item in items) + ")"
    # The order of a set differs from one process to the next.
    return f"{kind.__name__}([{', '.join(sorted(items))}])"


def _literals(values: Iterable[Any], imports: set[str]) -> list[str]:
    return [as_literal(value, imports) for value in values]


def _is_plain_numpy(value: Any) -> bool:
    """Tell whether a value is a numpy array or scalar of plain values, without importing numpy."""
    if type(value).__module__ != "numpy":
        return False
    dtype_kind = getattr(getattr(value, "dtype", None), "kind", None)
    return dtype_kind is not None and dtype_kind in _PLAIN_DTYPE_KINDS
