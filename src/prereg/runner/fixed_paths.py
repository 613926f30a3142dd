"""Taking a table from a command that always writes it to the same place in the study."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prereg.artifacts.store import Store
from prereg.ledger.disk import locked
from prereg.registry.plan import key_of

REPLACED = "replaced"


@contextmanager
def collecting(root: Path, path: str, folder: Path, out: Path) -> Iterator[None]:
    """Whatever is at `path` when the block ends is copied into `out`, after a crash too.

    A file that was there before is first moved into the attempt's `folder`, so that no old row can pass for
    a new one. Cells that share a path take turns.
    """
    store = Store(root)
    file, old = store.within(root / path), folder / REPLACED / Path(path).name
    with locked(store.local / "locks" / key_of(path)):
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.is_file():
            old.parent.mkdir(exist_ok=True)
            shutil.move(file, old if not old.exists() else old.with_suffix(f".{file.stat().st_mtime_ns}"))
        try:
            yield
        finally:
            if file.is_file():
                shutil.copyfile(file, out / old.name)
            elif old.exists():
                shutil.move(old, file)
