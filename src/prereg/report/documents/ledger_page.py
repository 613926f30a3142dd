"""`PREREG.md`: the ledger as a document, with a section for each entry.

The page depends on the ledger alone, so every clone makes the same one. A new plan or note only adds a
section at the end, which keeps adding one cheap at any size.
"""

from collections.abc import Iterable

from prereg.analyses.description import describe_estimate
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.replay import Replay
from prereg.audit.tries import Tries
from prereg.audit.wording import entry_kind, entry_text
from prereg.ledger.record import Record
from prereg.registry.format.phase import Phase
from prereg.registry.format.plan import Plan
from prereg.registry.format.records import Body, Note
from prereg.report.documents.markdown import (
    code,
    deviation_blocks,
    escape,
    escape_all,
    opening_blocks,
    paragraph,
    rule,
    table_blocks,
)
from prereg.report.documents.prose import prose_blocks
from prereg.report.summary.builder import summarise
from prereg.report.summary.structs import AuditSummary, Decision, RuleStep
from prereg.report.wording.choices import CHOICE_COLUMNS, choice_rows
from prereg.report.wording.deviations import HARMLESS_HEADING
from prereg.report.wording.entries import describe_time
from prereg.report.wording.estimates import (
    AS_REGISTERED,
    describe_anchoring,
    describe_details,
    describe_interval,
    describe_number,
    group_name,
    shown_values,
    value_name,
)
from prereg.report.wording.phases import describe_delivery, fact_lines
from prereg.report.wording.reads import read_rows
from prereg.report.wording.standings import describe_standing
from prereg.report.wording.verdicts import describe_verdicts, has_changed
from prereg.words import join_present

_MOST_ROWS = 200
_MOST_PINS = 20


def render_sections(replay: Replay, entries: Iterable[str]) -> str:
    """Return the sections of the entries with these hashes."""
    # These audits know nothing of what is on this machine, so that every clone writes the same page.
    lineage_audits: dict[str, LineageAudit] = {}
    tries = Tries(replay, lineage_audits.__getitem__)
    for key, lineage in replay.lineages.items():
        lineage_audits[key] = LineageAudit(replay, lineage, tries=tries)

    blocks = []
    for digest in entries:
        record, body = replay.entries[digest]
        blocks += _entry_blocks(replay, record, body, lineage_audits.get(digest))
    return "".join(f"\n{block}\n" for block in blocks)


def _entry_blocks(
    replay: Replay, record: Record, body: Body, lineage_audit: LineageAudit | None
) -> list[str]:
    """Return an entry's section: the whole audit if the entry began a lineage, and otherwise its text."""
    if lineage_audit:
        audit = summarise(lineage_audit)
        title = escape(audit.title)
        content = _plan_blocks(lineage_audit, audit)
    else:
        title = entry_kind(record, body)
        subject = _entry_it_is_about(replay, record, body)
        if subject:
            title += f", on entry {escape(subject)}"
        content = [paragraph(entry_text(body))]
    blocks = [
        f"## Entry {escape(replay.name(record))}: {title}",
        f"{describe_time(record.time)}, {escape(record.author)}, `{record.hash[:12]}`",
        *content,
    ]
    for name, digest in body.attachments.items():
        if digest.isalnum():  # anything else in a forged record could break out of the code span
            blocks.append(f"Attached: {escape(name)}, `{digest[:12]}`")
    return blocks


def _entry_it_is_about(replay: Replay, record: Record, body: Body) -> str | None:
    if isinstance(body, Note):
        return body.about
    lineage = replay.lineage_of(record.hash)
    return replay.lineage_name(lineage) if lineage else None


def _plan_blocks(lineage_audit: LineageAudit, audit: AuditSummary) -> list[str]:
    source = f"Plan: {escape(lineage_audit.lineage.current.body.path)}."
    if audit.current_entry != audit.entry:
        source += f" Last amended by entry {escape(audit.current_entry)}."
    blocks = [*opening_blocks(audit), "### Rules and numbers", source]
    blocks += _decision_blocks("Gate", audit.gates)
    blocks += _decision_blocks("Hypothesis", audit.hypotheses)
    blocks += _threshold_blocks(audit)
    blocks += _estimate_blocks(lineage_audit.plan, audit)
    blocks += table_blocks(CHOICE_COLUMNS, [escape_all(*row) for row in choice_rows(audit)[:_MOST_ROWS]])
    blocks += _phase_blocks(lineage_audit.plan, audit)
    blocks += table_blocks(("Phase", "Read"), [escape_all(*row) for row in read_rows(audit)])
    blocks += prose_blocks(audit, "###")
    blocks.append("### Deviations")
    blocks += deviation_blocks(audit.real_deviations) or ["None."]
    if audit.harmless_changes:
        blocks += [f"### {HARMLESS_HEADING}", *deviation_blocks(audit.harmless_changes)]
    return blocks


def _decision_blocks(heading: str, decisions: dict[str, Decision]) -> list[str]:
    rows = [_decision_row(name, decision) for name, decision in decisions.items()]
    return table_blocks((heading, "As registered", "Current", "Standing"), rows)


def _decision_row(name: str, decision: Decision) -> list[str]:
    verdicts = describe_verdicts(decision)
    title = [escape(name)]
    registered = _verdict_lines(verdicts.registered, decision.registered_steps)
    current = _verdict_lines(verdicts.current, decision.current_steps)
    standings = [escape(describe_standing(decision))]
    for group in (decision.groups or [])[:_MOST_ROWS]:
        label = group_name(group.group)
        registered.append(escape(f"{label}: {group.registered}"))
        current.append(escape(f"{label}: {group.current}"))
        if group.standing != decision.standing:
            standings.append(f"{escape(label)}: {group.standing}")
    if current == registered and not has_changed(decision):
        current = ["the same"]
    return ["<br>".join(lines) for lines in (title, registered, current, standings)]


def _verdict_lines(verdict: str, steps: list[RuleStep]) -> list[str]:
    lines = [f"**{escape(verdict)}**"]
    for step in steps:
        lines.append(f"{rule(step)} = {code(step.working)}" if step.has_working else rule(step))
    return lines


def _threshold_blocks(audit: AuditSummary) -> list[str]:
    rows = []
    for name, threshold in audit.thresholds.items():
        rows.append(escape_all(name, threshold.registered, threshold.current, threshold.basis or ""))
    anchors = [paragraph(f"{describe_anchoring(anchoring)}.") for anchoring in audit.anchors]
    return table_blocks(("Threshold", "As registered", "Current", "Basis"), rows) + anchors


def _estimate_blocks(plan: Plan, audit: AuditSummary) -> list[str]:
    rows = []
    for name, values in shown_values(audit).items():
        definition = describe_estimate(plan.estimates[name]) if name in plan.estimates else ""
        if not values:
            rows.append(escape_all(name, definition, "pending", "", ""))
        defined = next((shown for shown in values if shown.version != AS_REGISTERED), None)
        for shown in values[:_MOST_ROWS]:
            value = shown.value
            row = escape_all(
                value_name(name, shown),
                definition if shown is defined else "",
                describe_number(value, audit.units.get(name)),
                describe_interval(value),
                describe_details(shown),
            )
            rows.append(row)
        if len(values) > _MOST_ROWS:
            rows.append(escape_all(name, f"and {len(values) - _MOST_ROWS:,} more", "", "", ""))
    return table_blocks(("Estimate", "Definition", "Value", "Interval", "Details"), rows)


def _phase_blocks(plan: Plan, audit: AuditSummary) -> list[str]:
    rows = []
    for name, summary in audit.phases.items():
        phase = plan.phases[name]
        state = join_present(summary.state, describe_delivery(summary), separator=": ")
        row = [
            escape(name),
            f"{escape(phase.choice.describe()) if phase.choice else phase.kind}: {code(phase.source)}",
            escape(", ".join(phase.gates + phase.reads)),
            "<br>".join(_pin_lines(phase)),
            "<br>".join(escape_all(state, *fact_lines(summary))),
        ]
        rows.append(row)
    return table_blocks(("Phase", "Work", "Requires", "Pinned", "State"), rows)


def _pin_lines(phase: Phase) -> list[str]:
    pins = list(phase.all_pins().items())
    lines = [f"{escape(path)} `{digest[:8]}`" for path, digest in pins[:_MOST_PINS]]
    if len(pins) > _MOST_PINS:
        lines.append(f"and {len(pins) - _MOST_PINS:,} more")
    for path in phase.unpinned:
        lines.append(f"not pinned: {escape(path)}")
    for key, commit in phase.revisions.items():
        _kind, _, repository = key.partition("/")
        lines.append(f"{escape(repository)} `{commit[:8]}`")
    return lines
