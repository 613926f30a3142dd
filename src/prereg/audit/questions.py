"""When two gates or hypotheses ask the same question, and when they measure it with the same code.

Thresholds, seeds, statistics and the names of files, phases and estimates play no part in a question.
An estimate that no rule reads asks one too.
"""

import re
from collections.abc import Collection
from itertools import combinations, product
from typing import NamedTuple

from msgspec.structs import replace

from prereg.analyses.estimate import Estimate
from prereg.artifacts.columns import label_text
from prereg.registry.format.cells import Labels
from prereg.registry.format.graph import ESTIMATES, GATES, HYPOTHESES, PHASES, Graph, Node, names_of
from prereg.registry.format.paths import has_code_suffix
from prereg.registry.format.phase import Phase
from prereg.registry.format.placeholders import PLACEHOLDER, texts_in

_WORD = re.compile(r"[^\s=,'\"]+")
_PYTHON = re.compile(r"python[\d.]*$")
_NAME = re.compile(r"\w+")
_QUOTED = re.compile(r"'([^']*)'")
_SCORE_TYPES = ("number", "boolean")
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
    forms: frozenset[frozenset[Measure]]
    """What it measures: as the plan has it, and as the contrasts that this comes to, if that differs."""
    wording: str
    """A gate's name, or a hypothesis's claim. An estimate has none."""
    treatments: frozenset[Program]
    """The programs further up, such as training, which make what is measured."""
    has_verdict: bool

    @property
    def measures(self) -> frozenset[Measure]:
        return frozenset().union(*self.forms)

    def is_same_as(self, other: "Question") -> bool:
        """Return whether one of the two measures nothing that the other does not."""
        is_worded_alike = bool(self.wording) and self.wording == other.wording
        for first, second in ((self, other), (other, self)):
            for form in first.forms:
                if form and all(second._has(measure, is_worded_alike=is_worded_alike) for measure in form):
                    return True
        return False

    def is_tried_by(self, other: "Question") -> bool:
        """Return whether the other is a try of this. A pilot that only estimates is none of a verdict."""
        return (other.has_verdict or not self.has_verdict) and self.is_same_as(other)

    def _has(self, measure: Measure, *, is_worded_alike: bool) -> bool:
        return any(measure.is_same_as(own, is_worded_alike=is_worded_alike) for own in self.measures)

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

    def has_a_copy_in(self, other: "Question") -> bool:
        """Return whether the other has the content of a script that this measures with, if it has any."""
        scripts = {script for program in self._programs() for script in program.scripts}
        return not scripts or any(scripts & program.imports for program in other._programs())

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


def question_of(graph: Graph, node: Node) -> Question:
    """Return the question that a gate, a hypothesis or an estimate asks in one version of a plan."""
    has_verdict = node.section != ESTIMATES
    names = graph.names_in_rules(node) if has_verdict else [node.name]
    leaves = []
    for name in sorted(graph.plan.estimates.keys() & names):
        leaves += graph.plan.estimates[name].leaves()
    as_written = as_contrasts = frozenset(_measure_of(graph, leaf) for leaf in leaves)
    if len(leaves) > 1 or any(measure.is_query for measure in as_written):
        as_contrasts = frozenset(_measure_behind_queries(graph, leaf) for leaf in _as_contrasts(leaves))
    sources = {leaf.source for leaf in graph.leaves(node)}
    treatments = set()
    for name in set(names_of(PHASES, graph.reads(node))) - sources:
        phase = graph.plan.phases[name]
        if phase.runs_code:
            treatments.add(program_of(phase, set(phase.matrix)))
    forms = frozenset([as_written, as_contrasts])
    return Question(forms, _wording_of(graph, node), frozenset(treatments), has_verdict)


def _wording_of(graph: Graph, node: Node) -> str:
    if node.section == HYPOTHESES:
        return graph.plan.hypotheses[node.name].claim
    return node.name if node.section == GATES else ""


def _as_contrasts(leaves: list[Estimate]) -> list[Estimate]:
    """Return these leaves, with each two that take the same columns of two arms joined as one contrast."""
    contrasts = []
    joined = []
    for first, second in combinations(leaves, 2):
        is_alike = (first.source, first.columns) == (second.source, second.columns)
        if not is_alike or first.compare or second.compare or first.where.keys() != second.where.keys():
            continue
        keys = [key for key in first.where if first.where[key] != second.where[key]]
        sides = [*first.where[keys[0]], *second.where[keys[0]]] if len(keys) == 1 else []
        if len(sides) == 2:
            where = {key: labels for key, labels in first.where.items() if key not in keys}
            contrasts.append(replace(first, where=where, compare={keys[0]: sides}))
            joined += [first, second]
    return contrasts + [leaf for leaf in leaves if leaf not in joined]


def _columns_behind(graph: Graph, name: str, columns: Collection[str]) -> set[str]:
    """Return columns by the names that their program gave them. A query's own stand for those it names."""
    phase = graph.plan.phases[name]
    if phase.kind != "sql":
        return _fields_of(phase, columns)
    found = set()
    for source in phase.reads:
        types = graph.plan.phases[source].types()
        scores = {column for column in _NAME.findall(phase.source) if types.get(column) in _SCORE_TYPES}
        found |= _columns_behind(graph, source, types.keys() & columns or scores)
    return found or set(columns)


def _fields_of(phase: Phase, columns: Collection[str]) -> set[str]:
    return {(name in phase.columns and phase.columns[name].field) or name for name in columns}


def _measure_behind_queries(graph: Graph, leaf: Estimate) -> Measure:
    """Return what a leaf measures in the tables that its query reads. Two labels in the query are arms."""
    measure = _measure_of(graph, leaf)
    if not measure.is_query:
        return measure
    labels = frozenset(_QUOTED.findall(graph.plan.phases[leaf.source].source))
    arms = labels if len(labels) == 2 and not measure.arms else measure.arms
    return measure._replace(columns=frozenset(_columns_behind(graph, leaf.source, leaf.columns)), arms=arms)


def _measure_of(graph: Graph, leaf: Estimate) -> Measure:
    phase = graph.plan.phases[leaf.source]
    columns = frozenset(_fields_of(phase, leaf.columns))
    arms = frozenset(label_text(label) for sides in leaf.compare.values() for label in sides)
    where = tuple((key, frozenset(map(label_text, labels))) for key, labels in leaf.where.items())
    repeats = {"seed", *leaf.compare, *(leaf.cluster or ())}
    programs = frozenset(_programs_behind(graph, leaf.source, repeats))
    return Measure(columns, arms, where, programs, is_query=phase.kind == "sql")


def _programs_behind(graph: Graph, name: str, repeats: set[str]) -> list[Program]:
    """Return the program of a phase or, for a query, those of the phases that it reads. A file has none."""
    phase = graph.plan.phases[name]
    if phase.runs_code:
        return [program_of(phase, repeats)]
    programs = []
    for source in phase.reads:
        programs += _programs_behind(graph, source, repeats)
    return programs


def program_of(phase: Phase, repeats: set[str]) -> Program:
    """`repeats` are the keys of the matrix whose values are units or arms, and so name no other subject."""
    words = set(_WORD.findall(PLACEHOLDER.sub("{}", phase.source)))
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


def words_of(command: str) -> tuple[frozenset[str], frozenset[str]]:
    """Return the words of a command, less its Python, and apart from them its numbers."""
    words = {word for word in _WORD.findall(command) if not _PYTHON.search(word)}
    numbers = frozenset(filter(_NUMBER.fullmatch, words))
    return frozenset(words - numbers), numbers


def marks_of(graph: Graph) -> set[str]:
    """Return some words of which two plans share at least one, if either is a try of the other."""
    marks: set[str] = set()
    for node in (*graph.decisions, *graph.unread_estimates):
        marks |= question_of(graph, node).marks()
    return marks
