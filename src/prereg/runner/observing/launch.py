"""Preparing a cell's command: what keeps it from starting, and what its tracers are told."""

import marshal
import os
import sys
from collections.abc import Collection, Mapping
from pathlib import Path

import msgspec

from prereg import version
from prereg.artifacts.tables.formats import FORMATS
from prereg.registry.format.held_out import FEWEST_TELLING_BYTES, HeldFile
from prereg.registry.format.paths import matches
from prereg.runner.observing import startup
from prereg.runner.observing.file_kinds import FileKind, kind_of
from prereg.runner.observing.programs import Programs, shell_script
from prereg.runner.observing.referee import ReadRules, Referee
from prereg.runner.observing.startup.prereg_tracer import ASK, GO_ON, MARSHAL_VERSION, STOP, TABLE
from prereg.runner.observing.working_tree import TreeState, WorkingTree
from prereg.runner.observing.writers import Writer

_STARTUP_FOLDER = os.path.dirname(os.path.abspath(startup.__file__))
_RULES = "rules"
_MOST_COPIES_AHEAD = 50
"""If more files differ than this, each is copied only when a process asks for it."""

SealTables = tuple[dict[str, str], dict[int, dict[str, str]], str]
"""The arguments of `Seals`, in a form that a tracer can load."""


def seal_tables(root: str, sealed: Mapping[str, HeldFile]) -> SealTables:
    """Return the tables by which these held-out files, and copies of them, are recognised."""
    paths = {}
    contents: dict[int, dict[str, str]] = {}
    for name, file in sealed.items():
        paths[os.path.realpath(os.path.join(root, name))] = name
        if file.size >= FEWEST_TELLING_BYTES:
            contents.setdefault(file.size, {})[file.sha256] = name
    return paths, contents, os.path.join(os.path.abspath(root), "artifacts", "local", "hashes")


def files_in_the_way(
    rules: ReadRules, tree: WorkingTree, differing: Collection[str], command: list[str]
) -> list[str]:
    """Return the changed files that a command is all but sure to read, and that would stop it."""
    if not differing:
        return []
    programs = Programs(Path(tree.root))
    programs.add(command)
    named = {os.path.normpath(word) for word in programs.words}
    pins = set(rules.pins)
    referee = Referee(rules, tree.files)
    blocking = []
    for name in sorted(differing):
        kind = kind_of(name)
        is_named = name in named and kind.is_code_or_settings
        is_input = name in pins and matches(name, rules.inputs)
        is_other_language = bool(programs.untraced) and name in pins and kind is FileKind.CODE
        if (is_named or is_input or is_other_language) and referee.stops(name, tree.path_of(name)):
            blocking.append(name)
    return blocking


class Launch:
    """One command, as it would start in the working tree's present state."""

    def __init__(self, rules: ReadRules, tree: WorkingTree, command: list[str]) -> None:
        self.rules = rules
        self.tree = tree
        self.command = command
        self.state: TreeState = tree.look()
        self.replaced_script: str | None = None
        """The name of the shell script that `traced_command` runs from a copy."""
        self._referee = Referee(rules, tree.files)
        self.seal_tables = seal_tables(rules.root, rules.sealed)

    def written_by_cells(self, names: Collection[str]) -> list[str]:
        """Return those of these changed files that a cell may have written, and not a person."""
        writers = Referee(self.rules, self.tree.files).writers
        written = []
        for name in sorted(names):
            writer = writers.writer_of(self.tree.path_of(name), is_registered=name in self.tree.registered)
            if writer is not Writer.PERSON:
                written.append(name)
        return written

    def _answer(self, name: str, *, may_copy: bool) -> str:
        path = self.tree.path_of(name)
        if may_copy:
            return self._referee.answer(name, path)
        if self._referee.allows(name, path):
            return GO_ON
        return STOP if self._referee.refuses(name, path) else ASK

    def traced_command(self) -> list[str]:
        """Return the command to start.

        A shell reads its script bit by bit as it goes, so a registered script is always run from a copy.
        """
        root = Path(self.tree.root)
        script = shell_script(root, self.command)
        name = os.path.normpath(script.file if script else self.command[0])
        copy = self._copy_of_script(name) if script or "/" in self.command[0] else None
        if copy is None:
            return [_with_startup_folder(word) for word in self.command]
        text = Path(copy).read_bytes()
        script = shell_script(root, self.command, text.partition(b"\n")[0].decode(errors="replace"))
        if script is None or b"BASH_SOURCE" in text:  # That variable would give the copy's place.
            return self.command
        self.replaced_script = name
        return script.command_reading(copy)

    def _copy_of_script(self, name: str) -> str | None:
        is_shell_script = name.endswith((".sh", ".bash")) or shell_script(Path(self.tree.root), self.command)
        if not is_shell_script or name not in self.tree.registered or self.rules.is_free(name):
            return None
        if name not in self.state.differing:
            return self._referee.copy_of(name)
        answer = self._answer(name, may_copy=True)
        return None if answer in (GO_ON, STOP) else answer

    def tracing_variables(self, folder: Path) -> dict[str, str]:
        """Write the tracers' table into `folder`, and return the variables that lead Python to it."""
        (folder / _RULES).write_bytes(msgspec.json.encode(self.rules))
        (folder / TABLE).write_bytes(marshal.dumps(self._table(folder), MARSHAL_VERSION))
        inherited = [os.environ["PYTHONPATH"]] if os.environ.get("PYTHONPATH") else []
        return {"PREREG_TRACE": str(folder), "PYTHONPATH": os.pathsep.join([_STARTUP_FOLDER, *inherited])}

    def _table(self, folder: Path) -> dict[str, object]:
        stamps = {}
        answers = {}
        module_names = set()
        may_copy = len(self.state.differing) <= _MOST_COPIES_AHEAD
        for path, name in self.tree.names.items():
            if self.rules.is_free(name):
                continue
            stamps[path] = self.state.stamps[path]
            if name in self.state.differing:
                answers[path] = self._answer(name, may_copy=may_copy and kind_of(name) is not FileKind.DATA)
            if path.endswith(".py"):
                module_names.add(os.path.basename(path.removesuffix(".py").removesuffix("/__init__")))
        own_package = os.path.dirname(os.path.abspath(version.__file__))
        return {
            "stamps": stamps,
            "answers": answers,
            "seals": self.seal_tables,
            "table_suffixes": tuple(FORMATS),
            "module_names": frozenset(module_names),
            "linked_names": self.tree.linked_names,
            "links": self.tree.links,
            "root": self.tree.root,
            "top": self.tree.top,
            "own_package": os.path.join(own_package, ""),
            "own_folders": self.tree.own_folders + self.rules.private_folders,
            "runner_group": os.getpgrp(),
            "referee": [*_referee_command(os.path.dirname(own_package)), str(folder / _RULES)],
        }


def _referee_command(import_folder: str) -> list[str]:
    """Return a command that runs the referee in prereg's own Python, untouched by the cell's variables."""
    paths = [import_folder, *(entry for entry in sys.path if os.path.isabs(entry) and "-packages" in entry)]
    program = f"import sys; sys.path += {paths!r}; from {Referee.__module__} import main; main()"
    return [sys.executable, "-I", "-c", program]


def _with_startup_folder(word: str) -> str:
    """Keep a command such as `env PYTHONPATH=src python x.py` from leaving the tracer out."""
    if word.startswith("PYTHONPATH=") and " " not in word:
        return f"PYTHONPATH={_STARTUP_FOLDER}{os.pathsep}{word.removeprefix('PYTHONPATH=')}"
    return word
