"""Running finished cells again, apart from the results, and judging what came of it.

A reproduction has a lineage of its own. There the cells that it runs again start with no attempt, and every
other finished cell is adopted from the original. Nothing in the original's audit reads that lineage. So a
reproduction feeds no verdict, opens no gate and lowers no standing, however it comes out.

Records say which attempts were run again, and how many of their rows came back. All else is worked out here.
"""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from prereg.audit.lineage import Attempt, Lineage, Version
from prereg.audit.verdicts.evaluator import Evaluator
from prereg.audit.verdicts.gates import Late
from prereg.ledger.record import Record
from prereg.registry.format.graph import PHASES, Node, names_of
from prereg.registry.format.records import AttemptsByCell, Reproduction, Result

ReproductionOutcome = Literal["agrees", "holds", "differs", "unfinished"]
"""The rows agree; or they do not, but the verdicts hold; or neither; or cells are left to run."""
_NOT_DECIDED = ("pending", "untested")


class VerdictPair(Struct):
    """How a gate or hypothesis came out when the reproduction began, and how it does on the new rows."""

    original: str
    reproduced: str
    holds: bool
    """Whether the two are the same, in each group too."""


class ReproductionSummary(Struct, kw_only=True):
    """What one reproduction found. A `file` phase is only copied, so it is in none of the counts."""

    hash: str
    time: str
    author: str
    outcome: ReproductionOutcome = "unfinished"
    cells_finished: int = 0
    """How many cells the plan had finished."""
    cells_chosen: int = 0
    cells_reproduced: int = 0
    rows: int = 0
    """The rows that were compared. Of two tables, the longer counts."""
    same_rows: int = 0
    uncompared_rows: int = 0
    """The rows whose original was not on the machine, and that are not exactly the same."""
    outputs: int = 0
    """How many of the reproduced cells have no table, and so are compared byte for byte."""
    same_outputs: int = 0
    verdicts: dict[str, VerdictPair] = {}
    """Each gate and hypothesis that had been decided, and that reads new rows."""


def reproduction_lineage(original: Lineage, version: Version, record: Record, body: Reproduction) -> Lineage:
    """Return the original as it now stands, less the cells that are to run again.

    Raises KeyError if the record names anything but a cell's finished attempt.
    """
    list(_attempts_named(original, body.again))  # Looking the attempts up checks them.
    lineage = _adopting(original, version, [body.reused], f":{record.hash}")
    lineage.reproduces = record, body
    return lineage


def _adopting(original: Lineage, version: Version, choices: list[AttemptsByCell], side: str) -> Lineage:
    """Return a lineage beside the original, in which these attempts stand whatever their cells now read."""
    phases = {name: replace(phase, adopted={}) for name, phase in version.plan.phases.items()}
    adopted = [found for choice in choices for found in _attempts_named(original, choice)]
    for name, label, attempt in adopted:
        phases[name].adopted[label] = attempt.record.hash
    body = replace(version.body, plan=replace(version.plan, phases=phases), kept=[], proof=None)

    lineage = Lineage(Version(version.record, body), original, side)
    for _, _, attempt in adopted:
        lineage.adopt(attempt, lineage.current)
    lineage.overrides = list(original.overrides)
    lineage.stops = list(original.stops)
    lineage.measured = dict(original.measured)  # The very same rows give the very same estimates.
    return lineage


def _attempts_named(original: Lineage, choice: AttemptsByCell) -> Iterator[tuple[str, str, Attempt]]:
    """Yield the phase, the cell's label and the attempt for each that a record names."""
    for name, cells in choice.items():
        for label, digest in cells.items():
            attempts = original.attempts_at(name, label)
            finished = {attempt.record.hash: attempt for attempt in attempts if attempt.status == "done"}
            yield name, label, finished[digest]


def reproduced_results(lineage: Lineage) -> Iterator[tuple[str, Result, Result | None]]:
    """Yield the phase, the original result and any new one, for each cell that a reproduction chose."""
    assert lineage.original and lineage.reproduces
    outputs = Evaluator.latest(lineage, lineage.current.graph).outputs
    for name, label, attempt in _attempts_named(lineage.original, lineage.reproduces[1].again):
        assert attempt.result
        yield name, attempt.result, outputs.finished(name).get(label)


def summarise_reproduction(lineage: Lineage, late_groups: Late) -> ReproductionSummary:
    """Return what the reproduction in this lineage found. `late_groups` are those of its original."""
    assert lineage.reproduces
    record, body = lineage.reproduces
    summary = ReproductionSummary(hash=record.hash, time=record.time, author=record.author)
    phases = lineage.current.plan.phases
    for name, cells in body.reused.items():
        if phases[name].kind != "file":
            summary.cells_finished += len(cells)
    for name, old, new in reproduced_results(lineage):
        if phases[name].kind != "file":
            _count_cell(summary, old, new)
    summary.verdicts = _compare_verdicts(lineage, late_groups)
    summary.outcome = _outcome(summary)
    return summary


def _count_cell(summary: ReproductionSummary, old: Result, new: Result | None) -> None:
    summary.cells_finished += 1
    summary.cells_chosen += 1
    if new is None:
        return
    summary.cells_reproduced += 1
    if old.table is None or new.table is None:
        summary.outputs += 1
        summary.same_outputs += old.output == new.output
        return
    rows = max(old.table.rows, new.table.rows)
    same_rows = rows if old.table.digest == new.table.digest else new.same_rows
    if same_rows is None:
        summary.uncompared_rows += rows
    else:
        summary.rows += rows
        summary.same_rows += same_rows


def _compare_verdicts(lineage: Lineage, late_groups: Late) -> dict[str, VerdictPair]:
    assert lineage.original and lineage.reproduces
    _, body = lineage.reproduces
    then = _adopting(lineage.original, lineage.current, [body.again, body.reused], lineage.side)
    before = Evaluator.latest(then, then.current.graph, late_groups)
    after = Evaluator.latest(lineage, lineage.current.graph, late_groups)
    pairs = {}
    for decision in after.graph.decisions:
        old = before.verdict(decision)
        if old.verdict not in _NOT_DECIDED and _is_tested_again(after, body.again, decision):
            new = after.verdict(decision)
            holds = (old.verdict, old.groups) == (new.verdict, new.groups)
            pairs[decision.name] = VerdictPair(old.verdict, new.verdict, holds)
    return pairs


def _is_tested_again(evaluator: Evaluator, again: AttemptsByCell, decision: Node) -> bool:
    """Return whether a decision's estimates read new rows, and wait for no more."""
    graph = evaluator.graph
    for name in names_of(PHASES, graph.reads(decision)):
        if not again.get(name, {}).keys() <= evaluator.outputs.finished(name).keys():
            return False
    for estimate in graph.estimates_read(decision):
        for leaf in graph.plan.estimates[estimate].leaves():
            cells = [graph.labels(leaf.source)[label] for label in again.get(leaf.source, ())]
            if graph.plan.phases[leaf.source].kind != "file" and any(map(leaf.admits, cells)):
                return True
    return False


def _outcome(summary: ReproductionSummary) -> ReproductionOutcome:
    pairs = summary.verdicts.values()
    if any(not pair.holds and pair.reproduced != "pending" for pair in pairs):
        return "differs"
    if summary.cells_reproduced < summary.cells_chosen or not all(pair.holds for pair in pairs):
        return "unfinished"
    # Logs and checkpoints seldom come out byte for byte, so they count only where there are no rows.
    if summary.rows or summary.uncompared_rows:
        is_the_same = summary.same_rows == summary.rows and not summary.uncompared_rows
    else:
        is_the_same = summary.same_outputs == summary.outputs
    if is_the_same:
        return "agrees"
    return "holds" if pairs else "differs"
