"""What a choice chose, and from what, in words."""

from prereg.analyses.choices import Candidate, Chosen
from prereg.registry.format.cells import cell_name
from prereg.report.summary.structs import AuditSummary, ChoiceSummary
from prereg.words import figure, listing, plural

CHOICE_COLUMNS = ("Choice", "Chose", "From")
_MOST_RIVALS = 5


def choice_rows(audit: AuditSummary) -> list[tuple[str, str, str]]:
    """Return a row for each cell that has made a choice."""
    rows = []
    for choice in audit.choices:
        name = cell_name(choice.phase, choice.cell)
        rows.append((name, choice.chosen.winner.name, _describe_field(choice)))
    return rows


def choice_lines(audit: AuditSummary) -> list[str]:
    """Return a sentence for each cell that has made a choice."""
    return [f"{name} chose {winner}: {field}." for name, winner, field in choice_rows(audit)]


def describe_choice(choice: ChoiceSummary) -> str:
    """Return a choice as one sentence, without the candidates that lost."""
    chosen, rule = choice.chosen, choice.rule
    place = f" for {choice.cell}" if choice.cell else ""
    text = f"By a rule in the plan, {chosen.winner.name} was chosen{place} from {listing(choice.sources)}"
    if rule.score:
        text += f", for the {rule.best} {rule.score} of {plural(chosen.compared, 'candidate')}"
    if others := dict.fromkeys(earlier.winner.name for earlier in _other_winners(choice)):
        text += f". Earlier it had been {listing(others)}"
    return f"{text}."


def _other_winners(choice: ChoiceSummary) -> list[Chosen]:
    """Return the earlier choices that came out otherwise."""
    return [earlier for earlier in choice.earlier if earlier.winner.values != choice.chosen.winner.values]


def _describe_field(choice: ChoiceSummary) -> str:
    """Say what the winner was chosen from, and what had been chosen before."""
    chosen, rule = choice.chosen, choice.rule
    sources = listing(choice.sources)
    parts = [f"computed from {sources}"]
    if rule.score:
        field = plural(chosen.compared, "candidate")
        parts = [f"the {rule.best} {rule.score}, {figure(chosen.winner.score, 4)}, of {field} in {sources}"]
    if chosen.tied:
        parts.append(f"tied with {plural(chosen.tied, 'other')}, and the smallest")
    if chosen.compared > 1:
        parts.append(f"then {_describe_rivals(chosen)}")
    if chosen.skipped:
        parts.append(f"skipped as incomplete: {listing(chosen.skipped, _MOST_RIVALS)}")
    for earlier in _other_winners(choice):
        parts.append(f"earlier, {earlier.winner.name} of {plural(earlier.compared, 'candidate')}")
    return "; ".join(parts)


def _describe_rivals(chosen: Chosen) -> str:
    rivals = [_describe_rival(candidate) for candidate in chosen.ranking[1 : _MOST_RIVALS + 1]]
    left_out = chosen.compared - 1 - len(rivals)
    return ", ".join(rivals) + (f" and {left_out:,} more" if left_out else "")


def _describe_rival(candidate: Candidate) -> str:
    return f"{'/'.join(candidate.values.values())} ({figure(candidate.score, 4)})"
