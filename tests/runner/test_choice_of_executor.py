"""`executor` and `jobs` choose an executor from the registry, or are refused."""

import pytest

from prereg.artifacts.store import Store
from prereg.errors import UsageError
from prereg.runner.executors import create_executor
from prereg.workspace.watcher import Watcher


@pytest.mark.parametrize(("jobs", "chosen"), [(None, "Serial"), (1, "Serial"), (2, "Parallel")])
def test_local_cells_run_in_parallel_only_for_several_jobs(tmp_path, jobs, chosen):
    executor = create_executor("local", jobs, Store(tmp_path), Watcher())
    assert type(executor).__name__ == f"{chosen}Executor"


def test_a_misspelt_executor_is_refused_and_not_taken_for_the_local_one(tmp_path):
    with pytest.raises(UsageError, match=r"There is no executor slrum\. Did you mean slurm\?"):
        create_executor("slrum", None, Store(tmp_path), Watcher())
