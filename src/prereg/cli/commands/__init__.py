"""The commands. The parser, the help and shell completion all follow from the list below.

To add a command, add its line to COMMANDS and a module of its name with two functions:

- `add_options(parser)` adds its options to an argparse parser.
- `run(options, console)` calls the API and hands the answer, with a view of it, to `console.result`.
  It returns an `Exit`, or None for success.

A command's module is imported for its `--help` too. So it reaches the API as `prereg.Study`, which loads
on first use, and imports anything else that is heavy inside the function that needs it.
"""

from importlib import import_module
from keyword import iskeyword
from types import ModuleType

COMMANDS = {
    "init": "start a study, with a starter plan",
    "demo": "make a finished study to explore",
    "check": "run the pre-launch checks on a plan, and list what it would pin",
    "power": "simulate how often a plan's gates pass and its outcomes are reached",
    "add": "add an entry: a plan, or something about one",
    "add entry": "register a plan, or a change to one",
    "add override": "go past a gate that did not pass, or take a look beyond a budget; flagged",
    "add void": "withdraw finished results for a defect found later; flagged",
    "add stop": "end a plan for good, to start afresh",
    "add deviation": "report a departure that prereg cannot see",
    "add note": "add a note",
    "run": "run what is left of a plan, as far as its gates allow",
    "reproduce": "run finished cells again, and record how far they agree",
    "gate": "exit 0 only if work behind a gate may go on",
    "status": "say where each plan stands, and what to do next",
    "log": "list the entries",
    "show": "show one entry in full, with its attempts and their logs",
    "diff": "show what differs between two plan entries, with line diffs of their files",
    "audit": "show verdicts, estimates and deviations",
    "report": "write a report for reviewers, or a table for a paper",
    "archive": "write one file with the ledger and its tables, to be checked without git",
    "verify": "check the ledger, its git history and its artifacts",
    "sql": "query the ledger with DuckDB",
    "checkpoint": "print one line that stands for the ledger, to keep elsewhere",
    "seal": "sign or timestamp what is already recorded",
    "artifacts": "list and move the outputs that are not in git",
    "artifacts list": "say which outputs are on this machine, and their sizes",
    "artifacts export": "copy outputs into a folder",
    "artifacts import": "take the absent outputs from an export or another copy of the study",
    "schema": "print the JSON Schema of plans, for editors",
    "completion": 'print shell completion; use it as eval "$(prereg completion bash)"',
}
"""Each command with its summary, in the order of the help. A group comes before its commands."""


def is_group(name: str) -> bool:
    """Say whether a name only gathers other commands, as `add` does."""
    return any(other.startswith(f"{name} ") for other in COMMANDS)


def load_command(name: str) -> ModuleType:
    """Import a command's module: `add/note.py` for `add note`. A Python keyword gets an underscore."""
    parts = [f"{word}_" if iskeyword(word) else word for word in name.split()]
    return import_module(".".join([__name__, *parts]))
