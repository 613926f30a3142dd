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
_OWN = ("ledger/", "artifacts/shared/", "artifacts/local/", "registry/prereg.", "PREREG.md", ".git/")
REPORT = "report.html"
"""Where `prereg report` writes by default."""
_CLUTTER = ("__pycache__", ".git", ".ipynb_checkpoints")
_MOST_SCANNED_BYTES = 1_000_000
_WORD = re.compile(r"[\w./@+-]+")


def is_own(path: str) -> bool:
    """Whether prereg itself writes this path."""
    return path == REPORT or path.startswith(_OWN) or "../.git/" in path


def is_code(path: Path) -> bool:
    if path.suffix or not path.is_file():
        return has_code_suffix(path.name)
    with path.open("rb") as file:
        return file.read(2) == b"#!"


class References:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._top, self.bounds = repository_top(root), StudyBoundary(root)
        self._direct: dict[tuple[str, tuple[str, ...]], set[str]] = {}

    def reached(self, words: list[str], files: Iterable[str] = (), skip: Iterable[str] = ()) -> set[str]:
        """All that a command's `words` lead to, with `files` and all that those lead to."""
        top = os.path.relpath(self._top, self.root)
        roots = ("", "src") if top == "." else ("", "src", top, f"{top}/src")
        queue = [*files, *self._in_command(words, roots)]
        found: set[str] = set()
        # Python puts the script's folder on its path, and scripts often add a few more.
        folders = {*roots, *(os.path.dirname(path) for path in queue if path.endswith(".py"))}
        for word in words:
            if word.startswith("PYTHONPATH="):
                folders.update(word.removeprefix("PYTHONPATH=").split(":"))
        while queue:
            path = queue.pop()
            if path not in found and not matches(path, skip):
                found.add(path)
                key = (path, tuple(sorted(folders)))
                if key not in self._direct:
                    self._direct[key] = set(self._in_file(*key))
                queue += self._direct[key]
        return found

    def expand(self, pattern: str) -> list[str]:
        """The files that one of a phase's `inputs` stands for."""
        exact = (self.root / pattern).exists()
        tops = [pattern] if exact else glob.glob(pattern, root_dir=self.root, recursive=True)
        found: list[str] = []
        for top in tops:
            found += self._file(top)
            for parent, folders, names in os.walk(self.root / top):
                folders[:] = [name for name in folders if name not in _CLUTTER]
                for name in names:
                    found += self._file(f"{parent}/{name}") if name != ".DS_Store" else ()
        return found

    def _file(self, name: str, folders: Iterable[str] = ("",)) -> Iterator[str]:
        for folder in folders:
            path = os.path.normpath(os.path.join(self.root, folder, name))
            if os.path.isfile(path) and path.startswith(os.path.join(self._top, "")):
                path = os.path.relpath(path, self.root)
                if not is_own(path) and not self._in_environment(path):
                    yield path

    def _in_environment(self, path: str) -> bool:
        """A virtual environment in the repository is software, which attempts record by its versions."""
        return any((self.root / folder / "pyvenv.cfg").exists() for folder in Path(path).parents[:-1])

    def _in_command(self, words: list[str], folders: tuple[str, ...]) -> Iterator[str]:
        for word in words:
            yield from self._file(word.partition("=")[2])
            yield from self._in_text(word, folders)
        for option, value in pairwise(words):
            if option == "-c":
                yield from self._in_python(value.encode(), "", folders)
            elif option == "-m":
                yield from self._module(f"{value}.__main__", folders)

    def _in_text(self, text: str, folders: tuple[str, ...]) -> Iterator[str]:
        if len(text) < 1000:
            yield from self._file(text, folders)
        words = _WORD.findall(text)
        for word in set(words) - {text}:
            # In running text a bare word is seldom a file, and "$HERE/x.py" leaves HERE/x.py.
            if "." in word or "/" in word:
                for name in {word, word.lstrip("/"), word.partition("/")[2]}:
                    yield from self._file(name, folders)
        for option, value in pairwise(words):
            if option == "-m":
                yield from self._module(f"{value}.__main__", folders)

    def _in_file(self, path: str, folders: tuple[str, ...]) -> Iterator[str]:
        file = self.root / path
        is_settings = file.suffix.lower() in _SETTINGS_SUFFIXES
        if not (is_settings or is_code(file)) or file.stat().st_size > _MOST_SCANNED_BYTES:
            return
        content = file.read_bytes()
        folders = (*folders, os.path.dirname(path))
        if file.suffix == ".py" or re.match(rb"#!.*python", content):
            yield from self._in_python(content, os.path.dirname(path), folders)
        else:
            text = re.sub(r"(?m)^\s*#.*$|(?<![-=<])>>?\s*\S+", "", content.decode(errors="replace"))
            yield from self._in_text(text, folders)

    def _in_python(self, content: bytes, package: str, folders: tuple[str, ...]) -> Iterator[str]:
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(content)
        except (SyntaxError, ValueError, RecursionError):  # perhaps written for a newer Python
            text = content.decode(errors="replace")
            for base, names in re.findall(r"(?m)^\s*(?:from\s+([\w.]+)\s+)?import\s+(.*)", text):
                for name in re.findall(r"[\w.*]+", names) or ["*"]:
                    yield from self._module(f"{base}.{name}".strip("."), folders)
            yield from self._in_text(text, folders)
            return
        texts = texts_read(tree)
        bases = {*folders, os.path.dirname(package)}
        named = {os.path.join(base, text.lstrip("/")) for text in texts for base in bases if len(text) < 200}
        folders = (*bases, *(folder for folder in named if os.path.isdir(self.root / folder)))
        for text in texts:
            yield from self._in_text(text, folders)
            if "*" in text and re.fullmatch(r"[\w-][\w./*-]*\.\w+", text):
                yield from self.expand(text)
        for level, module in imports(tree):
            relative_to = os.path.join(package, *[".."] * (level - 1))
            yield from self._module(module, [relative_to] if level else folders)

    def _module(self, module: str, folders: Iterable[str]) -> Iterator[str]:
        parts = module.split(".")
        for stem in filter(None, ("/".join(parts[: end + 1]) for end in range(len(parts)))):
            yield from self._file(f"{stem}.py", folders)
            yield from self._file(f"{stem}/__init__.py", folders)
