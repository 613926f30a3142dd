"""The files of a repository that a command names, and those that they import or name in turn.

This reads code and never runs it. A path that is only put together at run time cannot be seen, which
is what `inputs` is for.
"""

import ast
import glob
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from prereg.artifacts.boundary import StudyBoundary, repository_top
from prereg.registry.format.paths import has_code_suffix, matches
from prereg.registry.pins.python_source import imports, texts_read

_SETTINGS_SUFFIXES = frozenset((".yaml", ".yml", ".toml", ".cfg", ".ini", ".json"))
_OWN_PATHS = ("ledger/", "artifacts/shared/", "artifacts/local/", "registry/prereg.", "PREREG.md", ".git/")
REPORT = "report.html"
"""Where `prereg report` writes by default."""
_CLUTTER_FOLDERS = ("__pycache__", ".git", ".ipynb_checkpoints")
_MOST_SCANNED_BYTES = 1_000_000
_LONGEST_FILE_NAME = 1000
_LONGEST_FOLDER_NAME = 200
_WORD = re.compile(r"[\w./@+-]+")
_COMMENT_OR_REDIRECTION = re.compile(r"(?m)^\s*#.*$|(?<![-=<])>>?\s*\S+")
_IMPORT_LINE = re.compile(r"(?m)^\s*(?:from\s+([\w.]+)\s+)?import\s+(.*)")
_FILE_PATTERN = re.compile(r"[\w-][\w./*-]*\.\w+")

_Folders = tuple[str, ...]
"""The folders, relative to the study, in which a name is looked for."""


def is_own(path: str) -> bool:
    """Return whether prereg itself, or git, writes this path."""
    return path == REPORT or path.startswith(_OWN_PATHS) or "../.git/" in path


def is_code(path: Path) -> bool:
    """Return whether a file is code, by its suffix or, if it has none, by a `#!` at its start."""
    if path.suffix or not path.is_file():
        return has_code_suffix(path.name)
    with path.open("rb") as file:
        return file.read(2) == b"#!"


class References:
    """Finds the files that a command depends on. Paths are relative to the study, but for outside inputs."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.bounds = StudyBoundary(root)
        self._top = repository_top(root)
        self._direct_references: dict[tuple[str, _Folders], set[str]] = {}

    def reached(self, words: list[str], files: Iterable[str] = (), skip: Iterable[str] = ()) -> set[str]:
        """Return all that a command's `words` lead to, with `files` and all that those lead to.

        A file that matches a pattern in `skip` is left out, and is not searched.
        """
        roots = self._source_roots()
        queue = [*files, *self._in_command(words, roots)]
        folders = _search_path(roots, queue, words)
        reached: set[str] = set()
        while queue:
            path = queue.pop()
            if path in reached or matches(path, skip):
                continue
            reached.add(path)
            if (path, folders) not in self._direct_references:
                self._direct_references[path, folders] = set(self._in_file(path, folders))
            queue += self._direct_references[path, folders]
        return reached

    def expand(self, pattern: str) -> list[str]:
        """Return the files that one of a phase's `inputs` stands for: a file, a folder or a pattern."""
        if (self.root / pattern).exists():
            starts = [pattern]
        else:
            starts = glob.glob(pattern, root_dir=self.root, recursive=True)
        files: list[str] = []
        for start in starts:
            files += self._input_file(start, pattern)
            for parent, folders, names in os.walk(self.root / start, followlinks=True):
                folders[:] = [name for name in folders if _is_worth_entering(parent, name)]
                if os.path.islink(parent) and not self.bounds.holds(parent):
                    folders.clear()  # One file is enough to have it refused, and the disk may be large.
                    names = _first_file_below(parent)
                for name in names:
                    if name != ".DS_Store":
                        files += self._input_file(f"{parent}/{name}", pattern)
        return files

    def _input_file(self, name: str, pattern: str) -> list[str]:
        """Return the file of this name, if it is one. One outside the repository keeps its absolute path."""
        if os.path.isabs(pattern):
            return [os.path.normpath(name)] if os.path.isfile(name) else []
        return list(self._files_named(name))

    def _source_roots(self) -> _Folders:
        top = os.path.relpath(self._top, self.root)
        return ("", "src") if top == "." else ("", "src", top, f"{top}/src")

    def _files_named(self, name: str, folders: Iterable[str] = ("",)) -> Iterator[str]:
        """Yield the file of this name in each folder that has one, if it is the researcher's to pin."""
        for folder in folders:
            absolute = os.path.normpath(os.path.join(self.root, folder, name))
            if os.path.isfile(absolute) and absolute.startswith(os.path.join(self._top, "")):
                path = os.path.relpath(absolute, self.root)
                if not is_own(path) and not self._is_in_environment(path):
                    yield path

    def _is_in_environment(self, path: str) -> bool:
        """A virtual environment in the repository is software, which attempts record by its versions."""
        return any((self.root / folder / "pyvenv.cfg").exists() for folder in Path(path).parents[:-1])

    def _in_command(self, words: list[str], folders: _Folders) -> Iterator[str]:
        for word in words:
            yield from self._files_named(word.partition("=")[2])
            yield from self._in_text(word, folders)
        for option, value in pairwise(words):
            if option == "-c":
                yield from self._in_python(value.encode(), "", folders)
            elif option == "-m":
                yield from self._module_files(f"{value}.__main__", folders)

    def _in_text(self, text: str, folders: _Folders) -> Iterator[str]:
        if len(text) < _LONGEST_FILE_NAME:
            yield from self._files_named(text, folders)
        words = _WORD.findall(text)
        for word in set(words) - {text}:
            # In running text a bare word is seldom a file, and "$HERE/x.py" leaves HERE/x.py.
            if "." in word or "/" in word:
                for name in {word, word.lstrip("/"), word.partition("/")[2]}:
                    yield from self._files_named(name, folders)
        for option, value in pairwise(words):
            if option == "-m":
                yield from self._module_files(f"{value}.__main__", folders)

    def _in_file(self, path: str, folders: _Folders) -> Iterator[str]:
        file = self.root / path
        is_settings = file.suffix.lower() in _SETTINGS_SUFFIXES
        if not (is_settings or is_code(file)) or file.stat().st_size > _MOST_SCANNED_BYTES:
            return
        content = file.read_bytes()
        folders = (*folders, os.path.dirname(path))
        if file.suffix == ".py" or re.match(rb"#!.*python", content):
            yield from self._in_python(content, os.path.dirname(path), folders)
        else:
            # A file that a comment names is not read, and neither is one that output is sent to.
            text = _COMMENT_OR_REDIRECTION.sub("", content.decode(errors="replace"))
            yield from self._in_text(text, folders)

    def _in_python(self, content: bytes, package: str, folders: _Folders) -> Iterator[str]:
        """Yield the files that some Python imports or names. `package` is the folder that it lies in."""
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(content)
        except (SyntaxError, ValueError, RecursionError):  # It may be written for a newer Python.
            yield from self._in_unparsed_python(content.decode(errors="replace"), folders)
            return
        texts = texts_read(tree)
        folders = self._with_named_folders({*folders, os.path.dirname(package)}, texts)
        for text in texts:
            yield from self._in_text(text, folders)
            if "*" in text and _FILE_PATTERN.fullmatch(text):
                yield from self.expand(text)
        for level, module in imports(tree):
            if level:
                relative_to = os.path.join(package, *[".."] * (level - 1))
                yield from self._module_files(module, [relative_to])
            else:
                yield from self._module_files(module, folders)

    def _with_named_folders(self, folders: set[str], texts: set[str]) -> _Folders:
        """Add the folders that a script names, since it may put them on its path or join names to them."""
        named: set[str] = set()
        for text in texts:
            if len(text) < _LONGEST_FOLDER_NAME:
                named.update(os.path.join(folder, text.lstrip("/")) for folder in folders)
        return (*folders, *(folder for folder in named if os.path.isdir(self.root / folder)))

    def _in_unparsed_python(self, text: str, folders: _Folders) -> Iterator[str]:
        for base, names in _IMPORT_LINE.findall(text):
            for name in re.findall(r"[\w.*]+", names) or ["*"]:
                yield from self._module_files(f"{base}.{name}".strip("."), folders)
        yield from self._in_text(text, folders)

    def _module_files(self, module: str, folders: Iterable[str]) -> Iterator[str]:
        """Yield the files that importing a dotted name runs: those of its packages, and its own."""
        parts = module.split(".")
        for count in range(1, len(parts) + 1):
            if stem := "/".join(parts[:count]):
                yield from self._files_named(f"{stem}.py", folders)
                yield from self._files_named(f"{stem}/__init__.py", folders)


def _is_worth_entering(parent: str, name: str) -> bool:
    """Return whether a folder is neither clutter nor a link back to one that leads to it."""
    if name in _CLUTTER_FOLDERS:
        return False
    folder = Path(parent, name)
    return not folder.is_symlink() or not any(folder.samefile(above) for above in folder.parents)


def _first_file_below(folder: str) -> list[str]:
    """Return the path, from this folder, of one file in it at any depth, or none if it has no file."""
    for parent, _, names in os.walk(folder):
        if names:
            return [os.path.relpath(os.path.join(parent, names[0]), folder)]
    return []


def _search_path(roots: _Folders, files: list[str], words: list[str]) -> _Folders:
    """Return where a command's imports are looked for: the roots, its scripts' folders, and PYTHONPATH."""
    folders = set(roots)
    folders.update(os.path.dirname(path) for path in files if path.endswith(".py"))
    for word in words:
        if word.startswith("PYTHONPATH="):
            folders.update(word.removeprefix("PYTHONPATH=").split(":"))
    return tuple(sorted(folders))
