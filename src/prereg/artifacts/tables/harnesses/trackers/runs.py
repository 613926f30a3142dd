"""A tracker's runs, and the two tables that they make: a row for each run, or for each step of each."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec import Struct

RUNS, STEPS = "runs", "steps"
"""These are the tables that `rows_at` can name."""
FINISHED, FAILED, UNFINISHED, DELETED = "finished", "failed", "unfinished", "deleted"


class TrackedRun(Struct):
    """A run is what a tracker holds on one job."""

    facts: dict[str, Any]
    """These are the columns other than metrics, such as `run` and `params`."""
    status: str | None
    """This is None for a tracker that does not record how a run ended."""
    final: dict[str, Any]
    """This has each metric's value for the whole run, as the tracker itself would show it."""
    steps: dict[int, dict[str, Any]]


def rows_of(runs: Iterable[TrackedRun], table: str, *, partial: bool) -> Iterator[dict[str, Any]]:
    """Yield the rows of one of the two tables.

    A run that did not finish, or was deleted, keeps its row but has no final values. So it can neither
    vanish from an estimate nor count in one. `partial` says that the command which wrote the runs failed.
    """
    for run in runs:
        facts = {**run.facts, "status": run.status}
        if table == STEPS:
            if not run.steps:
                yield {**facts, "step": None}
            for step, metrics in sorted(run.steps.items()):
                is_withheld = run.status == DELETED and not partial
                yield _row({**facts, "step": step}, _without_values(metrics) if is_withheld else metrics)
        elif partial and run.status != FINISHED:
            yield _row(facts, _logged_once(run))
        elif run.status in (FINISHED, None):
            yield _row(facts, run.final)
        else:
            yield _row(facts, _without_values(run.final))


def _logged_once(run: TrackedRun) -> dict[str, Any]:
    """Return the scores that a crashed run gave away. The last point of a curve so far is not its score."""
    counts = Counter(name for metrics in run.steps.values() for name in metrics)
    return {name: value for name, value in run.final.items() if counts[name] <= 1}


def _without_values(metrics: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _without_values(value) if isinstance(value, dict) else None for name, value in metrics.items()
    }


def _row(facts: Mapping[str, Any], metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Return a row. A metric that has the name of another column goes under `metrics`."""
    row = {**metrics, **facts}
    if clashing := {name: value for name, value in metrics.items() if name in facts or name == "metrics"}:
        row["metrics"] = clashing
    return row
