"""Each command as a function. They return data and never print."""

from prereg.api.entries import add_deviation, add_entry, add_note, add_override, check, preview_entry
from prereg.api.reading import audit, diff, log, show, sql
from prereg.api.running import dry_run, gate, run
from prereg.api.scaffold import demo, init
from prereg.api.study import Study
from prereg.api.verifying import verify

__all__ = [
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
    "preview_entry",
    "run",
    "show",
    "sql",
    "verify",
]
