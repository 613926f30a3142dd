"""Checking a plan's figures against its estimates and tables, and putting them in the stored form."""

import math

from msgspec.structs import replace

from prereg.analyses.estimate import Estimate
from prereg.artifacts.columns import Label, label_text
from prereg.registry.format.figure import FIGURES, Figure
from prereg.registry.format.plan import Plan
from prereg.registry.planfile.document import Document, DocumentPart, Place
from prereg.registry.planfile.estimate_schema import EstimateModel
from prereg.registry.planfile.figure_schema import FigureModel
from prereg.registry.resolver.estimates import resolve_estimates
from prereg.words import listing, suggestion


def add_figures(models: dict[str, FigureModel], plan: Plan, document: Document) -> None:
    """Add each sound figure to the plan, and report what is wrong with each of the others."""
    for name, model in models.items():
        part = DocumentPart(document, (FIGURES, name))
        figure = _distribution(model, plan, part) if model.distribution else _of_estimates(model, plan, part)
        if figure is None:
            continue
        figure = replace(
            figure,
            over=model.over or "",
            log=model.log,
            color=model.color or "",
            labels=model.labels,
            caption=(model.caption or "").strip(),
        )
        shown = plan.estimates_shown(figure)
        if figure.kind == "curve":
            _check_axis(figure, shown[0], plan, part)
        if figure.color:
            _check_colour(figure, shown[0], part)
        _check_labels(figure, shown, plan, part)
        plan.figures[name] = figure


def _of_estimates(model: FigureModel, plan: Plan, part: DocumentPart) -> Figure | None:
    """Return bars, a curve or a scatter plot, or None if its estimates do not make one."""
    kind = model.kind
    names = model.scatter or [model.bars or model.curve or ""]
    for name in names:
        if name not in plan.estimates:
            part.problem(kind, f"{name} is not an estimate. {suggestion(name, plan.estimates)}")
            return None
    if kind == "scatter":
        if len(names) != 2 or names[0] == names[1]:
            part.problem(kind, "this takes two different estimates. Write scatter: [across, up].")
            return None
        across, up = (plan.estimates[name].by for name in names)
        if sorted(across) != sorted(up):
            groups = f"{names[0]} is by [{listing(across)}] and {names[1]} by [{listing(up)}]"
            part.problem(kind, f"each point is one group of both, but {groups}. Give them the same `by`.")
            return None
    return Figure(kind=kind, estimates=names)


def _distribution(model: FigureModel, plan: Plan, part: DocumentPart) -> Figure | None:
    """Return a distribution, whose rows are checked as those of an estimate are, or None if it has none."""
    column, source = model.distribution or "", model.source or ""
    tables = {name: phase.columns for name, phase in plan.phases.items() if phase.table}
    declared = tables.get(source, {}).get(column)
    if declared and declared.type not in ("number", "integer"):
        part.problem("distribution", f"{column} is {declared.type}. Name a column of numbers.")
        return None
    if column in model.by or column in model.where:
        part.problem("distribution", f"{column} cannot also group or filter the rows. Name another column.")
        return None

    def report(place: Place, message: str) -> None:
        key = place[-1]
        part.problem(key if key in ("from", "by", "where") else "distribution", message)

    written = {"from": source, "mean": column, "by": model.by, "where": model.where}
    rows = resolve_estimates({"rows": EstimateModel.model_validate(written)}, tables, 0, report).get("rows")
    if rows is None:
        return None
    return Figure(kind="distribution", source=source, column=column, by=rows.by, where=rows.where)


def _check_axis(figure: Figure, estimate: Estimate, plan: Plan, part: DocumentPart) -> None:
    """Check that a curve runs over one of its estimate's `by` columns, and that this holds numbers."""
    if figure.over not in estimate.by:
        advice = f"Add it to the `by` of {figure.estimates[0]}."
        part.problem("over", f"{figure.estimates[0]} has no value for each {figure.over}. {advice}")
        return
    phase = plan.phases[estimate.source]
    if phase.types()[figure.over] in ("number", "integer"):
        return
    labels = _known_labels(estimate, figure.over, plan)
    if labels is None or not all(map(_is_number, labels)):
        advice = f"Declare it as a number in the `columns` of {estimate.source}, or draw `bars`."
        part.problem(
            "over", f"a curve runs over numbers, and {figure.over} is not known to hold them. {advice}"
        )


def _is_number(label: Label) -> bool:
    try:
        return math.isfinite(float(label_text(label)))
    except ValueError:
        return False


def _check_colour(figure: Figure, estimate: Estimate, part: DocumentPart) -> None:
    choices = [column for column in estimate.by if column != figure.over]
    if figure.color not in choices:
        advice = suggestion(figure.color, choices)
        part.problem(
            "color", f"{figure.color} is not a column that tells this figure's groups apart. {advice}"
        )


def _check_labels(figure: Figure, shown: list[Estimate], plan: Plan, part: DocumentPart) -> None:
    """Report a name under `labels` that the figure cannot show. That takes a plan which lists its groups."""
    names = [*figure.estimates, figure.column]
    for estimate in shown:
        for column in estimate.by:
            labels = _known_labels(estimate, column, plan)
            if labels is None:
                return
            names += [column, *map(label_text, labels)]
            names += [f"{label:.0f}" for label in labels if isinstance(label, float) and label.is_integer()]
    for name in figure.labels.keys() - set(names):
        part.problem("labels", f"this figure shows no {name}. {suggestion(name, filter(None, names))}")


def _known_labels(estimate: Estimate, column: str, plan: Plan) -> list[Label] | None:
    """Return the labels that one of an estimate's `by` columns can have, or None unless the plan says."""
    if estimate.versus and column == estimate.by[-1]:
        return estimate.versus
    return estimate.where.get(column) or plan.phases[estimate.source].listed_labels().get(column)
