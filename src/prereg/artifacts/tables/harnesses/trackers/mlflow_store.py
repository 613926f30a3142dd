"""MLflow's local stores: an SQLite file, or a folder such as `mlruns`.

MLflow's client writes to any store that it opens, and migrates an old one, so it is given a copy.
"""

import re
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from prereg.artifacts.tables.files.folders import parts_of
from prereg.artifacts.tables.harnesses.trackers.runs import DELETED, FAILED, FINISHED, UNFINISHED, TrackedRun
from prereg.errors import FileFault

_STATUSES = {"FINISHED": FINISHED, "FAILED": FAILED, "KILLED": FAILED}
_RUN_FOLDER = re.compile(r"(?:\.trash/)?[^/]+/([0-9a-f]{32})(?=/)")


def read_runs(path: Path) -> list[TrackedRun]:
    """Return every run of every experiment, deleted ones too."""
    from mlflow import MlflowClient
    from mlflow.entities import ViewType

    with TemporaryDirectory(prefix="prereg-") as folder:
        copy = Path(folder, "store")
        stored_ids = _copy_folder(path, copy) if path.is_dir() else _copy_database(path, copy)
        client = MlflowClient(copy.as_uri() if path.is_dir() else f"sqlite:///{copy}")
        runs = []
        for experiment in _all_pages(client.search_experiments, view_type=ViewType.ALL):
            ids = [experiment.experiment_id]
            for run in _all_pages(client.search_runs, experiment_ids=ids, run_view_type=ViewType.ALL):
                runs.append((run.info.start_time or 0, run.info.run_id, _tracked(client, experiment, run)))
    if skipped := stored_ids.difference(run_id for _, run_id, _ in runs):
        raise FileFault(f"holds the run {min(skipped)}, which MLflow cannot read. Restore its meta.yaml.")
    return [run for _, _, run in sorted(runs, key=lambda item: item[:2])]


def _copy_folder(path: Path, copy: Path) -> set[str]:
    """Copy a store without its artifacts, and return the ids of its runs."""
    ids = set()
    for part in parts_of(path):
        (copy / part).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path / part, copy / part)
        if run := _RUN_FOLDER.match(part):
            ids.add(run[1])
            # MLflow needs these, and git keeps no empty folder.
            for name in ("metrics", "params", "artifacts"):
                (copy / run[0] / name).mkdir(exist_ok=True)
    return ids


def _copy_database(path: Path, copy: Path) -> set[str]:
    """Copy a database, bring the copy up to the installed MLflow's schema, and return the ids of its runs."""
    from mlflow import db

    shutil.copyfile(path, copy)
    for suffix in ("-journal", "-wal"):
        journal = path.with_name(path.name + suffix)
        if journal.is_file() and journal.stat().st_size:
            raise FileFault(f"is being written to, as {journal.name} shows. Read it once that has ended.")
    try:
        with closing(sqlite3.connect(copy)) as connection:
            ids = {run_id for (run_id,) in connection.execute("SELECT run_uuid FROM runs")}
    except sqlite3.DatabaseError as error:
        raise FileFault(f"is not an MLflow database: {error}.") from None
    db.commands.main(["upgrade", f"sqlite:///{copy}"], standalone_mode=False)
    return ids


def _all_pages(search: Callable[..., Any], **query: Any) -> Iterator[Any]:
    token = None
    while True:
        page = search(**query, page_token=token)
        yield from page
        token = page.token
        if not token:
            return


def _tracked(client: Any, experiment: Any, run: Any) -> TrackedRun:
    """Return a run. A metric's final value is the one that was written last at its highest step."""
    final = {}
    steps: dict[int, dict[str, Any]] = {}
    for name in sorted(run.data.metrics):
        history = client.get_metric_history(run.info.run_id, name)
        for point in sorted(history, key=lambda point: (point.step, point.timestamp)):
            final[name] = steps.setdefault(point.step, {})[name] = point.value
    facts = {
        "run": run.info.run_id,
        "name": run.info.run_name,
        "experiment": experiment.name,
        "params": run.data.params,
        "tags": run.data.tags,
    }
    is_deleted = DELETED in (run.info.lifecycle_stage, experiment.lifecycle_stage)
    return TrackedRun(
        facts, DELETED if is_deleted else _STATUSES.get(run.info.status, UNFINISHED), final, steps
    )
