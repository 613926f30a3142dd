"""The commands and their options."""

from __future__ import annotations

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, RawDescriptionHelpFormatter

from prereg.runner.executors import DEFAULT_EXECUTOR, EXECUTOR_NAMES
from prereg.version import __version__

_EPILOG = """\
a first study:
  prereg init my-study && cd my-study
  prereg add entry          register analyses/plan.yaml
  prereg run --entry 1      run it behind its gates
  prereg audit              verdicts, gates and deviations

exit codes:
  0 done   1 a phase failed or is waiting   2 bad usage, plan or table
  3 a gate did not pass   4 not what was recorded   5 --strict found a flag
"""


class Commands:
    def __init__(self, parser: ArgumentParser, prefix: str = "") -> None:
        self._choices = parser.add_subparsers(title="commands", metavar="COMMAND")
        self._prefix = prefix

    def group(self, name: str, summary: str) -> Commands:
        parser = self._choices.add_parser(name, help=summary, description=summary)
        parser.set_defaults(parser=parser)
        return Commands(parser, f"{name}_")

    def add(self, name: str, summary: str, *, entry: str = "", data: bool = True) -> ArgumentParser:
        parser = self._choices.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        parser.set_defaults(command=self._prefix + name, json=False)
        parser.add_argument("-C", dest="folder", default=SUPPRESS, help=SUPPRESS)
        if entry:
            parser.add_argument("--entry", metavar="N", help=entry)
        if data:
            parser.add_argument("--json", action="store_true", help="print JSON")
        if self._prefix == "add_":
            _sealing(parser)
            parser.add_argument("--series", default="", metavar="S", help="number it S1, S2, ...")
            parser.add_argument(
                "--attach", action="append", default=[], metavar="FILE", help="hash a file in as evidence"
            )
        return parser


_WHICH = "the plan, by any of its entries; not needed if there is only one"


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="prereg",
        description="An append-only pre-registration ledger with a gated runner.",
        epilog=_EPILOG,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"prereg {__version__}")
    parser.add_argument("-C", dest="folder", default=".", metavar="DIR", help="work in DIR")
    commands = Commands(parser)
    init = commands.add("init", "start a study, with a starter plan")
    init.add_argument("dir", nargs="?", default=".", metavar="DIR")
    init.add_argument(
        "--template",
        default="starter",
        metavar="NAME",
        help="empty, or a whole fine-tuning study: warmth-personas, warmth-sft or good-moments",
    )
    init.add_argument(
        "--from", dest="table", metavar="TABLE", help="draft the plan from this table's columns"
    )
    init.add_argument("--encoding", metavar="NAME", help="the table's encoding, if not UTF-8, such as cp1252")
    init.add_argument("--rows-at", metavar="PATH", help="where its rows are: a path in JSON, or a sheet")
    commands.add("demo", "make a finished study to explore").add_argument("dir", metavar="DIR")
    commands.add("check", "run the pre-launch checks on a plan").add_argument(
        "plan", nargs="?", metavar="PLAN"
    )
    _power(commands.add("power", "simulate how often a plan's gates pass and its outcomes are reached"))
    _adding(commands.group("add", "add an entry: a plan, or something about one"))
    _running(commands)
    _reading(commands)
    _sharing(commands)
    commands.add("schema", "print the JSON Schema of plans, for editors", data=False)
    completion = commands.add(
        "completion", 'print shell completion; use it as eval "$(prereg completion bash)"', data=False
    )
    completion.add_argument("shell", choices=("bash", "zsh", "fish"))
    return parser


def _power(power: ArgumentParser) -> None:
    power.add_argument("plan", metavar="PLAN")
    for option, form, text in (
        ("--pilot", "PHASE=FILE", "draw this phase's tables from a pilot table"),
        ("--effect", "EST=X", "an estimate's true value; EST[GROUP]=X for one group"),
        ("--sd", "EST=X", "the units' spread: of their differences if paired; RUNS,ITEMS,REST if crossed"),
        ("--baseline", "EST=X", "the true mean or rate of an estimate's last arm"),
        ("--null", "EST=X", "its true value without the effect; by default, no difference"),
        ("--n", "[UNIT=]N", "units an arm; by default as planned, or else as in the pilot"),
        ("--unpaired", "COLUMN", "with --sd: each arm has its own units of this column"),
    ):
        power.add_argument(option, action="append", default=[], metavar=form, help=text)
    power.add_argument("--rollouts", type=int, default=1, metavar="K", help="stated rows a unit (default 1)")
    power.add_argument("--grow", metavar="COLUMN", help="the units to add (default: the outermost)")
    power.add_argument("--target", type=float, default=0.8, metavar="P", help="power wanted (default 0.8)")
    power.add_argument("--simulations", type=int, default=1000, metavar="K", help="default 1000")
    power.add_argument("--seed", type=int, default=0, help="default 0")


def _cells(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--cell",
        action="append",
        default=[],
        metavar="KEY=VALUE,...",
        help="only the cells with these values",
    )


def _adding(commands: Commands) -> None:
    entry = commands.add("entry", "register a plan, or a change to one")
    entry.add_argument(
        "plan",
        nargs="?",
        metavar="PLAN",
        help="by default the one unregistered plan, or the amended entry's own",
    )
    entry.add_argument("--amends", metavar="N", help="the entry that this changes")
    entry.add_argument("--reason", default="", metavar="TEXT", help="why it changes")
    entry.add_argument(
        "--keep", action="append", default=[], metavar="PHASE", help="do not redo this phase's finished cells"
    )
    entry.add_argument(
        "--proof", metavar="PHASE", help="a phase whose unchanged output shows swapped code to be equivalent"
    )
    entry.add_argument("--dry-run", action="store_true", help="say what would be recorded, and stop")
    entry.add_argument(
        "-y", "--yes", action="store_true", help="do not ask before recording a flagged change"
    )
    override = commands.add("override", "go past a gate that did not pass; flagged", entry=_WHICH)
    override.add_argument("--gate", required=True)
    _cells(override)
    void = commands.add("void", "withdraw finished results for a defect found later; flagged", entry=_WHICH)
    void.add_argument("--phase", required=True, metavar="P")
    _cells(void)
    stop = commands.add("stop", "end a plan for good, to start afresh", entry=_WHICH)
    deviation = commands.add("deviation", "report a departure that prereg cannot see", entry=_WHICH)
    for parser in (override, void, stop, deviation):
        parser.add_argument("--reason", required=True, metavar="TEXT")
    deviation.add_argument(
        "--minor", action="store_true", help="it cannot change a verdict, so do not flag it"
    )
    deviation.add_argument(
        "--shortfall", metavar="PHASE", help="attach the reason to this phase's shortfall instead"
    )
    commands.add("note", "add a note", entry="the entry that it is about").add_argument(
        "text", metavar="TEXT"
    )


def _running(commands: Commands) -> None:
    run = commands.add("run", "run what is left of a plan, as far as its gates allow", entry=_WHICH)
    run.add_argument(
        "--phase", action="append", default=[], metavar="P", help="only this phase; may be repeated"
    )
    _cells(run)
    run.add_argument("--smoke", action="store_true", help="try the phases out, apart from the real study")
    run.add_argument("--dry-run", action="store_true", help="say what would run and why")
    run.add_argument("--rerun", action="append", default=[], metavar="P", help="run a finished phase afresh")
    run.add_argument("--reason", default="", metavar="TEXT", help="why it is rerun")
    run.add_argument("-j", "--jobs", type=int, metavar="N", help="cells at once; the GPUs are shared out")
    run.add_argument("--executor", choices=EXECUTOR_NAMES, default=DEFAULT_EXECUTOR, help="where cells run")
    _sealing(run)
    gate = commands.add("gate", "exit 0 only if work behind a gate may go on", entry=_WHICH)
    gate.add_argument("gate", metavar="GATE")
    _cells(gate)


def _reading(commands: Commands) -> None:
    commands.add("status", "where each plan stands, and what to do next", entry="only this plan")
    commands.add("log", "list the entries")
    commands.add("show", "one entry in full, with its attempts and their logs").add_argument(
        "entry", metavar="N"
    )
    diff = commands.add("diff", "what differs between two plan entries")
    diff.add_argument("before", metavar="N")
    diff.add_argument("after", nargs="?", metavar="M", help="by default, the latest amendment of N")
    audit = commands.add("audit", "verdicts, gate outcomes and deviations", entry="only this plan")
    audit.add_argument("--strict", action="store_true", help="exit 5 if there is a flagged deviation")
    audit.add_argument(
        "--diagnostics",
        action=BooleanOptionalAction,
        help="look at each meter; on by default for one plan with small tables",
    )
    report = _report(
        commands.add("report", "write a report for reviewers, or a table for a paper", entry="only this plan")
    )
    verify = commands.add("verify", "check the ledger, its git history and its artifacts")
    verify.add_argument(
        "--recompute", action="store_true", help="also derive every estimate and verdict again"
    )
    verify.add_argument("--run-code", action="store_true", help="let that run the study's custom statistics")
    for parser in (audit, report, verify):
        parser.add_argument(
            "--checkpoint", action="append", default=[], metavar="TEXT", help="a state that it must contain"
        )
        parser.add_argument(
            "--against", action="append", default=[], metavar="REF", help="the same, from a git ref"
        )
        parser.add_argument(
            "--signers", metavar="FILE", help="whose keys are whose, as an allowed-signers file"
        )
        parser.add_argument("--authority", metavar="FILE", help="a timestamp authority's root certificate")
    sql = commands.add(
        "sql",
        "query the ledger with DuckDB",
        entry="the plan whose phases' tables are loaded too; not needed if there is only one",
    )
    sql.add_argument("query", metavar="QUERY")
    sql.add_argument("--csv", action="store_true", help="print CSV, for a spreadsheet")


def _report(report: ArgumentParser) -> ArgumentParser:
    report.add_argument(
        "-o", "--out", metavar="FILE", help="by default report.html; other formats are printed"
    )
    report.add_argument(
        "--format",
        choices=("html", "markdown", "latex", "csv", "model-card", "osf", "aspredicted"),
        help="markdown, latex and csv give the deviations table; by default, it goes by --out's ending",
    )
    report.add_argument("--figures", metavar="DIR", help="save each figure there")
    report.add_argument(
        "--figure-format", action="append", choices=("png", "svg", "pdf"), help="by default, all three"
    )
    report.add_argument(
        "--diagnostics",
        action=BooleanOptionalAction,
        help="look at each meter; on by default for up to ten plans with small tables",
    )
    report.add_argument(
        "--with-text", action="store_true", help="quote each meter's highest and lowest texts"
    )
    return report


def _sealing(parser: ArgumentParser) -> None:
    parser.add_argument("--sign", action="store_true", help="sign it with the SSH key in git's settings")
    parser.add_argument("--key", metavar="FILE", help="sign it with this SSH key")
    parser.add_argument("--timestamp", metavar="URL", help="have this RFC 3161 authority timestamp it")


def _sharing(commands: Commands) -> None:
    commands.add("checkpoint", "print one line that stands for the ledger, to keep elsewhere")
    seal = commands.add("seal", "sign or timestamp what is already recorded")
    seal.add_argument("entries", nargs="*", metavar="N", help="entries or run files; by default, your latest")
    _sealing(seal)
    group = commands.group("artifacts", "list and move the outputs that are not in git")
    for name, summary in (
        ("list", "which are on this machine, and their sizes"),
        ("export", "copy them into a folder"),
        ("import", "take those that are absent from an export or another copy of the study"),
    ):
        parser = group.add(name, summary, entry="only this plan's")
        parser.add_argument("--phase", action="append", default=[], metavar="P", help="only this phase's")
        _cells(parser)
        if name != "list":
            parser.add_argument("dir", metavar="DIR")
