"""When two gates or hypotheses ask the same question, and when they measure it with the same code.

Thresholds, seeds, statistics and the names of files, phases and estimates play no part in a question.
"""

import re
from itertools import product
from typing import NamedTuple

from prereg.analyses.estimate import Estimate
from prereg.artifacts.columns import label_text
from prereg.registry.format.cells import Labels
from prereg.registry.format.graph import GATES, PHASES, Graph, Node, names_of
from prereg.registry.format.paths import has_code_suffix
from prereg.registry.format.phase import Phase
from prereg.registry.format.placeholders import texts_in

_WORD = re.compile(r"[^\s=,'\"]+")
_PYTHON = re.compile(r"python[\d.]*$")
_NUMBER = re.compile(r"[-+]?[\d._]+(e[-+]?\d+)?")


class Program(NamedTuple):
    """The code that makes one phase's scores."""

    scripts: frozenset[str]
    """The path and the pin of each script that its command names."""
    imports: frozenset[str]
    """The pins of all its code, which hold the script behind a wrapper."""
    words: frozenset[str]
    """What else it is told, such as which model to score. Numbers are left out, since a seed is one."""

    def shares_a_script_with(self, other: "Program") -> bool:
        return bool((self.scripts & (other.scripts | other.imports)) | (other.scripts & self.imports))

    def is_same_as(self, other: "Program") -> bool:
        """Editing a script, moving it or adding an option leaves it the same. Another subject does not."""
        if (self.scripts or other.scripts) and not self.shares_a_script_with(other):
            return False
        return self.words <= other.words or other.words <= self.words


class Measure(NamedTuple):
    """What one estimate measures."""

    columns: frozenset[str]
    arms: frozenset[str]
    """The labels that it compares."""
    where: tuple[tuple[str, frozenset[str]], ...]
    programs: frozenset[Program]
    is_query: bool

    def admits(self, labels: Labels) -> bool:
        """Return whether it reads rows with these labels."""
        return all(labels[key] in allowed for key, allowed in self.where if key in labels)

    def has_same_code_as(self, other: "Measure") -> bool:
        return any(own.is_same_as(program) for own in self.programs for program in other.programs)

    def is_same_as(self, other: "Measure", *, is_worded_alike: bool) -> bool:
        other_where = dict(other.where)
        reads_other_rows = any(labels.isdisjoint(other_where.get(key, labels)) for key, labels in self.where)
        if reads_other_rows:
            return False
        if self.arms != other.arms:
            return is_worded_alike and self.has_same_code_as(other)
        # A column called `score` says little by itself, and so does a gate called `works`.
        signs = [self.columns == other.columns, is_worded_alike]
        return any(signs) and sum([*signs, bool(self.arms), self.has_same_code_as(other)]) >= 2


class Question(NamedTuple):
    measures: frozenset[Measure]
    wording: str
    """A gate's name, or a hypothesis's claim."""
    treatments: frozenset[Program]
    """The programs further up, such as training, which make what is measured."""

    def is_same_as(self, other: "Question") -> bool:
        """Return whether one of the two measures nothing that the other does not."""
        is_worded_alike = bool(self.wording) and self.wording == other.wording
        for first, second in ((self, other), (other, self)):
            unmatched = set(first.measures)
            for measure in second.measures:
                unmatched -= {
                    own for own in unmatched if own.is_same_as(measure, is_worded_alike=is_worded_alike)
                }
            if first.measures and not unmatched:
                return True
        return False

    def has_same_code_as(self, other: "Question") -> bool:
        """Return whether both measure with the same code, unless they differ in words and treatment."""
        if (
            self.wording != other.wording
            and self._has_own_treatment(other)
            and other._has_own_treatment(self)
        ):
            return False
        return any(own.has_same_code_as(measure) for own in self.measures for measure in other.measures)

    def shares_a_script_with(self, other: "Question") -> bool:
        return any(
            own.shares_a_script_with(program) for own in self._programs() for program in other._programs()
        )

    def _programs(self) -> list[Program]:
        return [program for measure in self.measures for program in measure.programs]

    def may_have_same_arms_as(self, other: "Question") -> bool:
        """Return whether both compare the same labels, or one has a query that may do its comparing."""
        for own, measure in product(self.measures, other.measures):
            if own.arms == measure.arms or any(item.is_query and not item.arms for item in (own, measure)):
                return True
        return False

    def _has_own_treatment(self, other: "Question") -> bool:
        return any(not any(map(own.is_same_as, other.treatments)) for own in self.treatments)

    def marks(self) -> set[str]:
        """Return some words of which two questions share at least one, if they are the same."""
        marks = {f"wording {self.wording}"} if self.wording else set()
        for measure in self.measures:
            marks.add(f"measure {sorted(measure.columns)} {sorted(measure.arms)}")
        return marks


def question_of(graph: Graph, decision: Node) -> Question:
    """Return the question that a gate or a hypothesis asks in one version of a plan."""
    measures: set[Measure] = set()
    for name in graph.plan.estimates.keys() & graph.names_in_rules(decision):
        measures.update(_measure_of(graph, leaf) for leaf in graph.plan.estimates[name].leaves())
    wording = decision.name if decision.section == GATES else graph.plan.hypotheses[decision.name].claim
    sources = {leaf.source for leaf in graph.leaves(decision)}
    treatments = set()
    for name in set(names_of(PHASES, graph.reads(decision))) - sources:
        phase = graph.plan.phases[name]
        if phase.runs_code:
            treatments.add(_program_of(phase, set(phase.matrix)))
    return Question(frozenset(measures), wording, frozenset(treatments))


def _measure_of(graph: Graph, leaf: Estimate) -> Measure:
    declared = graph.plan.phases[leaf.source].columns
    columns = frozenset((name in declared and declared[name].field) or name for name in leaf.columns)
    arms = frozenset(label_text(label) for sides in leaf.compare.values() for label in sides)
    where = tuple((key, frozenset(map(label_text, labels))) for key, labels in leaf.where.items())
    repeats = {"seed", *leaf.compare, *(leaf.cluster or ())}
    programs = frozenset(_programs_behind(graph, leaf.source, repeats))
    return Measure(columns, arms, where, programs, is_query=graph.plan.phases[leaf.source].kind == "sql")


def _programs_behind(graph: Graph, name: str, repeats: set[str]) -> list[Program]:
    """Return the program of a phase or, for a query, those of the phases that it reads. A file has none."""
    phase = graph.plan.phases[name]
    if phase.runs_code:
        return [_program_of(phase, repeats)]
    programs = []
    for source in phase.reads:
        programs += _programs_behind(graph, source, repeats)
    return programs


def _program_of(phase: Phase, repeats: set[str]) -> Program:
    """`repeats` are the keys of the matrix whose values are units or arms, and so name no other subject."""
    words = set(_WORD.findall(phase.source))
    words.update(texts_in([value for key, value in phase.options.items() if key not in phase.incidental]))
    for key, labels in phase.matrix.items():
        if key not in repeats:
            words.update(labels)
    code = {path: pin for path, pin in phase.pins.items() if has_code_suffix(path)}
    scripts: set[str] = set()
    for path, pin in code.items():
        module = path.removeprefix("src/").removesuffix(".py").replace("/", ".")
        spellings = words & {path, f"./{path}", *([module] if "-m" in words else [])}
        if spellings:
            scripts.update((path, pin))
            words -= spellings
    words = {word for word in words if not _NUMBER.fullmatch(word) and not _PYTHON.search(word)}
    return Program(frozenset(scripts), frozenset(code.values()), frozenset(words - {"-m"}))


def marks_of(graph: Graph) -> set[str]:
    """Return some words of which two plans share at least one, if either is a try of the other."""
    marks: set[str] = set()
    for decision in graph.decisions:
        marks |= question_of(graph, decision).marks()
    return marks
