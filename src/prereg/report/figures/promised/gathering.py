"""Finding the numbers of each figure that a lineage has promised."""

from collections.abc import Iterator

from prereg.analyses.estimation.histograms import histograms
from prereg.audit.deviation import Deviation
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.plans.figures import is_missing_from
from prereg.audit.verdicts.evaluator import Evaluator
from prereg.audit.verdicts.outputs import LatestOutputs
from prereg.registry.format.figure import FIGURES
from prereg.registry.format.graph import ESTIMATES, Node
from prereg.report.figures.promised.captions import describe_marks, history_notes
from prereg.report.figures.promised.contents import Measure, PromisedFigure
from prereg.report.summary.readings import dropped_groups
from prereg.report.wording.definitions import listed_order
from prereg.report.wording.estimates import tell_dropped
from prereg.words import listing, plural
from prereg.workspace.workspace import AbsentArtifactError, Workspace

_MOST_ROWS = 400


def promised_figures(workspace: Workspace, lineage_audit: LineageAudit) -> list[PromisedFigure]:
    """Return the figures of the latest plan, and then those that were dropped after results."""
    figures = []
    for name in lineage_audit.plan.figures:
        promised = _gather(workspace, lineage_audit.current, name)
        promised.notes += history_notes(lineage_audit, name)
        figures.append(promised)
    for deviation, name, evaluator in _dropped(lineage_audit):
        promised = _gather(workspace, evaluator, name)
        entry = lineage_audit.replay.name(deviation.record)
        promised.name = f"{name}-dropped-by-{entry}"
        promised.notes.append(f"Entry {entry} dropped this figure after results. It is drawn as promised.")
        figures.append(promised)
    return figures


def _dropped(lineage_audit: LineageAudit) -> Iterator[tuple[Deviation, str, Evaluator]]:
    """Yield each figure that was dropped for good, with an evaluator of the last plan that had it."""
    history, lineage = lineage_audit.history, lineage_audit.lineage
    for deviation in lineage_audit.deviations:
        if deviation.kind != "shortfall":
            continue
        for change in deviation.changes:
            if change.field != FIGURES or not is_missing_from(history.current.plan, change.before):
                continue
            for version in reversed(history.lineage.versions):
                if version.plan.figures.get(change.detail) == change.before:
                    graph = lineage.graph_as_recorded(version.record.hash)
                    yield deviation, change.detail, Evaluator.latest(lineage, graph)
                    break


def _gather(workspace: Workspace, evaluator: Evaluator, name: str) -> PromisedFigure:
    plan = evaluator.plan
    figure = plan.figures[name]
    first = plan.estimates_shown(figure)[0]
    promised = PromisedFigure(
        name=name,
        figure=figure,
        by=first.by,
        order=listed_order(plan, first),
        measures=[],
        description=describe_marks(plan, figure),
    )
    if figure.kind == "distribution":
        _add_histograms(promised, workspace, evaluator)
    else:
        _add_values(promised, evaluator)
    rows = len(promised.histograms.groups if promised.histograms else promised.measures[0].values)
    if figure.kind in ("bars", "distribution") and rows > _MOST_ROWS:
        promised.obstacle = f"it has {rows:,} groups, and a figure can name {_MOST_ROWS}"
    return promised


def _add_values(promised: PromisedFigure, evaluator: Evaluator) -> None:
    for name in promised.figure.estimates:
        estimate = evaluator.plan.estimates[name]
        values = evaluator.values(name) or []
        baseline = 1 if estimate.contrast == "ratio" else 0
        promised.measures.append(Measure(name, estimate.unit, values, baseline))
        promised.notes += tell_dropped(name, dropped_groups(evaluator, Node(ESTIMATES, name))).values()
        unknown = sum(value.value is None for value in values)
        if unknown == len(values):
            promised.obstacle = f"{name} has no value"
        elif unknown:
            promised.notes.append(f"{name} is unknown in {unknown:,} of {plural(len(values), 'group')}.")
    if promised.figure.kind == "scatter" and not promised.obstacle:
        across, up = (_groups_with_values(measure) for measure in promised.measures)
        if across.isdisjoint(up):
            promised.obstacle = "no group has a value of both estimates"
        elif unpaired := len(across ^ up):
            promised.notes.append(f"It leaves out {plural(unpaired, 'group')} that only one estimate has.")


def _groups_with_values(measure: Measure) -> set[frozenset[object]]:
    return {frozenset(value.group.items()) for value in measure.values if value.value is not None}


def _add_histograms(promised: PromisedFigure, workspace: Workspace, evaluator: Evaluator) -> None:
    figure = promised.figure
    column = evaluator.plan.phases[figure.source].columns[figure.column]
    promised.measures.append(Measure(figure.column, column.unit))
    if not evaluator.is_settled(figure.source):
        promised.obstacle = f"{figure.source} has not finished"
        return
    finished = evaluator.outputs.finished(figure.source)
    if unrun := [label for label in evaluator.graph.cells_admitted(figure.rows()) if label not in finished]:
        promised.notes.append(f"It leaves out {listing(unrun)}, which did not run.")
    tables = LatestOutputs(evaluator.lineage, evaluator.graph).tables(figure.source)
    try:
        table = workspace.table_expression(figure.source, tables)
    except AbsentArtifactError:
        promised.obstacle = f"the table of {figure.source} is not on this machine"
        return
    promised.histograms = histograms(workspace.engine, table, figure.rows())
    if not promised.histograms.groups:
        promised.obstacle = f"no row has a value for {figure.column}"
    elif missing := promised.histograms.missing:
        promised.notes.append(f"It leaves out {plural(missing, 'row')} with a value or a label missing.")
