"""Resolving choices: the phases that make one, and the commands and queries that use one.

A choice is stored as a query that gives the candidates' rows, with a `Choice` that picks among them. A phase
that uses one simply reads it. So the audit needs to know no more of a choice than of any other query.
"""

from collections.abc import Mapping

from prereg.analyses.choices import Choice
from prereg.artifacts.columns import Column, label_text
from prereg.artifacts.engine import identifier
from prereg.registry.format.cells import Cell, cell_label, combinations
from prereg.registry.format.graph import PHASES, Graph
from prereg.registry.format.phase import Phase, chosen_types
from prereg.registry.format.placeholders import PLACEHOLDER, texts_in
from prereg.registry.format.plan import Plan
from prereg.registry.planfile.document import Document, DocumentPart
from prereg.registry.planfile.schema import PhaseModel
from prereg.registry.resolver.matrices import matrix_values
from prereg.words import listing, suggestion

_EXAMPLE_VALUES = {"text": "", "number": "0", "integer": "0", "boolean": "false"}


def choice_of(model: PhaseModel) -> Choice | None:
    """Return how a phase chooses, or None if it makes no choice."""
    if not model.choose:
        return None
    return Choice(
        columns=model.choose,
        score=model.highest or model.lowest,
        best="lowest" if model.lowest else "highest",
        if_incomplete=model.if_incomplete or "stop",
    )


def spelled_out(model: PhaseModel, required: Mapping[str, Phase], part: DocumentPart) -> PhaseModel:
    """Return a choice with the matrix that its `by` stands for, and with a query if it has none."""
    if model.sql and not model.by:
        return model
    tables = {name: phase for name, phase in required.items() if phase.table and not phase.choice}
    if len(tables) != 1:
        part.refuse("requires", "name the one phase whose table this chooses from.")
    [(name, source)] = tables.items()

    cells = _groups(model.by, name, source, part)
    matrix: dict[str, dict[str, dict[str, str]]] = {key: {} for key in model.by}
    for cell in cells:
        for key, label in cell.items():
            matrix[key][label] = {}
    changes: dict[str, object] = {"sql": model.sql or _candidates_query(model, name, source, part)}
    if model.by:
        changes["matrix"] = matrix
    if len(cells) < len(combinations({key: list(labels) for key, labels in matrix.items()})):
        changes["cells"] = [{key: [label] for key, label in cell.items()} for cell in cells]
    return model.model_copy(update=changes)


def _groups(by: list[str], name: str, source: Phase, part: DocumentPart) -> list[Cell]:
    """Return each combination of labels in the columns `by` that the plan lists for a phase's rows."""
    listed = source.listed_labels()
    for key in by:
        if key not in listed:
            hint = suggestion(key, listed)
            part.refuse("by", f"{key} is in neither the matrix nor the `expect.cells` of {name}. {hint}")
    within_table = {key: list(map(label_text, listed[key])) for key in by if key not in source.matrix}
    groups = {}
    for cell in source.listed or combinations(source.matrix):
        for labels in combinations(within_table):
            group = {key: {**cell, **labels}[key] for key in by}
            groups[cell_label(group)] = group
    return list(groups.values())


def _candidates_query(model: PhaseModel, name: str, source: Phase, part: DocumentPart) -> str:
    """Return the query for a table's rows. Plans in ledgers hold it, so its wording is part of the format."""
    columns = [*model.choose, *filter(None, [model.highest, model.lowest])]
    for column in columns:
        if column not in source.columns:
            part.refuse("choose", f"{name} declares no column {column}. {suggestion(column, source.columns)}")
    query = f"SELECT {', '.join(map(identifier, columns))} FROM {identifier(name)}"
    # A cell reads only the cells that share its labels, so only the other columns need a condition.
    within_table = [key for key in model.by or model.matrix if key not in source.matrix]
    if within_table:
        query += " WHERE " + " AND ".join(f"{identifier(key)} = {{{key}}}" for key in within_table)
    return query


def choice_columns(
    choice: Choice,
    phase: Phase,
    given: Mapping[str, Column],
    required: Mapping[str, Phase],
    part: DocumentPart,
) -> dict[str, Column]:
    """Return the columns of a choice's one row, from those that its query and its matrix have `given` it."""
    columns = {}
    for key in phase.matrix:
        # A label matches that of another phase only if both read it as one type.
        sources = [source for source in required.values() if key in source.columns]
        columns[key] = Column(sources[0].columns[key].type) if sources else given[key]
    for column in [*choice.columns, *filter(None, [choice.score])]:
        if column in columns:
            part.refuse("choose", f"{column} is named twice. A column can play one part in a choice.")
        if column not in given:
            part.refuse("choose", f"the query gives no column {column}. {suggestion(column, given)}")
        columns[column] = given[column]
    for column in choice.columns:
        if not column.isidentifier():
            part.problem("choose", f"{column!r} cannot be a placeholder. Use letters, digits and _.")
    if choice.score:
        if given[choice.score].type == "text":
            part.problem(choice.best, f"{choice.score} is text. Declare it as a number.")
        columns[choice.score] = Column("number", given[choice.score].unit)
    return columns


def choices_used(model: PhaseModel, offered: Mapping[str, list[str]], part: DocumentPart) -> list[str]:
    """Return the choices whose values a phase names. `offered` has the columns that each choice chooses."""
    keys = {*model.matrix, *model.by}
    smoke = model.smoke
    settings = [*model.options.values(), *(smoke.options.values() if smoke else ())]
    whole_settings = [text for text in settings if isinstance(text, str) and PLACEHOLDER.fullmatch(text)]
    other_settings = [setting for setting in settings if setting not in whole_settings]
    paths = [model.file, model.table, model.writes, model.inputs, model.hub, model.expect.files]
    for name, column in _choices_named([paths, other_settings], offered):
        if name not in keys:
            places = "a command, in a query, or alone as a setting"
            part.refuse("requires", f"{{{name}.{column}}} is chosen later, so it can stand only in {places}.")

    used = set()
    key = "sql" if model.sql else "with" if model.uses else "run"
    for name, column in _choices_named([model.run, model.sql, smoke and smoke.run, whole_settings], offered):
        if name in keys:
            part.refuse(key, f"{name} is both a choice and a key of this matrix. Rename one.")
        if column not in offered[name]:
            part.refuse(key, f"{name} does not choose {column}. {suggestion(column, offered[name])}")
        used.add(name)
    return sorted(used)


def possible_values(
    choices: Mapping[str, list[str]], phases: Mapping[str, PhaseModel]
) -> dict[str, list[str]]:
    """Return what each placeholder of these choices can become. Where no matrix says, 1 stands for it."""
    possible = {}
    for name, columns in choices.items():
        required = phases[name].requires if name in phases else []
        matrices = [matrix_values(phases[source]) for source in required if source in phases]
        for column in columns:
            listed = next((matrix[column] for matrix in matrices if column in matrix), ["1"])
            possible[f"{name}.{column}"] = listed
    return possible


def _choices_named(texts: object, offered: Mapping[str, list[str]]) -> list[tuple[str, str]]:
    named = []
    for text in texts_in(texts):
        for placeholder in PLACEHOLDER.findall(text):
            name, _, column = placeholder.partition(".")
            if column and name in offered:
                named.append((name, column))
    return named


def example_values(required: Mapping[str, Phase]) -> Cell:
    """Return a value of the right type for each placeholder of these choices, to check a phase with."""
    return {key: _EXAMPLE_VALUES[column_type] for key, column_type in chosen_types(required).items()}


def check_each_cell_has_one_choice(plan: Plan, document: Document) -> None:
    """Report a phase with a cell that would be given no value for a placeholder, or several."""
    graph = Graph(plan)
    for name, phase in plan.phases.items():
        texts = " ".join(texts_in([phase.source, phase.options]))
        named = {placeholder.partition(".")[0] for placeholder in PLACEHOLDER.findall(texts)}
        for choice in named.intersection(phase.reads):
            if plan.phases[choice].choice and (fault := _mismatch(graph, name, choice)):
                document.problem((PHASES, name), fault)


def _mismatch(graph: Graph, name: str, choice: str) -> str | None:
    for label in graph.cells(name):
        matching = graph.matching_cells(name, label, choice)
        if not matching:
            return f"{choice} makes no choice for {label}. Exclude that cell, or give it candidates."
        if len(matching) > 1:
            lacking = listing(
                sorted(graph.plan.phases[choice].matrix.keys() - graph.plan.phases[name].matrix)
            )
            return f"{choice} makes a choice for each {lacking}. Add that to this phase's matrix."
    return None
