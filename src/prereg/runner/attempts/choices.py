"""Making a choice from stored tables, and handing its values to the cells that read it.

The runner and `verify --recompute` both derive a choice here, so they cannot disagree about the method.
"""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from prereg.analyses.choices import Candidate, Choice, Chosen, NoChoiceError, choose
from prereg.artifacts.columns import SQL_TYPES, Label, label_text
from prereg.artifacts.engine import identifier, literal
from prereg.errors import TableError
from prereg.registry.format.cells import Cell
from prereg.registry.format.graph import Graph
from prereg.registry.format.phase import Phase, chosen_types
from prereg.registry.format.placeholders import fill_query
from prereg.registry.format.records import Result
from prereg.workspace.workspace import Workspace

Sources = Mapping[str, Mapping[str, Result]]
"""The results that a cell reads, by phase and then by cell."""

_LARGEST_WHOLE_NUMBER = 2**53
_LONGEST_VALUE = 200


def chosen_values(sources: Sources) -> Cell:
    """Return the values of the choices among a cell's sources, under keys such as `best.lr`."""
    values = {}
    for phase, results in sources.items():
        choices = [result.chosen for result in results.values() if result.chosen]
        if len(choices) == 1:
            values.update({f"{phase}.{column}": text for column, text in choices[0].winner.values.items()})
    return values


def query_of(graph: Graph, name: str, label: str, sources: Sources) -> str:
    """Return the query of one cell, with its labels and with what was chosen for it."""
    phase = graph.plan.phases[name]
    types = chosen_types({source: graph.plan.phases[source] for source in phase.reads})
    return fill_query(phase.source, {**chosen_values(sources), **graph.cells(name)[label]}, types)


def derive_choice(workspace: Workspace, graph: Graph, name: str, label: str, sources: Sources) -> Chosen:
    """Return what one cell of a choice chooses from these sources.

    Raises NoChoiceError if their rows decide nothing, and PhaseError if they are not on this machine.
    """
    phase = graph.plan.phases[name]
    assert phase.choice
    expressions = {}
    empty_cells = []
    for source in phase.row_sources():
        tables = {cell: result.table for cell, result in sources[source].items() if result.table}
        if tables:
            expressions[source] = workspace.table_expression(source, tables.values())
        empty_cells += [f"{source} {cell}".strip() for cell, table in tables.items() if not table.rows]

    query = query_of(graph, name, label, sources)
    spellings = _spellings([graph.plan.phases[source] for source in phase.reads])
    candidates = []
    for *labels, score, rows in _mean_scores(query, expressions, phase.choice):
        values = {}
        for column, value in zip(phase.choice.columns, labels, strict=True):
            values[column] = spellings.get((column, value)) or _plain_text(column, value)
        candidates.append(Candidate(values, score, rows))
    if secret := workspace.secret_check.new_secret([candidate.values for candidate in candidates]):
        raise NoChoiceError(f"a candidate holds {secret}, and candidates go into git. Choose another column.")
    return choose(phase.choice, candidates, empty_cells)


def _mean_scores(query: str, tables: Mapping[str, str], choice: Choice) -> list[tuple[Any, ...]]:
    """Return each candidate's values, then its mean score unless one is missing, and then its rows."""
    from prereg.artifacts.tables.queries.execution import confined_connection, require_one_select
    from prereg.artifacts.tables.queries.finite import finite_query

    score = f"{identifier(choice.score)}::DOUBLE" if choice.score else "NULL::DOUBLE"
    # Adding the scores in order of size makes the mean the same in any order of rows.
    mean = f"CASE WHEN count({score}) = count(*) THEN favg({score} ORDER BY {score}) END"
    columns = ", ".join(map(identifier, choice.columns))
    try:
        with confined_connection(tables) as connection:
            rows = connection.sql(finite_query(connection, require_one_select(connection, query), tables))
            return rows.aggregate(f"{columns}, {mean}, count(*)", columns).fetchall()
    except TableError as error:
        raise NoChoiceError(str(error)) from None


def _spellings(sources: list[Phase]) -> dict[tuple[str, Label], str]:
    """Return how the plan writes each label that it lists, so that `1e-3` is handed on as it was tried."""
    spellings = {}
    for source in sources:
        for column, labels in source.expect.cells.items():
            spellings.update({(column, label): label_text(label) for label in labels})
        for column, texts in source.matrix.items():
            spellings.update({(column, source.labels({column: text})[column]): text for text in texts})
    return spellings


def _plain_text(column: str, value: object) -> str:
    """Return a value that the plan does not list. It comes from data, and may go into a shell's script."""
    if value is None:
        raise NoChoiceError(f"a row has no {column}.")
    if isinstance(value, float) and value.is_integer() and abs(value) < _LARGEST_WHOLE_NUMBER:
        value = int(value)  # SQL's ceil() gives 64.0, and a script that takes a count wants 64.
    text = label_text(value) if isinstance(value, Label) else str(value)
    if len(text) > _LONGEST_VALUE or shlex.quote(text) != text:
        raise NoChoiceError(
            f"a value of {column} is neither a number nor one plain word. List such values in the matrix or "
            "the `expect.cells` of the phase that gives them."
        )
    return text


def write_choice(phase: Phase, chosen: Chosen, target: Path) -> None:
    """Write a choice's table: one row, with the winner's values and its score."""
    from prereg.artifacts.tables.queries.execution import write_query

    assert phase.choice
    row: dict[str, Label] = {**chosen.winner.values}
    if phase.choice.score and chosen.winner.score is not None:
        row[phase.choice.score] = repr(chosen.winner.score)
    values = []
    for column, value in row.items():
        values.append(f"{literal(value)}::{SQL_TYPES[phase.columns[column].type]} AS {identifier(column)}")
    write_query(f"SELECT {', '.join(values)}", {}, target)
