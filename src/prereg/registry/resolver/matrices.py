"""From a matrix as it is written to its cells."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from prereg.registry.format.cells import MOST_CELLS, Cell, combinations
from prereg.registry.format.graph import PHASES
from prereg.registry.format.placeholders import PLACEHOLDER, texts_in
from prereg.registry.planfile.document import Document, DocumentPart
from prereg.registry.planfile.schema import Choices, PhaseModel, PlanModel
from prereg.words import suggestion


def matrix_values(model: PhaseModel) -> Choices:
    """Return the values of each key, without their settings."""
    return {key: list(values) for key, values in model.matrix.items()}


def size_fault(choices: Mapping[str, list[str]]) -> str | None:
    """Return a message if there are more combinations of these choices than a phase may have."""
    count = math.prod(map(len, choices.values()))
    if count > MOST_CELLS:
        return f"this makes {count:,} cells, and a phase may have {MOST_CELLS:,}."
    return None


def listed_cells(model: PhaseModel, matrix: Choices, part: DocumentPart) -> list[Cell]:
    """Return the cells that `cells` and `exclude` leave, or none if every combination is a cell."""
    for key in matrix:
        if not key.isidentifier():
            part.problem("matrix", f"{key!r} cannot be a placeholder. Use letters, digits and _.")
    if fault := size_fault(matrix):
        part.problem("matrix", fault)
        return []
    if not (model.cells or model.exclude):
        return []
    all_cells = combinations(matrix)
    cells = all_cells
    if model.cells:
        cells = cells_matching(all_cells, model.cells, matrix, partial(part.problem, "cells"))
    _check_patterns(model.exclude, matrix, partial(part.problem, "exclude"))
    cells = [cell for cell in cells if not _matches_any(cell, model.exclude)]
    if not cells:
        part.problem("exclude" if model.exclude else "cells", "this leaves the phase no cell.")
    return cells if len(cells) < len(all_cells) else []


def cells_matching(
    cells: Iterable[Cell], patterns: Sequence[Choices], matrix: Choices, report: Callable[[str], None]
) -> list[Cell]:
    """Return the cells that match any pattern, and report each key or value that the matrix lacks."""
    _check_patterns(patterns, matrix, report)
    return [cell for cell in cells if _matches_any(cell, patterns)]


def _matches_any(cell: Cell, patterns: Sequence[Choices]) -> bool:
    return any(all(cell.get(key) in values for key, values in pattern.items()) for pattern in patterns)


def _check_patterns(patterns: Sequence[Choices], matrix: Choices, report: Callable[[str], None]) -> None:
    for pattern in patterns:
        for key, values in pattern.items():
            if key not in matrix:
                report(f"{key} is not a key of the matrix. {suggestion(key, matrix)}")
                continue
            for value in values:
                if value not in matrix[key]:
                    report(f"{value} is not a value of {key}. {suggestion(value, matrix[key])}")


def settings_used(model: PhaseModel, part: DocumentPart) -> dict[str, Cell]:
    """Return the matrix's settings that the phase fills in somewhere, by `key=value`.

    The others are left out, so that phases can share a matrix and not rerun for each other's settings.
    """
    settings: dict[str, Cell] = {}
    for placeholder in sorted(_placeholders_in(model)):
        key, dot, setting = placeholder.partition(".")
        if not dot:
            continue
        for value, own_settings in model.matrix.get(key, {}).items():
            if setting in own_settings:
                settings.setdefault(f"{key}={value}", {})[placeholder] = own_settings[setting]
            else:
                hint = suggestion(setting, own_settings)
                part.problem(f"matrix.{key}.{value}", f"{value} has no setting {setting}. {hint}")
    return settings


def check_settings_are_used(plan: PlanModel, document: Document) -> None:
    """Report each setting of a matrix that no phase fills in, since the work would run without it."""
    used: set[str] = set()
    for model in plan.phases.values():
        used |= _placeholders_in(model)
        for text in texts_in(model.smoke and model.smoke.model_dump()):
            used.update(PLACEHOLDER.findall(text))
    first_phase_with: dict[str, str] = {}
    for name, model in plan.phases.items():
        for key, values in model.matrix.items():
            for own_settings in values.values():
                for setting in own_settings:
                    first_phase_with.setdefault(f"{key}.{setting}", name)
    for placeholder, name in first_phase_with.items():
        if placeholder not in used:
            advice = f"Write {{{placeholder}}} in a command or under `with`, or remove it."
            document.problem((PHASES, name, "matrix"), f"no phase uses the setting {placeholder}. {advice}")


def _placeholders_in(model: PhaseModel) -> set[str]:
    sources = [model.run, model.file, model.sql, model.options]
    paths = [model.table, model.writes, *model.inputs, *model.hub.values(), *model.expect.files]
    placeholders = set()
    for text in texts_in([sources, paths]):
        placeholders.update(PLACEHOLDER.findall(text))
    return placeholders
