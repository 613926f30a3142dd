"""The study files that a command names, and those that they import or name in turn.

This reads code and never runs it. A path that is only put together at run time cannot be seen, which
is what `inputs` is for.
"""

import ast
import glob
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path

CODE_SUFFIXES = frozenset(
    (".py", ".sh", ".bash", ".zsh", ".sbatch", ".slurm", ".smk", ".r", ".jl", ".js", ".mjs", ".ts", ".rb")
) | {".pl", ".lua", ".sql", ".c", ".cc", ".cpp", ".cu", ".h", ".rs", ".go"}
_SETTINGS_SUFFIXES = frozenset((".yaml", ".yml", ".toml", ".cfg", ".ini", ".json"))
_OWN = ("ledger/", "artifacts/shared/", "artifacts/local/", "registry/prereg.", "PREREG.md", ".git/")
_MOST_SCANNED_BYTES = 1_000_000
_WORD = re.compile(r"[\w./@+-]+")
_WRITERS = frozenset(("write_text", "write_bytes", "touch", "unlink", "savefig", "to_csv", "to_parquet"))


def is_own(path: str) -> bool:
    """Whether prereg itself writes this path."""
    return path.startswith(_OWN)


def is_code(path: Path) -> bool:
    if path.suffix or not path.is_file():
        return path.suffix.lower() in CODE_SUFFIXES
    with path.open("rb") as file:
        return file.read(2) == b"#!"


def matches(path: str, patterns: Iterable[str]) -> bool:
    return any(
        fnmatchcase(path, pattern) or path.startswith(f"{pattern.rstrip('/')}/") for pattern in patterns
    )


class References:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._direct: dict[tuple[str, tuple[str, ...]], set[str]] = {}

    def reached(self, words: list[str], files: Iterable[str] = (), skip: Iterable[str] = ()) -> set[str]:
        """All that a command's `words` lead to, with `files` and all that those lead to."""
        queue = [*files, *self._in_command(words, ("", "src"))]
        found: set[str] = set()
        # Python puts the script's folder on its path, and scripts often add a few more.
        folders = {"", "src", *(os.path.dirname(path) for path in queue if path.endswith(".py"))}
        folders.update(
            part for word in words if word.startswith("PYTHONPATH=") for part in word[11:].split(":")
        )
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
                folders[:] = [
                    name for name in folders if name not in ("__pycache__", ".git", ".ipynb_checkpoints")
                ]
                found += [
                    path for name in names if name != ".DS_Store" for path in self._file(f"{parent}/{name}")
                ]
        return found

    def _file(self, name: str, folders: Iterable[str] = ("",)) -> Iterator[str]:
        for folder in folders:
            path = os.path.normpath(os.path.join(self.root, folder, name))
            if os.path.isfile(path) and path.startswith(inside := os.path.join(self.root, "")):
                path = path.removeprefix(inside)
                if not is_own(path) and not self._in_environment(path):
                    yield path

    def _in_environment(self, path: str) -> bool:
        """A virtual environment inside the study is software, which attempts record by its versions."""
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
        texts = set(_texts_read(tree)) - _texts_written(tree)
        bases = {*folders, os.path.dirname(package)}
        named = {os.path.join(base, text.lstrip("/")) for text in texts for base in bases if len(text) < 200}
        folders = (*bases, *(folder for folder in named if os.path.isdir(self.root / folder)))
        for text in texts:
            yield from self._in_text(text, folders)
            if "*" in text and re.fullmatch(r"[\w-][\w./*-]*\.\w+", text):
                yield from self.expand(text)
        for level, module in _imports(tree):
            yield from self._module(
                module, [os.path.join(package, *[".."] * (level - 1))] if level else folders
            )

    def _module(self, module: str, folders: Iterable[str]) -> Iterator[str]:
        parts = module.split(".")
        for end in range(len(parts) + 1):
            stem = "/".join(parts[:end])
            for name in (f"{stem}.py", f"{stem}/__init__.py") if stem else ():
                yield from self._file(name, folders)


def _imports(tree: ast.AST) -> Iterator[tuple[int, str]]:
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from ((0, alias.name) for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                yield from ((level, f"{module}.{alias.name}" if module else alias.name) for alias in names)
                if level:
                    yield level, "__init__"
            case ast.Call(args=[ast.Constant(value=str(name)), *_]):
                if _called(node) in ("import_module", "__import__", "run_module"):
                    yield len(name) - len(name.lstrip(".")), name.lstrip(".")


def _called(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _texts_read(node: ast.AST) -> Iterator[str]:
    """Each string in the code that might name a file. Unknown parts of a path become `*`."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    if (text := _path_text(node)).strip("*/") and "\0" not in text:
        yield text
        yield text.lstrip("*/")
    for child in ast.iter_child_nodes(node):
        yield from _texts_read(child)


def _texts_written(tree: ast.AST) -> set[str]:
    """The strings that name a file which the code writes, such as a log or a cache."""
    nodes = list(ast.walk(tree))
    assigned: dict[str, list[ast.expr]] = {}
    for node in nodes:
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            assigned.setdefault(node.targets[0].id, []).append(node.value)
    targets = [part for node in nodes if isinstance(node, ast.Call) for part in _written(node)]
    for target in list(targets):
        if isinstance(target, ast.Name) and len(assigned.get(target.id, ())) == 1:
            targets += assigned[target.id]
    # A path that starts at an unknown folder, such as $PREREG_OUT, says nothing of the study's files.
    return {
        text for target in targets if not _path_text(target).startswith("*") for text in _texts_read(target)
    }


def _written(call: ast.Call) -> list[ast.expr]:
    """The parts of a call that name a file which it writes."""
    name = _called(call)
    owner = [call.func.value] if isinstance(call.func, ast.Attribute) else []
    if name in _WRITERS:
        return owner if name.startswith(("write", "touch", "unlink")) else call.args[:1]
    modes = [
        _path_text(given) for given in (*call.args[:2], *(k.value for k in call.keywords if k.arg == "mode"))
    ]
    if name == "open" and any(re.fullmatch(r"[wax][bt+]*", mode) for mode in modes):
        return [*owner, *call.args[:1]]
    return []


def _path_text(node: ast.AST) -> str:
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr(values=parts):
            return "".join(map(_path_text, parts))
        case ast.BinOp(left=left, op=ast.Div() | ast.Add() as op, right=right):
            return ("/" if isinstance(op, ast.Div) else "").join((_path_text(left), _path_text(right)))
        case ast.Call(args=[_, *_] as parts) if _called(node) in ("Path", "join", "joinpath"):
            return "/".join(map(_path_text, parts))
    return "*"
