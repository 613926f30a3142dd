"""From a matrix as it is written to its cells."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from prereg.registry.format.cells import MOST_CELLS, Cell, combinations
from prereg.registry.format.placeholders import PLACEHOLDER, texts_in
from prereg.registry.planfile.schema import PhaseModel
from prereg.words import suggestion

Problem = Callable[[str, str], None]
Patterns = Sequence[Mapping[str, list[str]]]


def values_of(given: PhaseModel) -> dict[str, list[str]]:
    """With `cells` and no `matrix`, the cells say what the values are."""
    if given.matrix:
        return {key: list(values) for key, values in given.matrix.items()}
    keys = dict.fromkeys(key for pattern in given.cells for key in pattern)
    return {
        key: list(dict.fromkeys(text for pattern in given.cells for text in pattern.get(key, ())))
        for key in keys
    }


def listed_cells(given: PhaseModel, matrix: dict[str, list[str]], problem: Problem) -> list[Cell]:
    """Empty if every combination is a cell."""
    for key in matrix:
        if not key.isidentifier():
            problem("matrix", f"{key!r} cannot be a placeholder. Use letters, digits and _.")
    if (count := math.prod(map(len, matrix.values()))) > MOST_CELLS:
        problem("matrix", f"this makes {count:,} cells, and a phase may have {MOST_CELLS:,}.")
        return []
    if not (given.cells or given.exclude):
        return []
    cells = combinations(matrix)
    wanted = matching(cells, given.cells, matrix, partial(problem, "cells")) if given.cells else cells
    excluded = matching(cells, given.exclude, matrix, partial(problem, "exclude"))
    unwanted = {tuple(cell.values()) for cell in excluded}
    listed = [cell for cell in wanted if tuple(cell.values()) not in unwanted]
    if not listed:
        problem("exclude" if given.exclude else "cells", "this leaves the phase no cell.")
    return listed if len(listed) < count else []


def matching(
    cells: Iterable[Cell], patterns: Patterns, matrix: Mapping[str, list[str]], problem: Callable[[str], None]
) -> list[Cell]:
    for key, texts in (item for pattern in patterns for item in pattern.items()):
        if key not in matrix:
            problem(f"{key} is not a key of the matrix. {suggestion(key, matrix)}")
            continue
        for text in texts:
            if text not in matrix[key]:
                problem(f"{text} is not a value of {key}. {suggestion(text, matrix[key])}")
    return [
        cell
        for cell in cells
        if any(all(cell.get(key) in texts for key, texts in pattern.items()) for pattern in patterns)
    ]


def settings_used(given: PhaseModel, problem: Problem) -> dict[str, Cell]:
    """Only what the phase fills in, so that a shared matrix does not rerun it for another phase's setting."""
    texts = (
        given.run,
        given.file,
        given.sql,
        given.table,
        *given.inputs,
        *given.hub.values(),
        *given.expect.files,
        *texts_in(given.options),
    )
    used = {name for text in texts for name in PLACEHOLDER.findall(text or "") if "." in name}
    settings: dict[str, Cell] = {}
    for name in sorted(used):
        key, _, setting = name.partition(".")
        for value, own in given.matrix.get(key, {}).items():
            if setting in own:
                settings.setdefault(f"{key}={value}", {})[name] = own[setting]
            else:
                hint = suggestion(setting, own)
                problem(f"matrix.{key}.{value}", f"{value} has no setting {setting}. {hint}")
    return settings
