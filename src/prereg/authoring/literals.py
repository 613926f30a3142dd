"""A value as Python code that gives it back, spelled the same way in every process."""

import math
import re
from pathlib import PurePath
from typing import Any


def expression(value: Any, imports: set[str]) -> str:
    """Adds the statements that it needs to `imports`. Raises TypeError for what cannot be spelled out.

    Types must match exactly, as a subclass would come back as something else.
    """

    def each(items: Any) -> list[str]:
        return [expression(item, imports) for item in items]

    kind = type(value)
    if kind is float and not math.isfinite(value):
        return f"float('{value}')"
    if kind in (str, bytes, int, float, bool, range, type(None)):
        return repr(value)
    if kind is dict:
        return f"{{{', '.join(map(': '.join, zip(each(value), each(value.values()), strict=True)))}}}"
    if kind in (list, tuple):
        return (
            f"[{', '.join(each(value))}]"
            if kind is list
            else f"({''.join(f'{item}, ' for item in each(value))})"
        )
    if kind in (set, frozenset):
        return f"{kind.__name__}([{', '.join(sorted(each(value)))}])"
    if isinstance(value, PurePath):
        imports.add("import pathlib")
        return f"pathlib.Path({str(value)!r})"
    if kind is re.Pattern:
        imports.add("import re")
        return f"re.compile({value.pattern!r}, {value.flags})"
    if kind.__module__ == "numpy" and getattr(getattr(value, "dtype", None), "kind", "O") in "biufU":
        imports.add("import numpy")
        array = f"numpy.array({expression(value.tolist(), imports)}, {value.dtype.str!r})"
        return array if kind.__name__ == "ndarray" else f"{array}[()]"
    raise TypeError(kind.__name__)
