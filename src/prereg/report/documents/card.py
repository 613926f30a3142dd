"""A section for a model card, in Markdown."""

from collections.abc import Iterator, Sequence

from prereg.report.documents.markdown import deviations_table, paragraph, rule, table, text, texts
from prereg.report.summary.structs import AuditSummary
from prereg.report.wording import phrases

_MOST_GROUPS = 24


def model_card(audits: Sequence[AuditSummary], checkpoint: str, left_out: int) -> str:
    blocks = ["## Pre-registration", *(block for audit in audits for block in _blocks(audit))]
    others = f" The ledger holds {left_out:,} more, which this section leaves out." if left_out else ""
    blocks += [
        f"This covers {phrases.entries([text(audit.entry) for audit in audits])}.{others} To check it, run "
        "this in a clone of the study:",
        f'```sh\nprereg verify --recompute --checkpoint "{checkpoint}"\n```',
    ]
    return "\n\n".join(blocks) + "\n"


def _blocks(audit: AuditSummary) -> Iterator[str]:
    yield f"### Entry {text(audit.entry)}: {text(audit.title)}"
    yield (
        f"Registered {phrases.when(audit.time)} as `{audit.hash[:12]}`. Its standing is "
        f"**{audit.standing.replace('_', ' ')}**. {phrases.MEANINGS[audit.standing]}"
    )
    yield from map(paragraph, phrases.background(audit))
    yield from table(("", "As registered", "Rule", "Standing", "Now"), _verdict_rows(audit))
    thresholds = (texts(name, item.registered, item.current) for name, item in audit.thresholds.items())
    yield from table(("Threshold", "As registered", "Now"), thresholds)
    yield from table(("Current estimate", "Value", "Interval", "n"), _estimate_rows(audit))
    yield from deviations_table(audit.deviations) if audit.deviations else ["There were no deviations."]
    if audit.amendments:
        names = list(dict.fromkeys(item.entry or "" for item in audit.amendments))
        yield f"The plan was amended before results, in {text(phrases.entries(names))}."


def _verdict_rows(audit: AuditSummary) -> Iterator[list[str]]:
    for kind, decisions in (("Hypothesis", audit.hypotheses), ("Gate", audit.gates)):
        for name, decision in decisions.items():
            registered, current = phrases.verdicts(decision)
            rules = map(rule, (*decision.registered_steps, *decision.unreached))
            yield [
                text(f"{kind} {name}" + (f": {decision.claim}" if decision.claim else "")),
                f"**{text(registered)}**",
                "<br>".join(rules),
                *texts(decision.standing.replace("_", " "), "the same" if current == registered else current),
            ]


def _estimate_rows(audit: AuditSummary) -> Iterator[list[str]]:
    for name, values in audit.estimates.items():
        for value in values[:_MOST_GROUPS]:
            yield texts(
                phrases.value_name(name, value),
                phrases.number(value, audit.units.get(name)),
                phrases.interval(value),
                f"{value.n:,}",
            )
        if values[_MOST_GROUPS:]:
            yield texts(f"{name}: {len(values) - _MOST_GROUPS:,} more groups", "", "", "")
