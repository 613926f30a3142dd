"""The Python API, which the command line calls too. It returns data, and never prints or exits.

Start with `study.py`. Each method of `Study` opens a `Workspace` and passes it to a function in the module
for its subject: `previews` and `registration` for plans, `remarks` for other entries, `runs`, `gates`,
`reproductions`, `audits`, `reports`, `archives`, `history` and `queries`. Whatever adds an entry goes through
`entries`, and whatever appends ends in `commits`. `arguments` reads what callers pass, and `logs` takes the
messages. Only `new_study`, which returns a `Study`, imports `study`.

The names below are those of the package `prereg`. This is the one `__init__.py` that gathers names.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from prereg.api.entries import Added, Filing
from prereg.api.gates import GateAnswer, require_gate
from prereg.api.new_study import demo, init
from prereg.api.queries import Rows
from prereg.api.reproductions import Reproduced
from prereg.api.runs import Outcome
from prereg.api.study import Study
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
from prereg.verify.assurance import Trust
from prereg.workspace.entries.seals import Sealing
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
    "Reproduced",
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
    # These names load numpy or Pydantic, which most commands do without. Each is imported on first use.
    _HEAVY = {
        "power": "prereg.power.analysis",
        "Assumptions": "prereg.power.assumptions",
        "plan_schema": "prereg.registry.json_schema",
    }

    def __getattr__(name: str) -> object:
        if name in _HEAVY:
            return getattr(import_module(_HEAVY[name]), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
