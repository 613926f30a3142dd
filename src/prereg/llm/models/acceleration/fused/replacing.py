"""Giving a layer or a Python module another function for a while."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def replaced(owner: object, name: str, function: Callable[..., Any]) -> Iterator[None]:
    """Give the owner this function, and afterwards whatever it had of its own."""
    attributes = vars(owner)
    own = attributes.get(name)
    attributes[name] = function
    try:
        yield
    finally:
        del attributes[name]
        if own:
            attributes[name] = own
