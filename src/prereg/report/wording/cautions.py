"""All that a sceptic would want to know beside one verdict, a sentence for each thing."""

from prereg.audit.wording import describe_revision
from prereg.report.summary.structs import AuditSummary, Decision, DeviationSummary, Doubt, Effect, OddCells
from prereg.report.wording.choices import describe_choice
from prereg.report.wording.deviations import describe_waivers, tell_deviation
from prereg.report.wording.estimates import group_name, tell_dropped
from prereg.report.wording.outcomes import count_outcome, describe_turn, has_turned
from prereg.report.wording.reads import revision_lines
from prereg.report.wording.sentences import (
    Sentence,
    change_anchor,
    decision_anchor,
    full_stop,
    person,
    series,
)
from prereg.report.wording.standings import MEANINGS, NO_RESULTS, standing_of
from prereg.report.wording.tries import tell_tries
from prereg.words import listing, plural

_MOST_OF_A_KIND = 5
_DOUBTS = {
    "copied": "The scores behind {subject} match those in {names}, which a command read.",
    "unscored": "Entry {names} had run the code of {subject} with no table, so no scores could be compared.",
    "cross_check": "The command of {subject} is given the cross-check {names}. What it does is not seen.",
    "tie": "{subject} shows no difference at all between {names}. The code may have ignored these labels.",
}


def cautions(audit: AuditSummary, name: str, decision: Decision) -> list[Sentence]:
    """Return the cautions about one gate or hypothesis, the gravest first."""
    return [
        *_flags(audit, name),
        *_origin_of_data(decision),
        *brief_cautions(audit, name, decision),
        *_differences(audit, name),
        *_attempts(decision),
        *_looks(audit, decision),
        *_groups(name, decision),
        *_choices(audit, decision),
        *_stages(audit, decision),
        *_reproductions(audit, name),
        *_rewording(name, decision),
    ]


def brief_cautions(audit: AuditSummary, name: str, decision: Decision) -> list[Sentence]:
    """Return the cautions that even the briefest view gives: oddities, tries, revisions and waivers."""
    sentences = [Sentence(_tell_odd_cells(odd), "phases", "held") for odd in decision.odd_cells]
    has_twins = any(odd.kind == "same" for odd in decision.odd_cells)
    doubts = [doubt for doubt in decision.doubts if not (doubt.kind == "tie" and has_twins)]
    sentences += _at_most(
        [Sentence(_tell_doubt(doubt), "phases", "held") for doubt in doubts], "doubt", "phases"
    )
    if decision.tries > 1:
        sentences.append(tell_tries(decision, "this question"))
    revisions = []
    for position, deviation in enumerate(audit.deviations):
        if name in deviation.revises and not _effect_on(deviation, name):
            text = f"What was revised: {tell_deviation(deviation, lower=True)}"
            revisions.append(Sentence(text, change_anchor(position), "held"))
    sentences += _at_most(revisions, "revision", "changes")
    if decision.awaiting:
        text = f"Unless {listing(decision.awaiting)} can give the same rows again, it will be flagged."
        sentences.append(Sentence(f"It is awaiting reproduction. {text}", "changes", "held"))
    if decision.diffs:
        commands = listing(f"prereg diff {before} {after}" for before, after in decision.diffs)
        sentences.append(Sentence(f"To see what differs, line by line: {commands}", "changes"))
    if decision.waivers:
        subject = "Apart from what is flagged, a change" if decision.standing == "deviated" else "A change"
        text = f"{subject} or a rerun was excused, because {describe_waivers(decision.waivers)}."
        sentences.append(Sentence(text, "changes"))
    return sentences


def estimate_cautions(audit: AuditSummary) -> list[Sentence]:
    """Return the cautions about the estimates that no rule reads."""
    sentences = []
    if late := [item.estimate for item in audit.readings if item.estimate in audit.late_estimates]:
        sentences.append(
            Sentence(f"Added or changed after work had begun: {series(late)}.", "changes", "held")
        )
    tries = [tell_tries(tried, f"the estimate {name}") for name, tried in audit.estimate_tries.items()]
    sentences += _at_most(tries, "repeated estimate", "tries")
    if not audit.decisions:
        sentences += [Sentence(full_stop(line), "phases", "held") for line in revision_lines(audit)]
    return sentences


def _tell_odd_cells(odd: OddCells) -> str:
    first, *others = odd.cells
    subject = f"In {odd.phase}, {series(first)}" if any(first) else f"The phase {odd.phase}"
    if odd.kind == "empty":
        return f"{subject} gave no rows."
    if odd.kind == "same_as":
        return f"{subject} gave the very same rows as the phase {odd.other}."
    if odd.kind == "chosen_by":
        return f"{subject} gave the very scores that {odd.other} gave for a choice, which flatter its winner."
    more = f", as did {plural(len(others), 'more set')} of cells" if others else ""
    return f"{subject} gave the very same output{more}. Their labels may not have reached the code."


def _tell_doubt(doubt: Doubt) -> str:
    return _DOUBTS[doubt.kind].format(subject=doubt.subject, names=series(doubt.names))


def _effect_on(deviation: DeviationSummary, name: str) -> Effect | None:
    return next((effect for effect in deviation.effects if effect.name == name), None)


def _flags(audit: AuditSummary, name: str) -> list[Sentence]:
    """Tell each flagged deviation that reaches a verdict. Of many, those that turned it come first."""
    sentences = []
    decisive = set()
    for position, deviation in enumerate(audit.deviations):
        if effect := _effect_on(deviation, name):
            text = f"{tell_deviation(deviation)} {_tell_effect(effect)}".rstrip()
            sentence = Sentence(text, change_anchor(position), "bad")
            sentences.append(sentence)
            if effect.turn and has_turned(effect.turn):
                decisive.add(sentence)
    if len(sentences) > _MOST_OF_A_KIND:
        sentences.sort(key=lambda sentence: sentence not in decisive)
    return _at_most(sentences, "flagged deviation", "changes")


def _tell_effect(effect: Effect) -> str:
    if effect.turn is None:
        return ""
    if effect.turn.after.verdict == "pending":
        return "No verdict has been reached under it."
    if has_turned(effect.turn):
        return f"That changed the verdict: {describe_turn(effect.turn)}."
    return f"By itself, that left the verdict as it was: {count_outcome(effect.turn.after)}."


def _at_most(sentences: list[Sentence], noun: str, detail: str) -> list[Sentence]:
    """Return the first few sentences of a kind, and one that counts the others."""
    shown, rest = sentences[:_MOST_OF_A_KIND], sentences[_MOST_OF_A_KIND:]
    if not rest:
        return shown
    return [*shown, Sentence(f"It has {plural(len(rest), f'more {noun}')}.", detail, rest[0].tone)]


def _origin_of_data(decision: Decision) -> list[Sentence]:
    """Say that the data were not made under the plan, if a graver standing has taken the place of that."""
    has_numbers = decision.registered_readings or decision.current_readings
    if not has_numbers or decision.data in ("confirmatory", decision.standing):
        return []
    return [Sentence(MEANINGS[decision.data], "phases", "held")]


def _differences(audit: AuditSummary, name: str) -> list[Sentence]:
    sentences = []
    for revision in audit.revisions.get(name, ()):
        sentences.append(Sentence(f"What was revised: {describe_revision(revision)}.", "phases", "held"))
    return _at_most(sentences, "difference", "phases")


def _attempts(decision: Decision) -> list[Sentence]:
    if decision.attempts < 2:
        return []
    return [Sentence(f"Some of the work behind it took {decision.attempts:,} attempts.", "timeline")]


def _looks(audit: AuditSummary, decision: Decision) -> list[Sentence]:
    sentences = []
    for look in decision.held_out:
        taken = len(audit.held_out[look.name].looks)
        text = (
            f"It comes from look {look.look} at the held-out set {look.name}. "
            f"The whole study has taken {plural(taken, 'look')} at that, of {look.budget:,} allowed."
        )
        sentences.append(Sentence(text, "timeline", "bad" if look.look > look.budget else "plain"))
    return sentences


def _groups(name: str, decision: Decision) -> list[Sentence]:
    """Name the groups that were left out, and those that do not have the standing of the whole."""
    sentences = []
    for gate, text in tell_dropped("it", decision.dropped).items():
        sentences.append(Sentence(text, decision_anchor(gate), "held"))
    names_by_standing: dict[str, list[str]] = {}
    for group in decision.groups or []:
        if group.standing != decision.standing and standing_of(decision) != NO_RESULTS:
            names_by_standing.setdefault(group.standing, []).append(group_name(group.group))
    for standing, names in names_by_standing.items():
        text = f"For {series(names)} alone, the verdict counts as {standing.replace('_', ' ')}."
        sentences.append(Sentence(text, decision_anchor(name)))
    return sentences


def _choices(audit: AuditSummary, decision: Decision) -> list[Sentence]:
    behind = [choice for choice in audit.choices if choice.phase in decision.phases]
    return _at_most([Sentence(describe_choice(choice), "choices") for choice in behind], "choice", "choices")


def _stages(audit: AuditSummary, decision: Decision) -> list[Sentence]:
    if not (audit.stages and decision.is_staged and decision.current_readings):
        return []
    reached, count = audit.stages.reached, audit.stages.design.count
    place = f"stage {reached.number} of {count}"
    ending = f"stopped early after {place}, for {reached.reason}" if reached.reason else f"ran to {place}"
    return [Sentence(f"As planned, the study {ending}. Its intervals allow for the stages.", "notes")]


def _reproductions(audit: AuditSummary, name: str) -> list[Sentence]:
    held, others = [], []
    for reproduction in audit.reproductions:
        pair = reproduction.verdicts.get(name)
        if pair is None:
            continue
        start = f"{person(reproduction.author)} ran the work again on {reproduction.time[:10]}, and"
        if pair.holds:
            held.append(Sentence(f"{start} got the same verdict.", "notes", "good"))
        elif pair.original == pair.reproduced:
            others.append(Sentence(f"{start} got another verdict in some group.", "notes", "bad"))
        else:
            others.append(Sentence(f"{start} got “{pair.reproduced}” instead.", "notes", "bad"))
    return _at_most(others + held, "reproduction", "notes")


def _rewording(name: str, decision: Decision) -> list[Sentence]:
    if not decision.current_claim:
        return []
    return [Sentence(f"Reworded after results: {decision.current_claim}", decision_anchor(name), "held")]
