"""Computing an estimate from stored tables."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from prereg.analyses.estimate import Value
from prereg.audit.evidence import Computation
from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import PhaseError
from prereg.registry.format.cells import labels_agree, labels_as_text
from prereg.registry.pins.references import References
from prereg.runner.pin_checks import check_pins, drop_bytecode, refuse_newcomers
from prereg.workspace.workspace import Workspace


def measure(workspace: Workspace, lineage_audit: LineageAudit, task: Computation) -> list[Value]:
    from prereg.analyses.estimation.from_tables import compute

    tables = {phase: workspace.table_expression(phase, tables) for phase, tables in task.tables.items()}
    with (
        _custom_statistic(workspace, lineage_audit, task)
        if task.estimate.function
        else nullcontext() as function
    ):
        values = compute(workspace.engine, task.estimate, tables, task.groups, function)
    if found := workspace.secret_check.new_secret([value.group for value in values]):
        # Masked labels could no longer be told apart, so a gate might read the wrong group.
        raise PhaseError(
            f"The estimate {task.name} was not recorded: a group's label holds {found}, and labels go into "
            "git. Its tables are kept. Amend the plan to group by another column, or to mend that one."
        )
    withheld = [] if task.estimate.parts else task.withheld
    return [
        Value(group=value.group, note="its cells are blocked or void")
        if any(labels_agree(group, labels_as_text(value.group)) for group in withheld)
        else value
        for value in values
    ]


@contextmanager
def _custom_statistic(
    workspace: Workspace, lineage_audit: LineageAudit, task: Computation
) -> Iterator[Callable[..., Any]]:
    """The pinned function. Its helpers are forgotten afterwards, as they may change before the next use."""
    import runpy

    check_pins(workspace.store, lineage_audit, task.pins)
    drop_bytecode(workspace.store, task.pins)
    path, _, name = (task.estimate.function or "").rpartition(":")
    reached = References(workspace.root).reached([path]) - task.pins.keys()
    refuse_newcomers(lineage_audit, task.name, reached)
    file, search = workspace.root / path, list(sys.path)
    sys.path[:0] = [str(file.parent), str(workspace.root), str(workspace.root / "src")]
    try:
        try:
            function = runpy.run_path(str(file))[name]
        except (Exception, SystemExit) as error:
            raise PhaseError(f"The estimate {task.name} cannot load {name} from {path}: {error!r}") from None
        yield function
    finally:
        sys.path[:] = search
        pinned = {os.path.join(workspace.root, pin) for pin in task.pins}
        for key, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")) in pinned:
                del sys.modules[key]
