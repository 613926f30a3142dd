"""What every export opens with: what a plan found, and how far to trust it, in plain sentences.

Guarantee: the terminal, the page and each document all print one `Opening`, whole. They differ in
layout and in the detail that follows, so none can say less than another. A new caution goes in `cautions`.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from prereg.report.summary.structs import AuditSummary, Decision, Outcome, Reading
from prereg.report.wording.cautions import cautions, estimate_cautions
from prereg.report.wording.conclusions import describe_readings, explain_rules
from prereg.report.wording.deviations import summarise_flags, tell_deviation
from prereg.report.wording.entries import background_lines, warning_lines
from prereg.report.wording.estimates import describe_anchoring, describe_briefly
from prereg.report.wording.outcomes import (
    count_outcome,
    describe_outcome,
    describe_turn,
    has_turned,
    is_split,
    turn_of,
)
from prereg.report.wording.sentences import (
    Sentence,
    change_anchor,
    decision_anchor,
    full_stop,
    quoted,
    series,
)
from prereg.report.wording.standings import explain_standing, standing_of, standing_of_plan
from prereg.report.wording.tones import Tone, tone_of
from prereg.report.wording.verdicts import has_changed, remarks_on_groups
from prereg.words import join_present, plural

NOTES_HEADING = "About the whole plan"
_MOST_IN_HEADLINE = 4
_PREDICATES = {
    "passed": "passed",
    "failed": "failed",
    "pending": "has no result yet",
    "untested": "is untested",
    "undecidable": "could not be decided",
    "removed": "has been removed from the plan",
}


class Finding(NamedTuple):
    """All that an opening says of one gate or hypothesis."""

    name: str
    title: str
    """Its kind and name, and what it claims or guards."""
    verdict: Sentence
    grounds: list[Sentence]
    """The numbers, the rule, and what was written beforehand about this verdict."""
    cautions: list[Sentence]
    """Its standing, unless the headline has just given that, and all else that bears on trusting it."""
    now: list[Sentence]
    """The verdict under the latest plan and data, with its grounds, if any of that differs."""

    def sentences(self) -> list[Sentence]:
        return [self.verdict, *self.grounds, *self.cautions, *self.now]


class Opening(NamedTuple):
    """The opening of one plan."""

    headline: list[Sentence]
    findings: list[Finding]
    notes: list[Sentence]
    """What concerns the plan as a whole."""

    def paragraphs(self) -> list[str]:
        """Return the whole opening as plain text, for a format that has no lists."""
        paragraphs = [_join(self.headline)]
        for finding in self.findings:
            paragraphs.append(f"{full_stop(finding.title)} {_join(finding.sentences())}")
        return [*paragraphs, _join(self.notes)] if self.notes else paragraphs


def _join(sentences: list[Sentence]) -> str:
    return " ".join(full_stop(sentence.text) for sentence in sentences)


def build_opening(audit: AuditSummary) -> Opening:
    """Return the opening of a plan."""
    findings = [_finding(audit, name, decision) for name, decision in audit.decisions]
    return Opening(_headline(audit), findings, _notes(audit))


def _headline(audit: AuditSummary) -> list[Sentence]:
    """Say how each claim came out, how far to trust that, and what the changes have made of it."""
    standing = standing_of_plan(audit)
    noun = "verdict" if audit.decisions else "estimate"
    registered, current = [], []
    for name, decision in audit.decisions:
        subject = f"the check {name}" if name in audit.gates else name
        turn = turn_of(decision)
        # A verdict that was added later does not lower its plan's standing, and must not borrow it.
        stands_apart = decision.standing in ("exploratory", "deviated") and decision.standing != standing
        aside = f" ({decision.standing})" if stands_apart else ""
        registered.append(f"{subject} {_predicate(turn.before, count_outcome)}{aside}")
        if has_turned(turn):
            current.append(f"{subject} {_predicate(turn.after, count_outcome)}{aside}")
    if registered:
        sentences = [Sentence(f"By the registered plan, {_clauses(registered, noun)}.")]
    else:
        planned = [item for item in audit.registered_readings if item.estimate not in audit.late_estimates]
        found = f" As registered, {_clauses(_estimate_clauses(planned), noun)}." if planned else ""
        current = _estimate_clauses(audit.changed_readings)
        sentences = [Sentence(f"The plan has no gate and no hypothesis.{found}")]
    trust = join_present(explain_standing(standing), summarise_flags(audit.deviations), separator=" ")
    sentences.append(Sentence(trust, _detail_of(standing), tone_of(standing)))
    if current:
        sentences.append(Sentence(f"With the changes since, {_clauses(current, noun)}.", "changes"))
    if audit.most_tries > 1:
        text = f"The same question has been put in {audit.most_tries:,} plans."
        sentences.append(Sentence(text, "tries", "held"))
    if any(reproduction.outcome == "differs" for reproduction in audit.reproductions):
        sentences.append(Sentence("When the work was run again, the results did not hold.", "notes", "bad"))
    return sentences


def _estimate_clauses(readings: list[Reading]) -> list[str]:
    return [f"{item.estimate} is {describe_briefly(item.values, item.unit)}" for item in readings]


def _clauses(clauses: list[str], noun: str) -> str:
    shown = clauses[:_MOST_IN_HEADLINE]
    if len(clauses) > len(shown):
        shown.append(plural(len(clauses) - len(shown), f"more {noun}") + " can be found below")
    return shown[0] if len(shown) == 1 else f"{', '.join(shown[:-1])}, and {shown[-1]}"


def _predicate(outcome: Outcome, describe_groups: Callable[[Outcome], str]) -> str:
    """Return what follows a claim's name: `failed`, `came out “supported”`, or each group's part."""
    if is_split(outcome):
        verb = "" if outcome.verdict in ("passed", "failed") else "is "
        return verb + describe_groups(outcome)
    predicate = _PREDICATES.get(outcome.verdict, f"came out “{outcome.verdict}”")
    return f"{predicate} in all {len(outcome.groups):,} groups" if len(outcome.groups) > 1 else predicate


def _detail_of(standing: str) -> str:
    return "changes" if standing in ("revised", "deviated", "exploratory") else "timeline"


def _finding(audit: AuditSummary, name: str, decision: Decision) -> Finding:
    turn = turn_of(decision)
    anchor = decision_anchor(name)
    is_changed = has_changed(decision)
    remarks = remarks_on_groups(decision, current=False)
    verdict = _predicate(turn.before, partial(describe_outcome, remarks=remarks))
    verdict += _cause(audit, decision.registered, decision.registered_behind)
    verdict += _alternatives(decision, turn.before)
    grounds = describe_readings(decision.registered_readings)
    grounds.append(explain_rules(decision.registered_steps, "The plan"))
    grounds += [f"Written beforehand, for {key}: {text}" for key, text in decision.conclusions.items()]
    return Finding(
        name=name,
        title=_title(audit, name, decision),
        verdict=Sentence(
            f"{'As registered, it' if is_changed else 'It'} {verdict}.", anchor, _tone_of_outcome(turn.before)
        ),
        grounds=[Sentence(text) for text in grounds if text],
        cautions=[*_own_standing(audit, decision), *cautions(audit, name, decision)],
        now=[Sentence(text) for text in _now(audit, decision)] if is_changed else _going_on(decision),
    )


def _own_standing(audit: AuditSummary, decision: Decision) -> list[Sentence]:
    """Explain a verdict's standing, unless it is the plan's only verdict and has the plan's standing."""
    standing = standing_of(decision)
    if len(audit.decisions) == 1 and standing == standing_of_plan(audit):
        return []
    return [Sentence(explain_standing(standing), _detail_of(standing), tone_of(standing))]


def _title(audit: AuditSummary, name: str, decision: Decision) -> str:
    if name in audit.hypotheses:
        return f"Hypothesis {name}: {quoted(decision.claim)}" if decision.claim else f"Hypothesis {name}"
    purpose = f"a check that comes before {series(decision.guards)}" if decision.guards else "a check"
    return f"Gate {name}: {purpose}"


def _cause(audit: AuditSummary, verdict: str, behind: list[str]) -> str:
    """Return why a claim is untested or has no result, to follow its verdict."""
    gates = [f"the check {name}" for name in behind if name in audit.gates]
    if verdict == "pending":
        return f", and waits for {series(gates)}" if gates else ""
    if verdict == "undecidable":
        return ", because a number that its rule needs is unknown"
    if verdict != "untested":
        return ""
    cause = f"{series(gates)} did not pass" if gates else f"of {series(behind)}"
    return f", because {cause}. That is not a null result" if behind else ". That is not a null result"


def _alternatives(decision: Decision, outcome: Outcome) -> str:
    """Return the outcomes that it might have had instead, which show what the plan's own word means."""
    possible = [step.outcome for step in decision.registered_steps + decision.unreached]
    others = [f"“{name}”" for name in possible if name != outcome.verdict]
    if is_split(outcome) or outcome.verdict not in possible or not others:
        return ""
    return f", and not {' or '.join(others)}"


def _tone_of_outcome(outcome: Outcome) -> Tone:
    """A verdict that some groups lack is a caution, whatever the others found."""
    if outcome.verdict == "mixed" and any(tone_of(verdict) != "plain" for verdict in outcome.groups.values()):
        return "held"
    return tone_of(outcome.verdict)


def _now(audit: AuditSummary, decision: Decision) -> list[str]:
    """Give the current verdict, with only those of its grounds that are new."""
    turn = turn_of(decision)
    remarks = remarks_on_groups(decision, current=True)
    verdict = _predicate(turn.after, partial(describe_outcome, remarks=remarks))
    verdict += _cause(audit, decision.current, decision.current_behind)
    lines = [f"With the latest plan and data, it {'' if has_turned(turn) else 'also '}{verdict}."]
    if has_turned(turn) and turn.before.groups and (is_split(turn.before) or is_split(turn.after)):
        lines.append(f"That is {describe_turn(turn)}.")
    said = describe_readings(decision.registered_readings)
    lines += [line for line in describe_readings(decision.current_readings) if line not in said]
    rules = explain_rules(decision.current_steps, "That plan")
    if rules and rules != explain_rules(decision.registered_steps, "That plan"):
        lines.append(rules)
    return lines + [sentence.text for sentence in _going_on(decision)]


def _going_on(decision: Decision) -> list[Sentence]:
    """Say what became of the work behind a gate that did not pass, unless it simply stopped."""
    if decision.current != "passed" and decision.overridden is True:
        return [Sentence("The gate was overridden, so the work behind it could go on.")]
    if decision.current not in ("failed", "undecidable"):
        return []
    if decision.if_failed == "exploratory":
        return [Sentence("As planned, the work behind it goes on, and counts only as exploratory.")]
    if decision.if_failed == "drop" and is_split(turn_of(decision).after):
        return [Sentence("As planned, claims that pool the groups go on without those that failed.")]
    return []


def _notes(audit: AuditSummary) -> list[Sentence]:
    """Return what belongs to no one verdict. That includes the estimates that are claims by themselves."""
    changed = audit.changed_readings
    replaced = [item for item in audit.registered_readings if item.estimate in audit.registered_estimates]
    lines = describe_readings(replaced, "As registered, the")
    lines += describe_readings(changed, "With the latest plan and data, the")
    lines += describe_readings([item for item in audit.readings if item not in changed])
    notes = [Sentence(line, "estimates") for line in lines]
    told = {name for name, _ in audit.decisions}
    for position, deviation in enumerate(audit.deviations):
        is_told = deviation.effects or told.intersection(deviation.revises)
        if not deviation.is_harmless and not is_told:
            tone: Tone = "bad" if deviation.flagged else "plain"
            notes.append(Sentence(tell_deviation(deviation), change_anchor(position), tone))
    notes += estimate_cautions(audit)
    for anchoring in audit.anchors:
        if anchoring.verdict in ("beyond", "backwards", "undecidable"):
            notes.append(Sentence(f"{describe_anchoring(anchoring)}.", "estimates", "held"))
    notes += [Sentence(line) for line in background_lines(audit)]
    return notes + [Sentence(f"Warning: {line}", tone="held") for line in warning_lines(audit)]
