"""The building of an audit's summary from the audit of a lineage."""

from collections.abc import Callable, Iterable

from prereg.artifacts.tables.files.patterns import PathSet
from prereg.audit.deviation import Deviation
from prereg.audit.lineage import Lineage
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.plans.prose import prose_diff
from prereg.audit.reproductions import summarise_reproduction
from prereg.audit.table.decision_changes import THE_PLAN
from prereg.audit.views.effects import Effects
from prereg.audit.views.planned import planned, under_latest_names
from prereg.audit.views.related import Relations
from prereg.audit.wording import change_line, describe_value, made_in, planned_and_done, sides
from prereg.registry.format.graph import GATES, HYPOTHESES, THRESHOLDS
from prereg.registry.format.paths import has_code_suffix
from prereg.registry.format.placeholders import fill
from prereg.registry.format.plan import Plan
from prereg.registry.format.reads import SECRET, UNSET
from prereg.report.summary.changes import change_in_words
from prereg.report.summary.choices import summarise_choices
from prereg.report.summary.decisions import summarise_decisions
from prereg.report.summary.held_out import sealed_stops, summarise_held_out
from prereg.report.summary.phases import summarise_phase, summarise_smoke
from prereg.report.summary.readings import (
    late_estimates,
    superseded_values,
    tested_estimates,
    unread_readings,
)
from prereg.report.summary.stages import summarise_stages
from prereg.report.summary.structs import (
    AuditSummary,
    ChangeSummary,
    DeviationSummary,
    Effect,
    Related,
    ThresholdSummary,
)
from prereg.report.summary.tries import estimate_tries
from prereg.report.summary.turns import summarise_effect, summarise_turn


def summarise(lineage_audit: LineageAudit, exists: Callable[[str], bool] = lambda _: True) -> AuditSummary:
    """Return the summary of a lineage's audit. `exists` says whether the study has a file at a path."""
    lineage = lineage_audit.lineage
    plan = lineage_audit.plan
    registration = lineage.versions[0].record
    prose_version = lineage_audit.amendments.plans[0].prose_version
    changes = summarise_deviations(lineage_audit, lineage_audit.amendments_and_deviations)
    estimates = {name: lineage_audit.current.reported_values(name) for name in plan.estimates}
    replaced = superseded_values(lineage_audit, estimates)
    [as_registered, *_] = lineage_audit.registered_evaluators.values()
    return AuditSummary(
        entry=lineage_audit.name,
        current_entry=lineage_audit.current_name,
        title=lineage_audit.amendments.plans[0].title,
        current_title=plan.title,
        prose=prose_version.plan.prose,
        prose_entry=lineage_audit.replay.name(prose_version.record),
        prose_edits=prose_diff(prose_version.plan.prose, plan.prose),
        standing=lineage_audit.entry_standing,
        time=registration.time,
        author=registration.author,
        hash=registration.hash,
        stopped=next((stop.reason for _, stop in lineage.stops), None),
        competing=lineage_audit.replay.competing(lineage),
        replicates=plan.replicates,
        cross_checks=plan.cross_checks,
        smoke=summarise_smoke(lineage_audit, exists),
        reproductions=[
            summarise_reproduction(item, lineage_audit.late_groups) for item in lineage.reproductions
        ],
        held_out=summarise_held_out(lineage_audit),
        sealed_stops=sealed_stops(lineage_audit),
        phases={name: summarise_phase(lineage_audit, name, exists) for name in plan.phases},
        choices=summarise_choices(lineage_audit),
        stages=summarise_stages(lineage_audit),
        thresholds=_summarise_thresholds(lineage_audit),
        anchors=lineage_audit.current.anchorings,
        estimates=estimates,
        registered_estimates=replaced,
        readings=unread_readings(lineage_audit, lineage_audit.current, replaced),
        registered_readings=unread_readings(lineage_audit, as_registered, replaced),
        late_estimates=late_estimates(lineage_audit),
        estimate_tries=estimate_tries(lineage_audit),
        units={name: estimate.unit for name, estimate in plan.estimates.items() if estimate.unit},
        tests=tested_estimates(lineage_audit),
        gates=summarise_decisions(lineage_audit, GATES),
        hypotheses=summarise_decisions(lineage_audit, HYPOTHESES),
        deviations=[change for change in changes if change.kind != "amendment"],
        amendments=[change for change in changes if change.kind == "amendment"],
        revisions={node.name: items for node, items in lineage_audit.all_revisions().items()},
        uncompared_variables=_uncompared_variables(lineage),
        warnings=lineage.current.body.warnings,
        changed_files=_changed_files(lineage_audit),
        lost_attempts=_count_lost_attempts(lineage),
        touched_pins=_touched_pins(lineage),
    )


def summarise_deviations(
    lineage_audit: LineageAudit, deviations: Iterable[Deviation]
) -> list[DeviationSummary]:
    """Return the summaries of deviations or amendments. A flagged one lists the verdicts that it reaches."""
    effects = Effects(lineage_audit)
    return [_summarise_deviation(lineage_audit, deviation, effects) for deviation in deviations]


def _summarise_deviation(
    lineage_audit: LineageAudit, deviation: Deviation, effects: Effects
) -> DeviationSummary:
    changes = []
    for change in deviation.changes:
        before, after = sides(change)
        texts = (change_line(change), change_in_words(change))
        changes.append(ChangeSummary(change.subject, before, after, change.direction, *texts))
    what_was_planned, what_was_done = planned_and_done(deviation)
    return DeviationSummary(
        kind=deviation.kind,
        flagged=deviation.flagged,
        reason=deviation.reason,
        entry=made_in(lineage_audit.replay, deviation),
        time=deviation.record.time,
        author=deviation.record.author,
        planned=what_was_planned,
        done=what_was_done,
        changes=changes,
        effects=_own_effects(lineage_audit, deviation, effects) if deviation.flagged else [],
        known=sorted(deviation.known),
        follows_results=deviation.follows_results,
        flagged_estimates=sorted({claim.node.name for claim in deviation.marks if not claim.is_decision}),
        revises=sorted({claim.node.name for claim in deviation.revises if claim != THE_PLAN}),
        awaiting=sorted(map(str, deviation.awaited)),
        waivers=sorted(waiver.value for waiver in deviation.waivers),
        remarks=deviation.remarks,
    )


def _own_effects(lineage_audit: LineageAudit, deviation: Deviation, effects: Effects) -> list[Effect]:
    """Return each verdict that a flag reaches, with what this one deviation did to it."""
    found = []
    for node in lineage_audit.decisions():
        if node in deviation.reached:
            registered, current = lineage_audit.verdicts(node)
            verdicts = effects.of(deviation, node)
            turn = summarise_turn(*verdicts) if verdicts else None
            found.append(Effect(node.name, registered.verdict, current.verdict, turn))
    return found


def add_relations(
    audit: AuditSummary,
    lineage_audit: LineageAudit,
    relations: Relations,
    audit_of: Callable[[str], LineageAudit],
    most: int | None,
) -> None:
    """Add the lineages that share code or data with this one: up to `most`, or all if that is None."""
    related, audit.related_count = relations.of(lineage_audit.lineage, most)
    for lineage, shares in related:
        other = audit_of(lineage.id)
        verdicts = [summarise_effect(other, node) for node in other.decisions()]
        audit.related.append(Related(other.name, other.amendments.plans[0].title, shares, verdicts))


def _summarise_thresholds(lineage_audit: LineageAudit) -> dict[str, ThresholdSummary]:
    registered = under_latest_names(lineage_audit, THRESHOLDS, planned(lineage_audit).thresholds)
    current = lineage_audit.plan.thresholds
    summaries = {}
    for name, latest in {**registered, **current}.items():
        basis = registered.get(name, latest).basis
        summaries[name] = ThresholdSummary(
            registered=describe_value(registered.get(name)),
            current=describe_value(latest) if name in current else "removed",
            basis=basis,
            current_basis=latest.basis if latest.basis != basis else None,
        )
    return summaries


def _uncompared_variables(lineage: Lineage) -> list[str]:
    """Return the variables whose values were digested under more than one clone's key."""
    keys: dict[str, set[str]] = {}
    for attempt in lineage.all_attempts():
        if attempt.reads and not attempt.is_silent:
            for name, digest in attempt.reads.variables.items():
                if digest not in (UNSET, SECRET):
                    keys.setdefault(name, set()).add(attempt.reads.variable_key)
    return sorted(name for name in keys if len(keys[name]) > 1)


def _count_lost_attempts(lineage: Lineage) -> int:
    """Count the attempts that were never closed, and were followed by another at the same cell."""
    count = 0
    for cells in lineage.attempts.values():
        for attempts in cells.values():
            for attempt in attempts[:-1]:
                if attempt.status == "open":
                    count += 1
    return count


def _touched_pins(lineage: Lineage) -> list[str]:
    """Return the pinned files that were written to during an attempt that finished."""
    paths: set[str] = set()
    for attempt in lineage.all_attempts():
        if attempt.result and attempt.status == "done":
            paths.update(attempt.result.touched)
    return sorted(paths)


def _changed_files(lineage_audit: LineageAudit) -> dict[str, str]:
    """Return the unpinned files that runs found changed, less the tables that the plan had announced."""
    changed = {}
    for record, run in lineage_audit.lineage.runs:
        if not run.changed:
            continue
        announced: set[str] = set()
        for version in lineage_audit.lineage.versions:
            if lineage_audit.replay.order.precedes(version.record.hash, record.hash):
                announced |= _announced_tables(version.plan)
        tables = PathSet.of(announced)
        for path, digest in run.changed.items():
            if path not in tables or has_code_suffix(path):
                changed[path] = digest
    return changed


def _announced_tables(plan: Plan) -> set[str]:
    """Return the paths at which a plan awaits or writes a table. Each is hashed when its phase reads it."""
    paths = set()
    for phase in plan.phases.values():
        paths.update(phase.written_paths())
        if phase.kind == "file":
            paths.update(fill(phase.source, cell) for cell in phase.cells().values())
    return paths
