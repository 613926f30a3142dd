"""A setting that the ledger stores only if the plan changes it."""

from typing import Any

from pydantic import Field


def stored_if_set(default: Any, description: str, **limits: Any) -> Any:
    """Return a field that is not stored at its default, so that a plan from before it stays the same."""
    return Field(default, description=description, exclude_if=lambda value: value == default, **limits)
