"""Computing an estimate from stored tables, with the user's own statistic if it names one."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from prereg.analyses.estimate import Value
from prereg.artifacts.store import Store
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.verdicts.evidence import Computation
from prereg.errors import PhaseError
from prereg.ledger.disk import write_whole
from prereg.registry.format.cells import labels_agree, labels_as_text
from prereg.registry.format.keys import key_of
from prereg.registry.format.phase import Pins
from prereg.registry.pins.references import References
from prereg.registry.pins.snapshot import RegisteredFiles, Registration
from prereg.runner.pin_checks import check_pins, drop_bytecode, refuse_new_files
from prereg.workspace.workspace import Workspace


def measure(workspace: Workspace, lineage_audit: LineageAudit, computation: Computation) -> list[Value]:
    """Return an estimate's value for each of its groups.

    Raises PhaseError if it cannot be computed or recorded, and IntegrityError if a pinned file has changed.
    """
    from prereg.analyses.estimation.from_tables import compute

    estimate = computation.estimate
    tables = {
        phase: workspace.table_expression(phase, tables) for phase, tables in computation.tables.items()
    }
    with ExitStack() as stack:
        function = None
        if estimate.function:
            function = stack.enter_context(_custom_statistic(workspace, lineage_audit, computation))
        values = compute(workspace.engine, estimate, tables, computation.groups, function)

    if secret := workspace.secret_check.new_secret([value.group for value in values]):
        # Masked labels could no longer be told apart, so a gate might read the wrong group.
        raise PhaseError(
            f"The estimate {computation.name} was not recorded: a group's label holds {secret}, "
            "and labels go into git. Its tables are kept. "
            "Amend the plan to group by another column, or to mend that one."
        )
    if computation.stages:
        values = [computation.stages.corrected(value, computation.stage) for value in values]
    if estimate.parts:
        return values
    return [_unless_withheld(value, computation) for value in values]


def _unless_withheld(value: Value, computation: Computation) -> Value:
    """Return the value, or an unknown in its place if some cell of its group is blocked or void."""
    if any(labels_agree(group, labels_as_text(value.group)) for group in computation.withheld):
        return Value(group=value.group, note="its cells are blocked or void")
    return value


@contextmanager
def _custom_statistic(
    workspace: Workspace, lineage_audit: LineageAudit, computation: Computation
) -> Iterator[Callable[..., Any]]:
    """Check the pins of the user's function, and yield it with its own imports in reach."""
    import runpy

    path, _, name = (computation.estimate.function or "").rpartition(":")
    root = _copy_of_registered_code(workspace, computation.pins) or workspace.root
    if root == workspace.root:
        check_pins(workspace.store, lineage_audit, computation.pins)
        drop_bytecode(workspace.store, computation.pins)
        unpinned = References(root).reached([path]) - computation.pins.keys()
        refuse_new_files(lineage_audit, computation.name, unpinned)

    file = root / path
    import_path = list(sys.path)
    sys.path[:0] = [str(file.parent), str(root), str(root / "src")]
    try:
        try:
            function = runpy.run_path(str(file))[name]
        except (Exception, SystemExit) as error:
            problem = f"The estimate {computation.name} cannot load {name} from {path}: {error!r}"
            raise PhaseError(problem) from None
        yield function
    finally:
        sys.path[:] = import_path
        _forget_modules(root, computation.pins)
        has_strayed = _forget_modules(workspace.root, computation.pins)
    if has_strayed:  # The copy found its way back to the study's own files.
        check_pins(workspace.store, lineage_audit, computation.pins)


def _copy_of_registered_code(workspace: Workspace, pins: Pins) -> Path | None:
    """Return a folder that holds a function's registered files, if some have changed and copies will do.

    Copies will do only for Python in the study, since the function would open anything else where it lies.
    """
    registered = RegisteredFiles(workspace.store, Registration(None, pins))
    if not all(path.endswith(".py") and not path.startswith("..") for path in pins):
        return None
    if not registered.differences():
        return None
    folder = workspace.store.local / "registered" / key_of(pins)
    for path in pins:
        content = registered.content(path)
        if content is None:
            return None
        write_whole(folder / path, content, synced=False)
    drop_bytecode(Store(folder), pins)
    return folder


def _forget_modules(root: Path, pins: Pins) -> bool:
    """Make Python import these files afresh next time, since an amendment may change them before then.

    Return whether any had been imported.
    """
    files = {os.path.abspath(root / path) for path in pins}
    was_imported = False
    for name, module in list(sys.modules.items()):
        # Asking a lazy module for `__file__` itself could make it load.
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and os.path.abspath(file) in files:
            del sys.modules[name]
            was_imported = True
    return was_imported
