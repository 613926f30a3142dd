"""Each command as a function. They return data and never print."""

from typing import TYPE_CHECKING

from prereg.api.entries import add_deviation, add_entry, add_note, add_override, check, preview_entry
from prereg.api.reading import audit, diff, log, show, sql
from prereg.api.running import dry_run, gate, run
from prereg.api.scaffold import demo, init
from prereg.api.study import Study
from prereg.api.verifying import verify

if TYPE_CHECKING:
    from prereg.api.power_analysis import power
    from prereg.api.power_options import Assumptions

__all__ = [
    "Assumptions",
    "Study",
    "add_deviation",
    "add_entry",
    "add_note",
    "add_override",
    "audit",
    "check",
    "demo",
    "diff",
    "dry_run",
    "gate",
    "init",
    "log",
    "power",
    "preview_entry",
    "run",
    "show",
    "sql",
    "verify",
]


def __getattr__(name: str) -> object:
    """Simulation needs numpy and scipy, which no other command should wait for."""
    if name not in ("power", "Assumptions"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from prereg.api import power_analysis

    return getattr(power_analysis, name)
