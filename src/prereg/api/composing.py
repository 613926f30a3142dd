"""A plan that was given as a dict, as the files that any other plan has."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prereg.api import functions
from prereg.api.adding import Added
from prereg.api.given import Entry
from prereg.errors import PlanError, PreregError, UsageError
from prereg.ledger.disk import read_if_there, write_whole
from prereg.registry.format.records import PlanEntry
from prereg.registry.pins.files import describe_mismatch
from prereg.registry.planfile.yaml_writer import as_yaml

if TYPE_CHECKING:
    from prereg.api.study import Study

_HEADER = "# Written by prereg from a plan that was passed to it.\n"


class Composed:
    def __init__(self, study: Study, plan: Mapping[str, Any], amends: Entry | None) -> None:
        """Writes nothing yet. A plan's files are named for its title, and an amendment takes their place."""
        self._study, self._amends, self._files = study, amends, dict[str, bytes]()
        name = "-".join(re.findall(r"[^\W_]+", str(plan.get("title", "")).lower()))[:60] or "plan"
        self.path = f"analyses/{name}.yaml" if amends is None else study.lineage(amends).current.body.path
        self._files[self.path] = (_HEADER + as_yaml(self._plain(plan))).encode()

    def _plain(self, value: Any) -> Any:
        if hasattr(value, "tolist"):
            value = value.tolist()
        if isinstance(value, Mapping):
            return {self._plain(key): self._plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple | range):
            return [self._plain(item) for item in value]
        if isinstance(value, os.PathLike):
            path = Path(value)
            return str(path.relative_to(self._study.root) if path.is_relative_to(self._study.root) else path)
        if type(value) in (str, int, float, bool, type(None)):
            return value
        if inspect.isroutine(inspect.unwrap(value)):
            return self._reference(value)
        raise PlanError(
            f"A plan holds text, numbers, lists, dicts, paths and functions, and not {value!r:.60}. "
            "A function's arguments go under `with`."
        )

    def _reference(self, function: Callable[..., Any]) -> str:
        """`path.py:name`: where it is, if that is a module of the study's."""
        name, module = function.__name__, inspect.getmodule(function)
        file = Path(getattr(module, "__file__", None) or os.devnull).resolve()
        is_own = function.__module__ != "__main__" and getattr(module, name, None) is function
        if is_own and file.is_relative_to(self._study.root) and not functions.is_installed(file):
            return f"{file.relative_to(self._study.root)}:{name}"
        path, source = (
            f"runner/{Path(self.path).stem}/call_{name}.py",
            functions.source_for(function, self._study.root).encode(),
        )
        if self._files.setdefault(path, source) != source:
            raise PlanError(f"Two different functions in the plan are called {name}. Rename one.")
        return f"{path}:{name}"

    def registered_as(self, reason: str) -> Added | None:
        """A script or a notebook is run many times, and must not register its plan anew each time."""
        study, is_new = self._study, self._amends is None
        if (earlier := study.page.plans().get(self.path) if is_new else self._amends) is None:
            return None
        lineage_audit = study.lineage_audit(earlier)
        for version in reversed(lineage_audit.lineage.versions):
            is_current, name = (
                version is lineage_audit.lineage.current,
                lineage_audit.replay.name(version.record),
            )
            is_repeat = (
                self._has_its_pins(version.body)
                if is_current
                else is_new or version.body.reason == reason.strip()
            )
            if is_repeat and self._is_in(version.body):
                if not is_current:
                    study.watcher.warning(
                        f"This is entry {name}, which entry {lineage_audit.current_name} has amended since."
                    )
                return Added(
                    entry=name, kind=version.record.kind, hash=version.record.hash, lineage=lineage_audit.name
                )
        if is_new:
            raise UsageError(
                f"Entry {lineage_audit.name} has this title, but another plan or other code. To change it, pass "
                f'amends="{lineage_audit.name}" and a reason. To start again beside it, use another title.'
            )
        return None

    def _is_in(self, entry: PlanEntry) -> bool:
        pins = {**entry.all_pins(), entry.path: entry.text}
        return all(pins.get(path) == sha256(content).hexdigest() for path, content in self._files.items())

    def _has_its_pins(self, entry: PlanEntry) -> bool:
        here = (pin for pin in entry.all_pins().items() if self._study.exists(pin[0]))
        return not any(describe_mismatch(self._study.workspace.store, *pin, "") for pin in here)

    @contextmanager
    def written(self) -> Iterator[Path]:
        """If the plan is refused, the files that it replaced are put back: an entry may have pinned them."""
        root = self._study.root
        before = {path: read_if_there(root / path) for path in self._files}
        for path, found in before.items():
            if found and not found.startswith((_HEADER.encode(), functions.HEADER.encode())):
                raise UsageError(
                    f"This plan would be written to {path}, which prereg did not write. Edit that file and "
                    "register it by name, or give the plan another title."
                )
        changed = [path for path, content in self._files.items() if before[path] != content]
        for path in changed:
            write_whole(root / path, self._files[path])
        try:
            yield root / self.path
        except PreregError:
            for path in filter(before.get, changed):
                write_whole(root / path, before[path])
            raise
