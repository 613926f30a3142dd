"""Tries that another study in the same repository has made.

A second study has a ledger of its own, so starting one would hide a failure. A run therefore cites the tries
that it finds next door, and the replay goes by those citations, as a clone of this study alone can.
"""

from collections.abc import Iterable, Iterator

from prereg.audit.claims import Claim
from prereg.audit.deviation import Cost, Deviation
from prereg.audit.lineage_verdicts import LineageVerdicts
from prereg.audit.questions import question_of
from prereg.audit.tries import Try, cited_tries, has_passed, questions_in
from prereg.registry.format.records import CitedTry


def tries_to_cite(own: LineageVerdicts, others: Iterable[tuple[str, LineageVerdicts]]) -> list[CitedTry]:
    """Return the tries of a lineage's undecided questions that it has not cited as they now stand.

    `others` are the attempted lineages of other studies, each with its study's folder.
    """
    undecided = [decision for decision in own.graph.decisions if not own.current.verdict(decision).steps]
    if not undecided:
        return []
    found = []
    for study, other in others:
        for decision in undecided:
            citation = _cite(Try(own, decision), study, other)
            if citation and citation not in cited_tries(Try(own, decision)):
                found.append(citation)
    return found


def _cite(own: Try, study: str, other: LineageVerdicts) -> CitedTry | None:
    """Return the other lineage's try of a question, if it has one. One that did not pass comes first."""
    question = question_of(own.verdicts.graph, own.decision)
    citations = []
    for asked in questions_in(other.lineage):
        if not question.is_same_as(asked.question):
            continue
        theirs = other.history.renames.node(*asked.decision)
        if theirs not in other.decisions():
            continue
        registered, current = other.verdicts(theirs)
        citation = CitedTry(
            section=own.decision.section,
            name=own.decision.name,
            study=study,
            entry=other.name,
            lineage=other.lineage.id,
            their_name=theirs.name,
            registered=registered.verdict,
            current=current.verdict,
            passed=has_passed(Try(other, theirs), question),
            # Two studies may each have a `score.py`, so the paths of scripts show nothing here.
            same_code=question.has_same_code_as(asked.question) and question.has_a_copy_in(asked.question),
        )
        citations.append(citation)
    return min(citations, key=lambda citation: (citation.passed, not citation.same_code), default=None)


def retries_of_other_studies(verdicts: LineageVerdicts) -> Iterator[Deviation]:
    """Yield a retry for each cited try that did not pass with the same code.

    It costs `revised`, and is never flagged, since `follows` can name only this ledger's entries.
    """
    if not verdicts.lineage.citations:
        return
    for decision in verdicts.decisions():
        for citation in cited_tries(Try(verdicts, decision)):
            if citation.passed or not citation.same_code:
                continue
            record = next(record for record, other in verdicts.lineage.citations if other is citation)
            deviation = Deviation(kind="retry", record=record, planned="ask each question once")
            deviation.done = (
                f"{decision.name} asked again with the same code, "
                f"where entry {citation.label} came out {citation.registered}"
            )
            deviation.charge(Claim(decision), Cost.REVISED)
            yield deviation
