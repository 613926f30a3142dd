"""Computing an estimate from stored tables."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from prereg.analyses.estimate import Value
from prereg.audit.evidence import Task
from prereg.audit.story import Story
from prereg.errors import PhaseError
from prereg.registry.plan import agree, as_text
from prereg.registry.references import References
from prereg.runner.books import Books
from prereg.runner.pinning import check_pins, drop_bytecode, refuse_newcomers


def measure(books: Books, story: Story, task: Task) -> list[Value]:
    from prereg.analyses.estimation.from_tables import compute

    tables = {phase: books.stacked(phase, tables) for phase, tables in task.tables.items()}
    with _custom_statistic(books, story, task) if task.estimate.function else nullcontext() as function:
        values = compute(books.engine, task.estimate, tables, task.groups, function)
    if found := books.screening.new_secret([value.group for value in values]):
        # Masked labels could no longer be told apart, so a gate might read the wrong group.
        raise PhaseError(
            f"The estimate {task.name} was not recorded: a group's label holds {found}, and labels go into "
            "git. Its tables are kept. Amend the plan to group by another column, or to mend that one."
        )
    withheld = [] if task.estimate.parts else task.withheld
    return [
        Value(group=value.group, note="its cells are blocked or void")
        if any(agree(group, as_text(value.group)) for group in withheld)
        else value
        for value in values
    ]


@contextmanager
def _custom_statistic(books: Books, story: Story, task: Task) -> Iterator[Callable[..., Any]]:
    """The pinned function. Its helpers are forgotten afterwards, as they may change before the next use."""
    import runpy

    check_pins(books.store, story, task.pins)
    drop_bytecode(books.store, task.pins)
    path, _, name = (task.estimate.function or "").rpartition(":")
    reached = References(books.root).reached([path]) - task.pins.keys()
    refuse_newcomers(story, task.name, reached)
    file, search = books.root / path, list(sys.path)
    sys.path[:0] = [str(file.parent), str(books.root), str(books.root / "src")]
    try:
        try:
            function = runpy.run_path(str(file))[name]
        except (Exception, SystemExit) as error:
            raise PhaseError(f"The estimate {task.name} cannot load {name} from {path}: {error!r}") from None
        yield function
    finally:
        sys.path[:] = search
        pinned = {os.path.join(books.root, pin) for pin in task.pins}
        for key, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")) in pinned:
                del sys.modules[key]
