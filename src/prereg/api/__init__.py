"""The Python API, which the command line calls too. It returns data, and never prints or exits."""

from importlib import import_module
from typing import TYPE_CHECKING

from prereg.api.adding import Added, Filing
from prereg.api.demonstration import demo
from prereg.api.guard import require_gate
from prereg.api.querying import Rows
from prereg.api.running import GateAnswer, Outcome
from prereg.api.scaffold import init
from prereg.api.sealing import Sealing
from prereg.api.study import Study
from prereg.api.witnessing import Trust
from prereg.errors import (
    GateError,
    IntegrityError,
    PhaseError,
    PlanError,
    PreregError,
    TableError,
    UsageError,
)
from prereg.report.audits import Audit
from prereg.workspace.watcher import Watcher

__all__ = [
    "Added",
    "Assumptions",
    "Audit",
    "Filing",
    "GateAnswer",
    "GateError",
    "IntegrityError",
    "Outcome",
    "PhaseError",
    "PlanError",
    "PreregError",
    "Rows",
    "Sealing",
    "Study",
    "TableError",
    "Trust",
    "UsageError",
    "Watcher",
    "demo",
    "init",
    "plan_schema",
    "power",
    "require_gate",
]

if TYPE_CHECKING:
    from prereg.power.analysis import power
    from prereg.power.assumptions import Assumptions
    from prereg.registry.json_schema import plan_schema
else:
    _HEAVY = {
        "power": "prereg.power.analysis",
        "Assumptions": "prereg.power.assumptions",
        "plan_schema": "prereg.registry.json_schema",
    }

    def __getattr__(name: str) -> object:
        if name in _HEAVY:
            return getattr(import_module(_HEAVY[name]), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
