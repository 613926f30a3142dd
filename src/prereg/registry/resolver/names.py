"""The names that a plan defines, and those that it lists under `requires`."""

import keyword
import re
from typing import NamedTuple, NoReturn

from prereg.analyses.rules.syntax import FUNCTIONS, OTHERWISE
from prereg.registry.format.figure import FIGURES
from prereg.registry.format.graph import ESTIMATES, GATES, HYPOTHESES, PHASES, THRESHOLDS
from prereg.registry.format.placeholders import input_variable
from prereg.registry.format.plan import Plan
from prereg.registry.planfile.document import Document, Place
from prereg.registry.planfile.schema import PlanModel
from prereg.words import suggestion

_PLAIN_NAME = re.compile(r"\w[\w.-]*")


class Requirements(NamedTuple):
    """The names under one `requires`, sorted and told apart."""

    phases: list[str]
    gates: list[str]


def check_names(model: PlanModel, adopted: Plan, document: Document) -> None:
    """Report each name that is malformed, or that could be taken for another."""
    for section in (THRESHOLDS, ESTIMATES):
        for name in getattr(model, section):
            _check_name_for_rules(name, document, (section, name))
    for section in (PHASES, GATES, HYPOTHESES, FIGURES):
        for name in getattr(model, section):
            if not _PLAIN_NAME.fullmatch(name):
                document.problem((section, name), "a name may hold only letters, digits, _, - and a dot.")
    # A rule names either of the first pair, and `requires` either of the second.
    for first, second in ((THRESHOLDS, ESTIMATES), (PHASES, GATES)):
        for name in _names_under(first, model, adopted) & _names_under(second, model, adopted):
            document.problem((second, name), f"this name is also under {first}. Rename one.")
    _check_input_variables(model, document)


def _check_name_for_rules(name: str, document: Document, place: Place) -> None:
    if not (name.isidentifier() and name.isascii()):
        document.problem(place, "rules use this name, so it needs only a-z, 0-9 and _.")
    elif keyword.iskeyword(name) or name in (OTHERWISE, *FUNCTIONS):
        document.problem(place, "this is a word of the rule language. Choose another name.")


def _check_input_variables(model: PlanModel, document: Document) -> None:
    owners: dict[str, str] = {}
    for name in model.phases:
        owner = owners.setdefault(input_variable(name), name)
        if owner != name:
            message = f"this and {owner} would share a PREREG_IN_ variable. Rename one."
            document.problem((PHASES, name), message)


def _names_under(section: str, model: PlanModel, adopted: Plan) -> set[str]:
    return {*getattr(model, section), *getattr(adopted, section)}


def split_requires(
    names: list[str], model: PlanModel, adopted: Plan, document: Document, place: Place
) -> Requirements:
    """Return the phases and the gates among `names`, and report any name that is neither."""
    phases = _names_under(PHASES, model, adopted)
    gates = _names_under(GATES, model, adopted)
    for name in set(names) - phases - gates:
        hint = suggestion(name, sorted(gates | phases))
        document.problem(place, f"{name} is neither a gate nor a phase. {hint}")
    return Requirements(sorted(phases.intersection(names)), sorted(gates.intersection(names)))


def refuse_cycle(document: Document, names: list[str]) -> NoReturn:
    """Raise PlanError at the first phase of a cycle, whose `names` are in the order that graphlib gives."""
    first_phase = next(name for name in names if name in document.data[PHASES])
    path = " → ".join(reversed(names))
    document.refuse(
        (PHASES, first_phase, "requires"), f"a cycle: {path}. Each waits for the next; break one link."
    )
