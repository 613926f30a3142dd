"""Copies of the tables that a cell read and then wrote to, as a script that resumes from its results does.

The search for copied scores comes later, and needs each table as it was read. A tracer copies it just before
the write. Copies stay in `artifacts/local`, which git ignores.
"""

import os
import shutil
from pathlib import Path

from prereg.artifacts.store import Store
from prereg.registry.format.keys import key_of
from prereg.registry.format.reads import Reads
from prereg.runner.observing.launch import Launch
from prereg.runner.observing.trace import Trace


def table_as_read(store: Store, name: str, digest: str) -> Path:
    """Return where the copy of a file lies, if there is one. `digest` is what a cell's reads have for it."""
    return store.local / "rewritten" / key_of(name, digest) / os.path.basename(name)


def keep_rewritten_tables(launch: Launch, trace: Trace, reads: Reads) -> None:
    """Keep the tracers' copies of a cell's recorded inputs. Those of the plan's own work are dropped."""
    digests = reads.files | reads.other_files
    for (path, stamp), copy in trace.copies.items():
        name = launch.tree.name_of(path)
        stamp_when_read = trace.unlisted.get(path) or launch.state.stamps.get(path)
        if name in digests and stamp == stamp_when_read:
            target = table_as_read(launch.tree.store, name, digests[name])
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(copy, target)
