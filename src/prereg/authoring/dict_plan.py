"""A plan that was given as a dict, written out as the files that any other plan has.

Only files that prereg wrote itself are ever replaced.
"""

import inspect
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

from prereg.audit.lineage import Lineage, Version
from prereg.audit.lineage_audit import LineageAudit
from prereg.authoring import function_source
from prereg.errors import PlanError, PreregError, UsageError
from prereg.ledger.disk import read_if_there, read_plain, write_whole
from prereg.registry.format.plan import Plan
from prereg.registry.format.records import PlanEntry
from prereg.registry.pins.differences import describe_mismatch
from prereg.registry.pins.files import pinned_content
from prereg.registry.planfile.yaml_writer import as_yaml
from prereg.workspace.location import has_file
from prereg.workspace.workspace import Workspace

_HEADER = "# Written by prereg from a plan that was passed to it.\n"
_LONGEST_FILE_NAME = 60


class DictPlan:
    """The YAML file and the Python files that stand for a dict. They are in memory until `write`."""

    def __init__(self, workspace: Workspace, plan: Mapping[str, Any], earlier: Lineage | None) -> None:
        """A new plan's files are named for its title. Those of a lineage's plan take the place of its own."""
        self._workspace = workspace
        self._root = workspace.root
        self._files: dict[str, bytes] = {}
        self.path = earlier.current.body.path if earlier else path_for_title(plan)
        self._files[self.path] = (_HEADER + as_yaml(self._to_yaml_value(plan))).encode()

    def _to_yaml_value(self, value: Any) -> Any:
        """Return a value as data that YAML can hold. Raises PlanError for what a plan cannot contain."""
        if hasattr(value, "tolist"):  # Arrays and numbers from numpy or pandas have this.
            value = value.tolist()
        if isinstance(value, Mapping):
            return {self._to_yaml_value(key): self._to_yaml_value(item) for key, item in value.items()}
        if isinstance(value, list | tuple | range):
            return [self._to_yaml_value(item) for item in value]
        if isinstance(value, os.PathLike):
            path = Path(value)
            return str(path.relative_to(self._root) if path.is_relative_to(self._root) else path)
        if type(value) in (str, int, float, bool, type(None)):
            return value
        if inspect.isroutine(inspect.unwrap(value)):
            file = self._module_in_study(value) or self._add_function_file(value)
            return f"{file}:{value.__name__}"
        raise PlanError(
            f"A plan holds text, numbers, lists, dicts, paths and functions, and not {value!r:.60}. "
            "A function's arguments go under `with`."
        )

    def _module_in_study(self, function: Callable[..., Any]) -> str | None:
        """Return the path of the study's module from which a function can be imported, or None."""
        module = inspect.getmodule(function)
        module_file = getattr(module, "__file__", None)
        if not module_file or function.__module__ == "__main__":
            return None
        if getattr(module, function.__name__, None) is not function:
            return None
        file = Path(module_file).resolve()
        if not file.is_relative_to(self._root) or function_source.is_installed(file):
            return None
        return str(file.relative_to(self._root))

    def _add_function_file(self, function: Callable[..., Any]) -> str:
        """Give a function a file of its own, and return the file's path."""
        path = f"runner/{Path(self.path).stem}/call_{function.__name__}.py"
        source = function_source.source_for(function, self._root).encode()
        if path in self._files and self._files[path] != source:
            raise PlanError(
                f"Two different functions in the plan are called {function.__name__}. Rename one."
            )
        self._files[path] = source
        return path

    def repeated_version(
        self, lineage_audit: LineageAudit, reason: str, *, is_amendment: bool
    ) -> Version | None:
        """Return the version of a lineage that this same call has registered before, or None.

        A script or a notebook is run many times, and must not register its plan anew each time. Raises
        UsageError for a new plan that has the lineage's title, but is none of its versions.
        """
        current = lineage_audit.lineage.current
        versions = lineage_audit.lineage.versions
        if is_amendment:
            # A new reason makes a new amendment. It may go back to an earlier version, or be about a
            # registered file that is in no pin.
            versions = [version for version in versions if version.body.reason == reason.strip()]
        if current in versions and self.is_registered_as(current.body):
            self._renew_credentials()
            return current
        for version in reversed(versions):
            if version is not current and self._is_pinned_by(version.body):
                self._workspace.watcher.warning(
                    f"This is entry {lineage_audit.replay.name(version.record)}, "
                    f"which entry {lineage_audit.current_name} has amended since."
                )
                return version
        if is_amendment:
            return None
        raise UsageError(
            f"Entry {lineage_audit.name} has this title, but another plan or other code. To change it, pass "
            f'amends="{lineage_audit.name}" and a reason. To start again beside it, use another title.'
        )

    def is_registered_as(self, entry: PlanEntry) -> bool:
        """Tell whether an entry registered this plan, with the files that it now has."""
        return self._is_pinned_by(entry) and self._pins_are_unchanged(entry)

    def _is_pinned_by(self, entry: PlanEntry) -> bool:
        """Tell whether an entry registered these files. Their credentials are in no pin."""
        pins = {**entry.all_pins(), entry.path: entry.text}
        for path, content in self._files.items():
            if pins.get(path) != sha256(pinned_content(path, content)).hexdigest():
                return False
        return True

    def _renew_credentials(self) -> None:
        """Write again each registered file that holds a key, since that may have been rotated."""
        for path, content in self._files.items():
            if pinned_content(path, content) != content and read_if_there(self._root / path) != content:
                write_whole(self._root / path, content)

    def _pins_are_unchanged(self, entry: PlanEntry) -> bool:
        """Tell whether each of an entry's pinned files that is on this machine still matches its pin."""
        for path, digest in entry.all_pins().items():
            if has_file(self._workspace, path) and describe_mismatch(self._workspace.store, path, digest, ""):
                return False
        return True

    @contextmanager
    def write(self) -> Iterator[Path]:
        """Write the files, and give the plan's path to the block that checks it.

        If the block refuses the plan, the files that were replaced are put back: an entry may pin them.
        """
        before = {path: read_if_there(self._root / path) for path in self._files}
        for path, content in before.items():
            if content and not content.startswith((_HEADER.encode(), function_source.HEADER.encode())):
                raise UsageError(
                    f"This plan would be written to {path}, which prereg did not write. Edit that file and "
                    "register it by name, or give the plan another title."
                )
        changed = [path for path, content in self._files.items() if before[path] != content]
        for path in changed:
            write_whole(self._root / path, self._files[path])
        try:
            yield self._root / self.path
        except PreregError:
            for path in changed:
                if before[path]:
                    write_whole(self._root / path, before[path])
            raise


def lineage_retitled(workspace: Workspace, plan: Mapping[str, Any]) -> Lineage | None:
    """Return the lineage from a dict that an amendment has given this plan's title, or None.

    Raises UsageError if the plan is a lineage's in all but its title and claims. Correcting a notebook's
    title would otherwise register the same plan again, as a second try.
    """
    replay = workspace.replay()
    from_dicts = []
    for lineage in replay.lineages.values():
        content = read_plain(workspace.root / lineage.current.body.path)
        if content.startswith(_HEADER.encode()) and not lineage.stops:
            from_dicts.append(lineage)
    for lineage in from_dicts:
        if any(version.plan.title == plan.get("title") for version in lineage.versions):
            return lineage
    for lineage in from_dicts:
        current = lineage.current
        if DictPlan(workspace, _worded_as(current.plan, plan), lineage).is_registered_as(current.body):
            name = replay.lineage_name(lineage)
            raise UsageError(
                f"Entry {name} is this plan in other words: “{current.plan.title}”. "
                f'To reword it, which is free, pass amends="{name}" and a reason.'
            )
    return None


def _worded_as(registered: Plan, plan: Mapping[str, Any]) -> dict[str, Any]:
    """Return a dict with the title and the claims of a registered plan in place of its own."""
    reworded = {**plan, "title": registered.title}
    hypotheses = plan.get("hypotheses")
    if isinstance(hypotheses, Mapping):
        reworded["hypotheses"] = dict(hypotheses)
        for name, given in hypotheses.items():
            if name in registered.hypotheses and isinstance(given, Mapping) and "claim" in given:
                reworded["hypotheses"][name] = {**given, "claim": registered.hypotheses[name].claim}
    return reworded


def path_for_title(plan: Mapping[str, Any]) -> str:
    """Return the path to which a new plan is written."""
    words = re.findall(r"[^\W_]+", str(plan.get("title", "")).lower())
    name = "-".join(words)[:_LONGEST_FILE_NAME] or "plan"
    return f"analyses/{name}.yaml"
