"""The options that several commands share. Each has a function that adds it, and most one that reads it."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

import prereg
from prereg.errors import UsageError

_WHICH_PLAN = "the plan, by any of its entries; not needed if there is only one"


def add_entry_option(parser: ArgumentParser, help: str = _WHICH_PLAN) -> None:
    parser.add_argument("--entry", metavar="N", help=help)


def add_json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_reason_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--reason", required=True, metavar="TEXT", help="why, in words that a reviewer will read"
    )


def add_repeatable_option(parser: ArgumentParser, flag: str, metavar: str, help: str) -> None:
    """Add an option that may be given any number of times, and whose value is a list."""
    parser.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{help}; may be repeated")


def add_cell_option(parser: ArgumentParser) -> None:
    add_repeatable_option(parser, "--cell", "KEY=VALUE,...", "only the cells with these values")


def read_cell(options: Namespace) -> dict[str, str]:
    """Return the labels that `--cell` selects. Raise UsageError unless it gives each key once."""
    labels: dict[str, str] = {}
    for text in options.cell:
        for pair in text.split(","):
            key, equals, value = (part.strip() for part in pair.partition("="))
            if not key or not equals or key in labels:
                raise UsageError(f"Cannot read --cell at {pair!r}. Give each key once, like arm=warm,seed=0.")
            # A cell's label escapes these three characters, and may be pasted as it is printed.
            labels[key] = value.replace("%2C", ",").replace("%2F", "/").replace("%25", "%")
    return labels


def add_executor_options(parser: ArgumentParser) -> None:
    from prereg.runner.executors import DEFAULT_EXECUTOR, EXECUTOR_NAMES

    parser.add_argument(
        "-j", "--jobs", type=int, metavar="N", help="run up to N cells at once, sharing out the GPUs"
    )
    parser.add_argument(
        "--executor", choices=EXECUTOR_NAMES, default=DEFAULT_EXECUTOR, help="where cells run"
    )


def add_sealing_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--sign", action="store_true", help="sign the records with the SSH key in git's settings"
    )
    parser.add_argument("--key", metavar="FILE", help="sign the records with this SSH key")
    parser.add_argument(
        "--timestamp", metavar="URL", help="have this RFC 3161 authority timestamp the records"
    )


def read_sealing(options: Namespace) -> prereg.Sealing:
    """Return how the options ask for records to be signed and timestamped."""
    return prereg.Sealing(options.key, options.timestamp, options.sign)


def add_filing_options(parser: ArgumentParser) -> None:
    """Add the options that every `prereg add` command has."""
    add_json_option(parser)
    add_sealing_options(parser)
    parser.add_argument(
        "--series", default="", metavar="S", help="number the entry in a series of its own: S1, S2, ..."
    )
    add_repeatable_option(parser, "--attach", "FILE", "record this file's hash as evidence")


def read_filing(options: Namespace) -> prereg.Filing:
    """Return a new entry's series, attachments and sealing."""
    return prereg.Filing(options.series, options.attach, read_sealing(options))


def add_trust_options(parser: ArgumentParser) -> None:
    add_repeatable_option(parser, "--checkpoint", "TEXT", "a checkpoint that the ledger must contain")
    add_repeatable_option(parser, "--against", "REF", "a git ref whose records the ledger must contain")
    parser.add_argument("--signers", metavar="FILE", help="whose keys are whose, as an allowed-signers file")
    parser.add_argument("--authority", metavar="FILE", help="a timestamp authority's root certificate")


def read_trust(options: Namespace) -> prereg.Trust:
    """Return what the reader knows from outside the ledger: checkpoints, signers and an authority."""
    return prereg.Trust(options.checkpoint, options.against, options.signers, options.authority)


def add_archive_argument(parser: ArgumentParser) -> None:
    """Let a command read an archive. Its value is what `Study` opens."""
    parser.add_argument(
        "archive",
        nargs="?",
        default=".",
        metavar="ARCHIVE",
        help="a zip file from `prereg archive`, to read in place of the study",
    )


def add_anonymity_options(parser: ArgumentParser, help: str) -> None:
    parser.add_argument("--anonymous", action="store_true", help=help)
    add_repeatable_option(parser, "--hide", "TEXT", "with --anonymous, hide this too, such as a lab's name")
    add_repeatable_option(
        parser, "--keep", "TEXT", "with --anonymous, leave this, such as another lab's hub account"
    )


def add_artifact_options(parser: ArgumentParser) -> None:
    """Add the options by which every `prereg artifacts` command selects artifacts."""
    add_entry_option(parser, "only this plan's outputs")
    add_json_option(parser)
    add_repeatable_option(parser, "--phase", "P", "only this phase's outputs")
    add_cell_option(parser)
