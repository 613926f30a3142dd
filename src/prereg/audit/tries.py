"""Plans that ask the same question are tries of it. Each verdict is shown with the others beside it.

A plan is a try once it has been attempted. So registering again hides no failure, whatever is renamed.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from prereg.audit.lineage import Lineage
from prereg.audit.lineage_verdicts import LineageVerdicts
from prereg.audit.questions import Question, question_of
from prereg.audit.replay import Replay
from prereg.registry.format.graph import GATES, Node
from prereg.registry.format.records import CitedTry


class Try(NamedTuple):
    """The gate or hypothesis by which one lineage asked a question."""

    verdicts: LineageVerdicts
    decision: Node
    """It can also be an estimate that no rule reads. Only another estimate has such a one as a try."""


class _Asked(NamedTuple):
    """One way in which some version of a lineage put a question."""

    question: Question
    title: str
    decision: Node
    """The gate or hypothesis, under the name that it had then."""


class Tries:
    """The tries of every question in a ledger.

    A set of lineages is held as a number with a bit for each, because a thousand plans may ask one question.
    """

    def __init__(self, replay: Replay, verdicts_of: Callable[[str], LineageVerdicts] | None = None) -> None:
        """`verdicts_of` gives the verdicts of the lineage with some id, if the caller keeps those."""
        self._replay = replay
        self._lineages = list(replay.lineages.values())
        self._positions = {lineage.id: position for position, lineage in enumerate(self._lineages)}
        self._verdicts_of = verdicts_of
        self._verdicts: dict[str, LineageVerdicts] = {}
        self._askers_of: dict[Question, int] = {}
        self._questions_of: dict[tuple[str, Node], list[_Asked]] = {}
        self._others_of: dict[tuple[str, Node], int] = {}
        self._checked: dict[tuple[Question, Node], int] = defaultdict(int)
        self._failed: dict[tuple[Question, Node], int] = defaultdict(int)
        self._matches: dict[tuple[Question, Node], dict[int, Try]] = defaultdict(dict)

    def verdicts(self, lineage: Lineage) -> LineageVerdicts:
        if self._verdicts_of:
            return self._verdicts_of(lineage.id)
        if lineage.id not in self._verdicts:
            self._verdicts[lineage.id] = LineageVerdicts(self._replay, lineage)
        return self._verdicts[lineage.id]

    def number(self, own: Try) -> tuple[int, int]:
        """Return which try this is, counting from 1 in the order of registration, and how many there are."""
        others = self._others(own)
        earlier = others & (self._bit(own.verdicts.lineage) - 1) if others else 0
        cited = len(cited_tries(own))
        return cited + earlier.bit_count() + 1, cited + others.bit_count() + 1

    def has_others(self, own: Try) -> bool:
        """Return whether this ledger has another try of the same question."""
        return bool(self._others(own))

    def question(self, one: Try) -> Question:
        """Return the question of a gate or a hypothesis, as its plan last put it."""
        return self._own_questions(one)[-1].question

    def others(self, own: Try) -> Iterator[Try]:
        """Yield this ledger's other tries of the same question, the latest first."""
        return (other for _, other in self._among(self._others(own), own))

    def earlier(self, own: Try) -> Iterator[Try]:
        """Yield the tries that were registered before this one, the latest first."""
        earlier = self._others(own) & (self._bit(own.verdicts.lineage) - 1)
        return (other for _, other in self._among(earlier, own))

    def failures(self, own: Try, moment: str) -> Iterator[Try]:
        """Yield the other tries that began before some record and did not pass, the latest first."""
        candidates = self._others(own)
        if not candidates:
            return
        candidates &= self._begun_before(moment)
        question = self.question(own)
        key = (question, own.decision)
        for bit, other in self._among(candidates & ~self._checked[key], own):
            self._checked[key] |= bit
            if not has_passed(other, question):
                self._failed[key] |= bit
        for _, other in self._among(candidates & self._failed[key], own):
            yield other

    def _among(self, lineages: int, own: Try) -> Iterator[tuple[int, Try]]:
        """Yield the bit and the try of each of these lineages, the latest first."""
        if not lineages:
            return
        matches = self._matches[self.question(own), own.decision]
        while lineages:
            position = lineages.bit_length() - 1
            lineages ^= 1 << position
            if position not in matches:
                matches[position] = self._closest(self._lineages[position], own)
            yield 1 << position, matches[position]

    def _begun_before(self, moment: str) -> int:
        """Return the lineages that may have been run before a record. With branches, any may have."""
        order = self._replay.order
        positions, lineages = self._beginnings
        return lineages[-1] if order.has_branched else lineages[bisect(positions, order.position(moment))]

    @cached_property
    def _beginnings(self) -> tuple[list[int], list[int]]:
        """Return the places of the lineages' first runs, and the lineages that had begun before each."""
        beginnings = []
        for lineage in self._lineages:
            runs = [*lineage.runs[:1], *(lineage.smoke.runs[:1] if lineage.smoke else ())]
            for record, _ in runs:
                beginnings.append((self._replay.order.position(record.hash), self._bit(lineage)))
        positions, begun = [], [0]
        for position, bit in sorted(beginnings):
            positions.append(position)
            begun.append(begun[-1] | bit)
        return positions, begun

    def _bit(self, lineage: Lineage) -> int:
        return 1 << self._positions[lineage.id]

    def _others(self, own: Try) -> int:
        """Return the other lineages that are tries of the same question."""
        lineage = own.verdicts.lineage
        if len(self._lineages) < 2 or lineage.id not in self._positions:
            return 0
        key = (lineage.id, own.decision)
        if key not in self._others_of:
            found = 0
            for asked in self._own_questions(own):
                found |= self._askers(asked.question)
                found |= self._by_title.get((asked.title, asked.question.wording), 0)
            self._others_of[key] = found & ~self._bit(lineage)
        return self._others_of[key]

    def _own_questions(self, own: Try) -> list[_Asked]:
        """Return each way in which a gate or a hypothesis has put its question, oldest first."""
        identity = own.verdicts.lineage.id
        if (identity, own.decision) not in self._questions_of:
            names = own.verdicts.history.renames.all_names(*own.decision)
            found = self._questions_of[identity, own.decision] = []
            for asked in self._asked[self._positions[identity]]:
                if asked.decision.section == own.decision.section and asked.decision.name in names:
                    found.append(asked)
        return self._questions_of[identity, own.decision]

    def _askers(self, question: Question) -> int:
        """Return the attempted lineages that ask a question, in whatever way."""
        if question not in self._askers_of:
            self._askers_of[question] = 0
            for mark in question.marks():
                for other in self._by_mark.get(mark, ()):
                    if question.is_tried_by(other):
                        self._askers_of[question] |= self._by_question[other]
        return self._askers_of[question]

    def _closest(self, lineage: Lineage, own: Try) -> Try:
        """Return the decision of a lineage that is most like another's, among those that ask its question."""
        questions = self._own_questions(own)

        def likeness(other: _Asked) -> tuple[bool, ...]:
            return (
                any(asked.question.is_tried_by(other.question) for asked in questions),
                other.decision.section == own.decision.section,
                any(asked.question.wording == other.question.wording for asked in questions),
                other.decision.name == own.decision.name,
            )

        closest = max(self._asked[self._positions[lineage.id]], key=likeness).decision
        verdicts = self.verdicts(lineage)
        return Try(verdicts, verdicts.history.renames.node(*closest))

    @cached_property
    def _asked(self) -> list[list[_Asked]]:
        return [list(dict.fromkeys(questions_in(lineage))) for lineage in self._lineages]

    def _attempted(self) -> Iterator[tuple[int, _Asked]]:
        for lineage, questions in zip(self._lineages, self._asked, strict=True):
            if lineage.was_attempted:
                for asked in questions:
                    yield self._bit(lineage), asked

    @cached_property
    def _by_question(self) -> dict[Question, int]:
        askers: dict[Question, int] = defaultdict(int)
        for bit, asked in self._attempted():
            askers[asked.question] |= bit
        return askers

    @cached_property
    def _by_title(self) -> dict[tuple[str, str], int]:
        """The same words under the same title are the same question, even about arms with other names."""
        askers: dict[tuple[str, str], int] = defaultdict(int)
        for bit, asked in self._attempted():
            if asked.question.wording:
                askers[asked.title, asked.question.wording] |= bit
        return askers

    @cached_property
    def _by_mark(self) -> dict[str, list[Question]]:
        questions = defaultdict(list)
        for question in self._by_question:
            for mark in question.marks():
                questions[mark].append(question)
        return questions


def cited_tries(own: Try) -> list[CitedTry]:
    """Return the tries of a question that other studies had made, each as it was last cited."""
    latest = {}
    for _, citation in own.verdicts.lineage.citations:
        if own.verdicts.history.renames.node(citation.section, citation.name) == own.decision:
            latest[citation.lineage] = citation
    return list(latest.values())


def has_passed(other: Try, question: Question) -> bool:
    """Return whether a try passed as registered, in all the groups that a question asks about.

    A hypothesis passes if it comes out as the first of its outcomes.
    """
    evaluator = other.verdicts.registered(other.decision)
    if other.decision not in evaluator.graph:
        return True  # It was withdrawn before anything was known.
    verdict = evaluator.verdict(other.decision)
    is_gate = other.decision.section == GATES
    passing = "passed" if is_gate else evaluator.plan.hypotheses[other.decision.name].outcomes[0][0]
    outcomes = set()
    for group, outcome in verdict.groups.items():
        labels = dict(zip(evaluator.graph.by(other.decision), group, strict=False))
        if any(measure.admits(labels) for measure in question.measures):
            outcomes.add(outcome)
    return (outcomes or {verdict.verdict}) == {passing}


def questions_in(lineage: Lineage) -> Iterator[_Asked]:
    """Yield each question of each version. What is adopted asks nothing anew."""
    for version in lineage.versions:
        adopted = {Node(item.section, item.name) for item in version.plan.adoptions}
        for decision in (*version.graph.decisions, *version.graph.unread_estimates):
            if decision not in adopted:
                yield _Asked(question_of(version.graph, decision), version.plan.title, decision)
