"""From a lineage's story to its audit as plain data."""

from collections.abc import Callable
from pathlib import PurePath

from msgspec import UNSET

from prereg.artifacts.columns import Label, label_text
from prereg.audit.deviation import Deviation
from prereg.audit.planned import planned
from prereg.audit.progress import progress
from prereg.audit.related import Relations
from prereg.audit.smoke import smoke_results
from prereg.audit.story import Story
from prereg.audit.view import View
from prereg.audit.wording import change_line, made_in, planned_and_done, sides, spoken
from prereg.registry.graph import GATES, HYPOTHESES, Node
from prereg.registry.plan import Plan
from prereg.registry.templates import fill
from prereg.report.summary import (
    Audit,
    ChangeSummary,
    Decision,
    DeviationSummary,
    Effect,
    GroupVerdicts,
    PhaseSummary,
    Related,
    SmokeSummary,
    Step,
    ThresholdSummary,
)


def summarise(story: Story, exists: Callable[[str], bool] = lambda _: True) -> Audit:
    """`exists` says whether a study file is there."""
    lineage, plan, first = story.lineage, story.plan, story.lineage.versions[0].record
    departures = [(item.kind, summarise_deviation(story, item)) for item in story.departures]
    return Audit(
        entry=story.name,
        current_entry=story.current_name,
        title=plan.title,
        standing=story.entry_standing,
        time=first.time,
        author=first.author,
        hash=first.hash,
        stopped=next((stop.reason for _, stop in lineage.stops), None),
        competing=story.replay.competing(lineage),
        replicates=plan.replicates,
        cross_checks=plan.cross_checks,
        smoke=_smoke(story, exists),
        phases={name: _phase(story, name, exists) for name in plan.phases},
        thresholds=_thresholds(story),
        anchors=story.current.anchorings,
        estimates={name: story.current.reported_values(name) for name in plan.estimates},
        units={name: estimate.unit for name, estimate in plan.estimates.items() if estimate.unit},
        gates={node.name: _decision(story, node) for node in story.decisions(GATES)},
        hypotheses={node.name: _decision(story, node) for node in story.decisions(HYPOTHESES)},
        deviations=[summary for kind, summary in departures if kind != "amendment"],
        amendments=[summary for kind, summary in departures if kind == "amendment"],
        warnings=lineage.current.body.warnings,
        changed_files=_changed_files(story),
        lost_attempts=sum(
            item.status == "open"
            for cells in lineage.tries.values()
            for tries in cells.values()
            for item in tries[:-1]
        ),
        touched_pins=sorted(
            {
                path
                for item in lineage.all_tries()
                if item.result and item.status == "done"
                for path in item.result.touched
            }
        ),
    )


def _changed_files(story: Story) -> dict[str, str]:
    """Return the unpinned files that runs found changed, less the tables that the plan had announced."""
    changed = {}
    for record, run in story.lineage.runs:
        announced: set[str] = set()
        if run.changed:
            for version in story.lineage.versions:
                if story.replay.order.precedes(version.record.hash, record.hash):
                    announced |= _announced_tables(version.plan)
        for path, digest in run.changed.items():
            if announced.isdisjoint([path, *map(str, PurePath(path).parents)]):
                changed[path] = digest
    return changed


def _announced_tables(plan: Plan) -> set[str]:
    """Return the paths at which a plan awaits or writes a table. Each is hashed when its phase reads it."""
    paths = set()
    for phase in plan.phases.values():
        paths.update(phase.written())
        if phase.kind == "file":
            paths.update(fill(phase.source, cell) for cell in phase.cells().values())
    return paths


def _thresholds(story: Story) -> dict[str, ThresholdSummary]:
    registered, current, found = planned(story).thresholds, story.plan.thresholds, {}
    for name, last in {**registered, **current}.items():
        basis = registered.get(name, last).basis
        now = spoken(last) if name in current else "removed"
        found[name] = ThresholdSummary(
            spoken(registered.get(name)), now, basis, last.basis if last.basis != basis else None
        )
    return found


def add_relations(
    audit: Audit, story: Story, relations: Relations, story_of: Callable[[str], Story], most: int | None
) -> None:
    found, audit.related_count = relations.of(story.lineage, most)
    for lineage, shares in found:
        other = story_of(lineage.id)
        verdicts = [_effect(other, node) for node in other.decisions()]
        audit.related.append(Related(other.name, other.plan.title, shares, verdicts))


def summarise_deviation(story: Story, deviation: Deviation) -> DeviationSummary:
    record = deviation.record
    return DeviationSummary(
        deviation.kind,
        deviation.flagged,
        deviation.reason,
        made_in(story.replay, deviation),
        record.time,
        record.author,
        *planned_and_done(deviation),
        [
            ChangeSummary(item.subject, *sides(item), item.direction, change_line(item))
            for item in deviation.changes
        ],
        [
            _effect(story, node)
            for node in story.decisions()
            if deviation.flagged and node in deviation.reached
        ],
        sorted(deviation.known),
        deviation.remarks,
    )


def _effect(story: Story, node: Node) -> Effect:
    return Effect(node.name, *(found.verdict for found in story.verdicts(node)))


def _phase(story: Story, name: str, exists: Callable[[str], bool]) -> PhaseSummary:
    found = progress(story, name, exists)
    return PhaseSummary(
        found.state,
        found.attempts,
        found.why,
        found.cells,
        found.cells - len(found.left),
        found.rows,
        found.rows_read,
        _made_by(story, name),
        {label: result.facts for label, result in story.latest.finished(name).items() if result.facts},
    )


def _made_by(story: Story, name: str) -> dict[str, str]:
    lineage = story.lineage
    if not (lineage.adopted_by or any(version.body.kept for version in lineage.versions)):
        return {}
    makers = {}
    for label, result in story.latest.finished(name).items():
        first = next(
            item
            for item in lineage.tries_at(name, label)
            if item.result and item.result.output == result.output
        )
        made_in, now = first.version, story.plan.phases[name]
        then = made_in.plan.phases[name].recipe(label, first.attempt.cell)
        if made_in not in lineage.versions or then != now.recipe(label, story.graph.cells(name)[label]):
            makers[label] = story.replay.name(made_in.record)
    return makers


def _smoke(story: Story, exists: Callable[[str], bool]) -> SmokeSummary | None:
    if not (lineage := story.lineage.smoke) or not lineage.runs:
        return None
    smoke = Story(story.replay, lineage)
    return SmokeSummary(
        sum(not item.attempt.rereads for item in lineage.all_tries()),
        {name: progress(smoke, name, exists).state for name in smoke.plan.phases},
        {
            name: known
            for name in smoke.plan.estimates
            if (known := [value for value in smoke.current.values(name) or () if value.value is not None])
        },
        sorted({estimate for _, estimate, _ in smoke_results(story.lineage)}),
    )


def _decision(story: Story, node: Node) -> Decision:
    registered, current = story.verdicts(node)
    decision = Decision(
        registered=registered.verdict,
        current=current.verdict,
        standing=story.standing(node),
        attempts=story.attempts(node),
        conclusions={}
        if node in story.amendments.on_existing_results
        else _conclusions(story.registered(node), node),
        unreached=[],
        registered_steps=_steps(story.registered(node), node),
        current_steps=_steps(story.current, node),
        registered_behind=registered.behind,
        current_behind=current.behind,
    )
    plan = next(version.plan for version in reversed(story.lineage.versions) if node in version.graph)
    if node.section == GATES:
        decision.if_failed, decision.overridden = (
            plan.gates[node.name].if_failed,
            bool(story.current.overrides(node.name)),
        )
    else:
        now = plan.hypotheses[node.name]
        first = story.registered(node).plan.hypotheses.get(node.name, now)
        decision.claim, decision.current_claim = first.claim, UNSET if now.claim == first.claim else now.claim
        decision.unreached = [Step(*outcome) for outcome in first.outcomes[len(decision.registered_steps) :]]
    if registered.groups or current.groups:
        views = story.registered(node), story.current
        names = {group: view.graph.by(node) for view in views for group in view.verdict(node).groups}
        typed = {**_group_labels(views[0], node), **_group_labels(views[1], node)}
        decision.groups = []
        for group, by in names.items():
            labels = dict(zip(by, group, strict=False))
            before, after = (
                found.groups.get(group, "removed" if found.groups else found.verdict)
                for found in (registered, current)
            )
            decision.groups.append(
                GroupVerdicts(typed.get(group, {**labels}), before, after, story.standing(node, labels))
            )
    return decision


def _conclusions(view: View, node: Node) -> dict[str, str]:
    if node not in view.graph:
        return {}
    verdict = view.verdict(node)
    written = (
        {"failed": view.plan.gates[node.name].conclusion}
        if node.section == GATES
        else view.plan.hypotheses[node.name].conclusions
    )
    return {
        outcome: text
        for outcome, text in written.items()
        if text and outcome in (verdict.verdict, *verdict.groups.values())
    }


def _steps(view: View, node: Node) -> list[Step]:
    if steps := view.verdict(node).steps:
        return [
            Step(outcome, rule, ruling.working, ruling.truth, ruling.tallies)
            for outcome, rule, ruling in steps
        ]
    if node not in view.graph:
        return []
    if node.section == GATES:
        return [Step("pass", view.plan.gates[node.name].rule)]
    return [Step(outcome, rule) for outcome, rule in view.plan.hypotheses[node.name].outcomes]


def _group_labels(view: View, node: Node) -> dict[tuple[str, ...], dict[str, Label]]:
    names = view.graph.names_in_rules(node)
    values = (value for name in names for value in view.values(name) or ())
    return {tuple(map(label_text, value.group.values())): value.group for value in values}
