"""One name for each part of a plan throughout its lineage, so that renaming a part changes nothing else.

A part is taken as renamed if it leaves in the amendment in which an equal part arrives. So is a phase whose
estimates a new phase takes over, and an estimate whose place in a rule a new estimate takes. A wrong
guess hides nothing, because the two are then compared like any two versions of one part.

Gates and hypotheses go by their last names, under which they are shown. The other parts go by their first.
"""

from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import asdict, replace

from prereg.analyses.estimate import Estimate
from prereg.analyses.rules.syntax import names_in, with_names
from prereg.audit.lineage import Lineage, Version
from prereg.audit.plans.changes import Change
from prereg.audit.plans.roles import Role, role_of
from prereg.registry.format.figure import Figure
from prereg.registry.format.graph import ESTIMATES, GATES, HYPOTHESES, PHASES, SECTIONS, THRESHOLDS, Node
from prereg.registry.format.plan import Plan

Naming = Callable[[str, str], str]
"""A function that takes a section and a name in it, and returns the name to use."""


class Renames:
    """The renamed parts of one lineage."""

    def __init__(self, lineage: Lineage) -> None:
        self._versions = list(lineage.versions)
        self._names: dict[Node, list[str]] = {}
        """All the names of a renamed part, oldest first, under each of those names."""
        self._pairs: dict[str, list[tuple[Node, str]]] = {}
        """The parts that each amendment renamed, with their new names."""
        for old, new in pairwise(lineage.versions):
            pairs = dict(_renamed_parts(old.plan, new.plan))
            for node, name in _estimates_taken_over(old, new, pairs):
                pairs.setdefault(node, name)
            for node, name in pairs.items():
                if self._link(node, name):
                    self._pairs.setdefault(new.record.hash, []).append((node, name))

    @classmethod
    def of(cls, lineage: Lineage) -> "Renames":
        """Return a lineage's renames. They are worked out once, and again only after an amendment."""
        derived = lineage.current.derived
        if cls not in derived:
            derived[cls] = cls(lineage)
        renames: Renames = derived[cls]
        return renames

    def _link(self, node: Node, name: str) -> bool:
        """Make two names mean one part, unless some version uses them for two."""
        other = Node(node.section, name)
        names = self._names.get(node, [node.name]) + self._names.get(other, [name])
        names = list(dict.fromkeys(names))
        for version in self._versions:
            if len(getattr(version.plan, node.section).keys() & names) > 1:
                return False
        for each in names:
            self._names[Node(node.section, each)] = names
        return True

    def name(self, section: str, name: str) -> str:
        """Return the one name of the part that some version calls `name`."""
        names = self._names.get(Node(section, name))
        if names is None:
            return name
        return self.latest(section, name) if section in (GATES, HYPOTHESES) else names[0]

    def node(self, section: str, name: str) -> Node:
        """Return the part that some version calls `name`, under its one name."""
        return Node(section, self.name(section, name))

    def all_names(self, section: str, name: str) -> list[str]:
        """Return every name that a part has had."""
        return self._names.get(Node(section, name), [name])

    def latest(self, section: str, name: str) -> str:
        """Return the last name that a part was given."""
        names = self.all_names(section, name)
        if len(names) > 1:
            for version in reversed(self._versions):
                for found in getattr(version.plan, section).keys() & names:
                    return str(found)
        return name

    def spellings(self) -> Iterator[Naming]:
        """Yield, for each version, a function that gives its names for the parts. Most lineages need none."""
        if not self._names:
            return
        for version in self._versions:
            yield partial(self._name_in, version.plan)

    def _name_in(self, plan: Plan, section: str, name: str) -> str:
        return next((each for each in self.all_names(section, name) if each in getattr(plan, section)), name)

    def changes_in(self, version: Version) -> Iterator[Change]:
        """Yield a change of wording for each part that an amendment renamed."""
        for node, name in self._pairs.get(version.record.hash, []):
            yield Change(self.node(*node), "name", node.name, name, Role.WORDING)

    def applied(self, lineage: Lineage) -> Lineage:
        """Return the lineage with each part under its one name. Its attempts keep their own records."""
        if not self._names:
            return lineage
        renamed = copy(lineage)
        renamed.versions = [
            Version(version.record, replace(version.body, plan=_with_names(version.plan, self.name)))
            for version in lineage.versions
        ]
        renamed.attempts = {}
        for phase, cells in lineage.attempts.items():
            merged = renamed.attempts.setdefault(self.name(PHASES, phase), {})
            for label, attempts in cells.items():
                merged[label] = [*merged.get(label, []), *attempts]
        renamed.smoke = self.applied(lineage.smoke) if lineage.smoke else None
        return renamed


def _renamed_parts(old: Plan, new: Plan) -> Iterator[tuple[Node, str]]:
    """Yield each part that only the old plan has, with the name of an equal one that only the new has."""
    unshared: set[Node] = set()
    for section in SECTIONS:
        unshared.update(Node(section, name) for name in getattr(old, section).keys() ^ getattr(new, section))
    if len(unshared) < 2:
        return

    def blanked(section: str, name: str) -> str:
        return "_" if Node(section, name) in unshared else name

    for section in SECTIONS:
        old_parts, new_parts = getattr(old, section), getattr(new, section)
        departures = [name for name in old_parts if name not in new_parts]
        arrivals = [name for name in new_parts if name not in old_parts]
        for name in departures:
            for arrival in arrivals:
                substance = _substance(old, section, name, blanked)
                is_equal = substance == _substance(new, section, arrival, blanked)
                if is_equal or (section == PHASES and _takes_over_estimates(old, name, new, arrival)):
                    arrivals.remove(arrival)
                    yield Node(section, name), arrival
                    break


def _takes_over_estimates(old: Plan, phase: str, new: Plan, arrival: str) -> bool:
    """Return whether an estimate that read a phase now reads the new one."""
    for name in old.estimates.keys() & new.estimates.keys():
        if (old.estimates[name].source, new.estimates[name].source) == (phase, arrival):
            return True
    return False


def _estimates_taken_over(old: Version, new: Version, renamed: dict[Node, str]) -> list[tuple[Node, str]]:
    """Return each estimate that left, with a new one that stands where it did in an otherwise equal rule."""
    left = old.plan.estimates.keys() - new.plan.estimates.keys()
    arrived = new.plan.estimates.keys() - old.plan.estimates.keys()
    if not (left and arrived):
        return []
    pairs = []
    for decision in old.graph.decisions:
        successor = Node(decision.section, renamed.get(decision, decision.name))
        if successor not in new.graph:
            continue
        for before, after in zip(old.graph.rules(decision), new.graph.rules(successor), strict=False):
            if with_names(before, lambda _: "_") != with_names(after, lambda _: "_"):
                continue
            for name, arrival in zip(names_in(before), names_in(after), strict=False):
                if name in left and arrival in arrived:
                    pairs.append((Node(ESTIMATES, name), arrival))
    return pairs


def _substance(plan: Plan, section: str, name: str, naming: Naming) -> dict[str, object]:
    """Return the fields of a part that are neither wording nor derived, with other parts' names replaced."""
    part = _part_with_names(plan, section, name, naming)
    fields = asdict(part)
    if section == HYPOTHESES:
        fields["outcomes"] = [rule for _, rule in fields["outcomes"]]  # An outcome's name is wording too.
    return {key: fields[key] for key in fields if role_of(part, key) not in (Role.WORDING, Role.DERIVED)}


def _with_names(plan: Plan, naming: Naming) -> Plan:
    sections = {}
    for section in SECTIONS:
        names = getattr(plan, section)
        sections[section] = {
            naming(section, name): _part_with_names(plan, section, name, naming) for name in names
        }
    return replace(
        plan,
        **sections,
        function_pins={naming(ESTIMATES, name): pins for name, pins in plan.function_pins.items()},
        cross_checks=sorted(naming(ESTIMATES, name) for name in plan.cross_checks),
        figures={name: _figure_with_names(figure, naming) for name, figure in plan.figures.items()},
    )


def _figure_with_names(figure: Figure, naming: Naming) -> Figure:
    estimates = [naming(ESTIMATES, name) for name in figure.estimates]
    return replace(figure, estimates=estimates, source=naming(PHASES, figure.source))


def _part_with_names(plan: Plan, section: str, name: str, naming: Naming) -> Struct:
    """Return one part of a plan, with new names for the parts that it refers to."""

    def each(section: str, names: list[str]) -> list[str]:
        return sorted(naming(section, name) for name in names)

    def in_rule(name: str) -> str:
        return naming(THRESHOLDS if name in plan.thresholds else ESTIMATES, name)

    if section == THRESHOLDS:
        threshold = plan.thresholds[name]
        return replace(threshold, anchor=threshold.anchor and naming(ESTIMATES, threshold.anchor))
    if section == PHASES:
        phase = plan.phases[name]
        expect = replace(
            phase.expect, rows_from=phase.expect.rows_from and naming(PHASES, phase.expect.rows_from)
        )
        if stages := phase.stages:
            stop = [(reason, with_names(rule, in_rule)) for reason, rule in stages.stop]
            phase = replace(phase, stages=replace(stages, stop=stop))
        return replace(phase, reads=each(PHASES, phase.reads), gates=each(GATES, phase.gates), expect=expect)
    if section == ESTIMATES:
        return estimate_with_names(plan.estimates[name], naming)
    if section == GATES:
        return replace(plan.gates[name], rule=with_names(plan.gates[name].rule, in_rule))
    hypothesis = plan.hypotheses[name]
    return replace(
        hypothesis,
        outcomes=[(outcome, with_names(rule, in_rule)) for outcome, rule in hypothesis.outcomes],
        gates=each(GATES, hypothesis.gates),
        phases=each(PHASES, hypothesis.phases),
    )


def estimate_with_names(estimate: Estimate, naming: Naming) -> Estimate:
    """Return an estimate with new names for the phase and the estimates that it refers to."""
    columns = [naming(ESTIMATES, name) for name in estimate.columns] if estimate.parts else estimate.columns
    return replace(
        estimate,
        source=naming(PHASES, estimate.source),
        columns=columns,
        family=sorted(naming(ESTIMATES, name) for name in estimate.family),
        parts=[estimate_with_names(part, naming) for part in estimate.parts],
    )
