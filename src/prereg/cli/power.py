"""`prereg power`: its options as assumptions, and its answer for a person."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import TypeVar

from prereg.artifacts.columns import label_text
from prereg.cli.console import Console
from prereg.errors import UsageError
from prereg.power.analysis import power
from prereg.power.assumptions import Assumptions
from prereg.power.results import Chance, Chances, Power, SampleSize
from prereg.report.terminal.screen import Screen, TextPart
from prereg.words import figure, plural

T = TypeVar("T")


def run(options: Namespace, console: Console) -> None:
    def pairs(option: str, read: Callable[[str], T], example: str) -> dict[str, T]:
        return _pairs(option, getattr(options, option), read, example)

    plain = ("rollouts", "unpaired", "grow", "simulations", "seed", "target")
    given = Assumptions(
        pilot=pairs("pilot", str, "scores=pilot.csv"),
        effect=pairs("effect", float, "lift=0.2"),
        null=pairs("null", float, "lift=0"),
        baseline=pairs("baseline", float, "agreement=0.3"),
        sd=pairs("sd", lambda text: [float(part) for part in text.split(",")], "lift=0.3"),
        n=pairs("n", int, "200, or prompt=200"),
        **{key: getattr(options, key) for key in plain},
    )
    found = power(options.plan, given)
    for note in found.notes:
        console.warning(note)
    console.result(found, lambda screen: _draw(screen, found))


def _pairs(option: str, texts: list[str], read: Callable[[str], T], example: str) -> dict[str, T]:
    found: dict[str, T] = {}
    for text in texts:
        key, _, value = text.partition("=") if option == "pilot" else text.rpartition("=")
        if key in found:
            raise UsageError(f"--{option} is given twice{f' for {key}' if key else ''}. Keep one.")
        try:
            if not value or not (key or option == "n"):
                raise ValueError(text)
            found[key] = read(value)
        except ValueError:
            raise UsageError(f"Cannot read --{option} {text}. Write it like --{option} {example}.") from None
    return found


def _draw(screen: Screen, found: Power) -> None:
    screen.line((found.title, "bold"))
    sections = {"Anchor of": found.anchors, "Gate": found.gates, "Hypothesis": found.hypotheses}
    for kind, decisions in sections.items():
        for name, chances in decisions.items():
            screen.heading(f"{kind} {name}")
            screen.table(_chances(chances))
            proviso = ", once past any gates" if kind == "Hypothesis" else ""
            for needed in chances.needed:
                screen.line(f"{found.target * 100:g}% {needed.verdict}{proviso}: {_size(needed)}", indent=2)
    screen.heading("Assumed")
    screen.table(list(_phases(found)))
    screen.gap()
    screen.table([["", ("with effect", "dim"), ("without", "dim"), ""], *_estimates(found)])
    screen.gap()
    trials = plural(found.simulations, "simulation")
    screen.line((f"{trials}, seed {found.seed}. ± is one Monte Carlo standard error.", "dim"))


def _chances(chances: Chances) -> list[list[TextPart]]:
    rows: list[list[TextPart]] = [["", ("with effect", "dim"), ("without", "dim")]]
    rows += [
        [verdict, _percent(on), _percent(chances.null[verdict])] for verdict, on in chances.effect.items()
    ]
    return rows


def _percent(chance: Chance) -> str:
    return f"{chance.share:6.1%}" + (f" ± {chance.error * 100:.1f}" if chance.error else "")


def _units(count: int, unit: str) -> str:
    return plural(count, "row" if unit == "rows" else f"{unit} unit")


def _size(needed: SampleSize) -> str:
    size = _units(needed.at, needed.unit) + " an arm"
    if needed.settles_on:
        reach = f"reached with {size}, but" if needed.n else "no size reaches it, as"
        return f"{reach} the true values give `{needed.settles_on}`"
    if not needed.n:
        return f"no size up to {size} reaches it ({needed.chance:.0%} there)"
    if needed.low and needed.high:
        return f"about {size} ({needed.low:,} to {needed.high:,} within Monte Carlo error)"
    return f"about {size} (too few simulations to give its range)"


def _phases(found: Power) -> Iterator[list[TextPart]]:
    for name, phase in found.phases.items():
        sizes = [_units(count, unit) for unit, count in phase.n.items()]
        sizes += [f"{phase.rollouts:,} rows"] if phase.rollouts > 1 else []
        yield [name, f"{' × '.join(sizes)} an arm", (phase.origin, "dim")]
    for name in found.not_simulated:
        yield [name, ("not simulated", "yellow"), ("give --pilot, or --effect for its estimates", "dim")]


def _estimates(found: Power) -> Iterator[list[TextPart]]:
    for name, truths in found.estimates.items():
        for truth in truths:
            group = f"[{', '.join(map(label_text, truth.group.values()))}]" if truth.group else ""
            values = ["as drawn" if value is None else figure(value) for value in (truth.effect, truth.null)]
            yield [name + group, *values, (truth.design, "dim")]
