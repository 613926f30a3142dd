"""A section for a model card, in Markdown."""

from collections.abc import Sequence

from prereg.report.documents.markdown import (
    bullets,
    deviation_blocks,
    document,
    entry_heading,
    escape,
    escape_all,
    opening_blocks,
    rule,
    table_blocks,
)
from prereg.report.summary.structs import AuditSummary
from prereg.report.wording.entries import describe_time, name_entries
from prereg.report.wording.estimates import describe_interval, describe_number, shown_values, value_name
from prereg.report.wording.reads import phase_read_sentences

_MOST_GROUPS = 24


def model_card(audits: Sequence[AuditSummary], checkpoint: str, left_out: int) -> str:
    """Return the section for these plans. `left_out` is how many other plans the ledger holds."""
    blocks = ["## Pre-registration"]
    for audit in audits:
        blocks += _plan_blocks(audit)
    coverage = f"This covers {name_entries([escape(audit.entry) for audit in audits])}."
    if left_out:
        coverage += f" The ledger holds {left_out:,} more, which this section leaves out."
    blocks.append(f"{coverage} To check it, run this in a clone of the study:")
    blocks.append(f'```sh\nprereg verify --recompute --checkpoint "{checkpoint}"\n```')
    return document(blocks)


def _plan_blocks(audit: AuditSummary) -> list[str]:
    blocks = [
        entry_heading(audit),
        f"Registered {describe_time(audit.time)} as `{audit.hash[:12]}`.",
        *opening_blocks(audit),
    ]
    blocks += table_blocks(("Gate or hypothesis", "Registered rule"), _rule_rows(audit))
    thresholds = [escape_all(name, item.registered, item.current) for name, item in audit.thresholds.items()]
    blocks += table_blocks(("Threshold", "As registered", "Now"), thresholds)
    blocks += table_blocks(("Estimate", "Value", "Interval", "n"), _estimate_rows(audit))
    blocks += deviation_blocks(audit.real_deviations) or ["There were no deviations."]
    if audit.harmless_changes:
        entries = list(dict.fromkeys(change.entry or "" for change in audit.harmless_changes))
        blocks.append(f"The plan was changed, at no cost to any verdict, in {escape(name_entries(entries))}.")
    reads = phase_read_sentences(audit)
    if reads:
        blocks.append(bullets(reads))
    return blocks


def _rule_rows(audit: AuditSummary) -> list[list[str]]:
    rows = []
    for name, decision in audit.decisions:
        rows.append([escape(name), "<br>".join(map(rule, decision.registered_steps + decision.unreached))])
    return rows


def _estimate_rows(audit: AuditSummary) -> list[list[str]]:
    rows = []
    for name, values in shown_values(audit).items():
        for shown in values[:_MOST_GROUPS]:
            value = shown.value
            number = describe_number(value, audit.units.get(name))
            rows.append(escape_all(value_name(name, shown), number, describe_interval(value), f"{value.n:,}"))
        if len(values) > _MOST_GROUPS:
            rows.append(escape_all(f"{name}: {len(values) - _MOST_GROUPS:,} more", "", "", ""))
    return rows
