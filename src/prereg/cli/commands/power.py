"""`prereg power` simulates a plan under the assumptions that its options state."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from prereg.cli.options import add_json_option, add_repeatable_option
from prereg.errors import UsageError
from prereg.report.terminal.screen import Screen, Styled, TableRow, bold, dim
from prereg.words import figure, plural

if TYPE_CHECKING:
    from prereg.cli.console import Console
    from prereg.power.results import Chance, Chances, Power, SampleSize, StagePower

T = TypeVar("T")

_REPEATABLE_OPTIONS = (
    ("--pilot", "PHASE=FILE", "a pilot table with the columns that the phase's rules read, the matrix's too"),
    ("--effect", "EST=X", "an estimate's true value, or with EST[GROUP] one group's; by default the pilot's"),
    ("--sd", "EST=X", "the units' spread: of their differences if paired; RUNS,ITEMS,REST if crossed"),
    ("--baseline", "EST=X", "the true mean or rate of an estimate's last arm; by default the pilot's"),
    ("--null", "EST=X", "an estimate's true value without the effect; by default, no difference"),
    ("--n", "[UNIT=]N", "units in each arm; by default as planned, or else as in the pilot"),
    ("--unpaired", "COLUMN", "with --sd: each arm has its own units of this column"),
)


def add_options(parser: ArgumentParser) -> None:
    add_json_option(parser)
    parser.add_argument("plan", metavar="PLAN", help="the plan's file; it need not be registered")
    for flag, metavar, help_text in _REPEATABLE_OPTIONS:
        add_repeatable_option(parser, flag, metavar, help_text)
    parser.add_argument(
        "--rollouts",
        type=int,
        default=1,
        metavar="K",
        help="rows for each unit, in a phase with no pilot (default %(default)s)",
    )
    parser.add_argument(
        "--grow",
        metavar="COLUMN",
        help="the units that the search for a sample size adds; by default the outermost",
    )
    parser.add_argument(
        "--target", type=float, default=0.8, metavar="P", help="the power wanted (default %(default)s)"
    )
    parser.add_argument(
        "--simulations",
        type=int,
        default=1000,
        metavar="K",
        help="how many studies to simulate (default %(default)s)",
    )
    parser.add_argument(
        "--seed", type=int, default=0, metavar="S", help="the seed of the simulation (default %(default)s)"
    )


def run(options: Namespace, console: Console) -> None:
    from prereg.power.analysis import power
    from prereg.power.assumptions import Assumptions

    assumptions = Assumptions(
        pilot=_read_pairs("pilot", options.pilot, str, example="scores=pilot.csv"),
        effect=_read_pairs("effect", options.effect, float, example="lift=0.2"),
        null=_read_pairs("null", options.null, float, example="lift=0"),
        baseline=_read_pairs("baseline", options.baseline, float, example="agreement=0.3"),
        sd=_read_pairs("sd", options.sd, _read_numbers, example="lift=0.3"),
        n=_read_pairs("n", options.n, int, example="200, or prompt=200"),
        rollouts=options.rollouts,
        unpaired=options.unpaired,
        grow=options.grow,
        simulations=options.simulations,
        seed=options.seed,
        target=options.target,
    )
    answer = power(options.plan, assumptions)
    for note in answer.notes:
        console.warning(note)
    console.result(answer, lambda screen: _show(screen, answer))


def _read_pairs(option: str, texts: list[str], convert: Callable[[str], T], example: str) -> dict[str, T]:
    """Return an option's KEY=VALUE texts as a mapping. Only `--n` may leave out the key."""
    pairs: dict[str, T] = {}
    for text in texts:
        # A pilot's file name may hold an equals sign, and so may the group in any other option's key.
        key, _, value = text.partition("=") if option == "pilot" else text.rpartition("=")
        if key in pairs:
            subject = f" for {key}" if key else ""
            raise UsageError(f"--{option} is given twice{subject}. Keep one.")
        unreadable = UsageError(f"Cannot read --{option} {text}. Write it like --{option} {example}.")
        if not value or (not key and option != "n"):
            raise unreadable
        try:
            pairs[key] = convert(value)
        except ValueError:
            raise unreadable from None
    return pairs


def _read_numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def _show(screen: Screen, answer: Power) -> None:
    screen.line(bold(answer.title))
    for name, chances in answer.anchors.items():
        _show_chances(screen, f"Anchor of {name}", chances, answer.target)
    for name, chances in answer.gates.items():
        _show_chances(screen, f"Gate {name}", chances, answer.target)
    for name, chances in answer.hypotheses.items():
        _show_chances(screen, f"Hypothesis {name}", chances, answer.target, ", once past any gates")
    if answer.stages:
        _show_stages(screen, answer.stages)
    screen.heading("Assumed")
    screen.table(_phase_rows(answer))
    screen.gap()
    screen.table(_estimate_rows(answer))
    screen.gap()
    simulations = plural(answer.simulations, "simulation")
    screen.line(dim(f"{simulations}, seed {answer.seed}. ± is one Monte Carlo standard error."))


def _show_chances(screen: Screen, heading: str, chances: Chances, target: float, proviso: str = "") -> None:
    rows: list[TableRow] = [["", dim("with effect"), dim("without")]]
    for verdict, with_effect in chances.effect.items():
        rows.append([verdict, _describe_chance(with_effect), _describe_chance(chances.null[verdict])])
    screen.heading(heading)
    screen.table(rows)
    for needed in chances.needed:
        screen.line(f"{target * 100:g}% {needed.verdict}{proviso}: {_describe_size(needed)}", indent=2)


def _show_stages(screen: Screen, stages: StagePower) -> None:
    rows: list[TableRow] = [["", dim("with effect"), dim("without")]]
    for end, with_effect in stages.effect.ends.items():
        rows.append(
            [f"ends at {end}", _describe_chance(with_effect), _describe_chance(stages.null.ends[end])]
        )
    rows.append(["cells saved", _describe_chance(stages.effect.saving), _describe_chance(stages.null.saving)])
    screen.heading("Stages")
    screen.table(rows)


def _describe_chance(chance: Chance) -> str:
    error = f" ± {chance.error * 100:.1f}" if chance.error else ""
    return f"{chance.share:6.1%}{error}"


def _describe_units(count: int, unit: str) -> str:
    return plural(count, "row" if unit == "rows" else f"{unit} unit")


def _describe_size(needed: SampleSize) -> str:
    size = f"{_describe_units(needed.at, needed.unit)} an arm"
    if needed.settles_on:
        reach = f"reached with {size}, but" if needed.n else "no size reaches it, as"
        return f"{reach} the true values give `{needed.settles_on}`"
    if not needed.n:
        return f"no size up to {size} reaches it ({needed.chance:.0%} there)"
    if needed.low and needed.high:
        return f"about {size} ({needed.low:,} to {needed.high:,} within Monte Carlo error)"
    return f"about {size} (too few simulations to give its range)"


def _phase_rows(answer: Power) -> list[TableRow]:
    rows: list[TableRow] = []
    for name, phase in answer.phases.items():
        sizes = [_describe_units(count, unit) for unit, count in phase.n.items()]
        if phase.rollouts > 1:
            sizes.append(f"{phase.rollouts:,} rows")
        rows.append([name, f"{' × '.join(sizes)} an arm", dim(phase.origin)])
    advice = dim("give --pilot, or --effect for its estimates")
    for name in answer.not_simulated:
        rows.append([name, Styled("not simulated", "yellow"), advice])
    return rows


def _estimate_rows(answer: Power) -> list[TableRow]:
    from prereg.report.wording.estimates import indexed_name

    rows: list[TableRow] = [["", dim("with effect"), dim("without"), ""]]
    for name, truths in answer.estimates.items():
        for truth in truths:
            values = ["as drawn" if value is None else figure(value) for value in (truth.effect, truth.null)]
            rows.append([indexed_name(name, truth.group), *values, dim(truth.design)])
    return rows
