"""The names that a plug-in imports to define a phase type. docs/how-to/plugins.md shows how they are used."""

from prereg.artifacts.columns import Column
from prereg.artifacts.tables.rows import Row
from prereg.errors import PhaseError, TableError
from prereg.registry.format.phase import Outline
from prereg.registry.phases.job import Job
from prereg.registry.phases.phase_type import (
    DatasetName,
    Incidental,
    ModelName,
    PhaseName,
    PhaseType,
    SettingError,
    StudyFile,
    Upstream,
)
from prereg.registry.phases.row_phase import RowPhase

__all__ = [
    "Column",
    "DatasetName",
    "Incidental",
    "Job",
    "ModelName",
    "Outline",
    "PhaseError",
    "PhaseName",
    "PhaseType",
    "Row",
    "RowPhase",
    "SettingError",
    "StudyFile",
    "TableError",
    "Upstream",
]
