"""The modules and paths that Python code mentions, read from its syntax tree."""

import ast
import re
from collections.abc import Iterator

_WRITER = re.compile(
    r"(save|savefig|savez|savetxt|dump|to_csv|to_json|to_parquet|to_pickle)$|(save|write|dump)_"
)
_WRITE_MODE = re.compile(r"[wax][bt+]*")
_UNKNOWN = "*"
"""Stands for a part of a path that is known only at run time."""


def imports(tree: ast.AST) -> Iterator[tuple[int, str]]:
    """Yield the number of leading dots and the dotted name of all that the code may import."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                for alias in names:
                    yield 0, alias.name
            case ast.ImportFrom(module=module, names=names, level=level):
                for alias in names:
                    yield level, f"{module}.{alias.name}" if module else alias.name
                if level:
                    yield level, "__init__"
            case ast.Call(args=[ast.Constant(value=str(name)), *_]):
                if _function_name(node) in ("import_module", "__import__", "run_module"):
                    module_name = name.lstrip(".")
                    yield len(name) - len(module_name), module_name


def parameters_of(tree: ast.Module, name: str) -> list[str] | None:
    """Return the parameters of a module's function, or None if it may take others than those it lists."""
    definitions = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == name:
            return None
        if isinstance(node, ast.FunctionDef) and node.name == name:
            definitions.append(node)
    if len(definitions) != 1 or definitions[0] not in tree.body:
        return None
    [function] = definitions
    if function.decorator_list or function.args.kwarg:
        return None
    return [parameter.arg for parameter in (*function.args.args, *function.args.kwonlyargs)]


def texts_read(tree: ast.AST) -> set[str]:
    """Return the strings that might name a file which the code reads. An unknown part of one is `*`."""
    return set(_texts(tree)) - _texts_written(tree)


def _texts(node: ast.AST) -> Iterator[str]:
    """Yield each string in the code that might name a file."""
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    if is_docstring:
        return
    text = _path_text(node)
    if text.strip("*/") and "\0" not in text:
        yield text
        yield text.lstrip("*/")  # The unknown start may well be the study's root.
    for child in ast.iter_child_nodes(node):
        yield from _texts(child)


def _texts_written(tree: ast.AST) -> set[str]:
    """Return the strings that name a file which the code writes, such as a log or a cache."""
    assignments = _assignments(tree)
    targets = []
    for node in ast.walk(tree):
        if not isinstance(node, ast.Call):
            continue
        for target in _write_targets(node):
            targets.append(target)
            values = assignments.get(_variable_name(target), [])
            if len(values) == 1:  # A variable that is set twice may also name a file that is read.
                targets += values
    texts: set[str] = set()
    for target in targets:
        # A path that starts at an unknown folder, such as $PREREG_OUT, says nothing of the study's files.
        if not _path_text(target).startswith(_UNKNOWN):
            texts.update(_texts(target))
    return texts


def _assignments(tree: ast.AST) -> dict[str, list[ast.expr]]:
    """Return the values that each variable is given. The default of argparse's `--out` is under `.out`."""
    assignments: dict[str, list[ast.expr]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            assignments.setdefault(node.targets[0].id, []).append(node.value)
        elif isinstance(node, ast.Call) and _function_name(node) == "add_argument" and node.args:
            option = _path_text(node.args[-1]).lstrip("-").replace("-", "_")
            assignments.setdefault(f".{option}", []).extend(_keyword_values(node, "default"))
    return assignments


def _variable_name(node: ast.expr) -> str:
    """Return the name under which `_assignments` has an expression's values, or nothing."""
    if isinstance(node, ast.Attribute):
        return f".{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _write_targets(call: ast.Call) -> list[ast.expr]:
    """Return the parts of a call that name a file which it writes."""
    name = _function_name(call)
    owner = [call.func.value] if isinstance(call.func, ast.Attribute) else []
    if name in ("write_text", "write_bytes", "touch", "unlink"):
        return owner
    if _WRITER.match(name):
        # The path comes first or second. A call there that builds no path gives the content, and may read.
        return [part for part in call.args[:2] if not _is_call_for_content(part)]
    if name == "open":
        modes = [*call.args[:2], *_keyword_values(call, "mode")]
        if any(_WRITE_MODE.fullmatch(_path_text(mode)) for mode in modes):
            return [*owner, *call.args[:1]]
    return []


def _is_call_for_content(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and _path_text(node) == _UNKNOWN


def _path_text(node: ast.AST) -> str:
    """Return the path that an expression builds, as far as that can be told without running it."""
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr(values=parts):
            return "".join(map(_path_text, parts))
        case ast.BinOp(left=left, op=ast.Div(), right=right):
            return f"{_path_text(left)}/{_path_text(right)}"
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return _path_text(left) + _path_text(right)
        case ast.Call(args=[_, *_] as parts) if _function_name(node) in ("Path", "join", "joinpath"):
            return "/".join(map(_path_text, parts))
    return _UNKNOWN


def _function_name(call: ast.Call) -> str:
    """Return the last name of what is called: `join` for `os.path.join(...)`."""
    if isinstance(call.func, ast.Attribute):
        return call.func.attr
    return call.func.id if isinstance(call.func, ast.Name) else ""


def _keyword_values(call: ast.Call, name: str) -> list[ast.expr]:
    return [keyword.value for keyword in call.keywords if keyword.arg == name]
