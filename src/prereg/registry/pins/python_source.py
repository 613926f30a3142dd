"""The modules and paths that Python code mentions, read from its syntax tree."""

import ast
import re
from collections.abc import Iterator

_WRITER = re.compile(
    r"(save|savefig|savez|savetxt|dump|to_csv|to_json|to_parquet|to_pickle)$|(save|write|dump)_"
)


def imports(tree: ast.AST) -> Iterator[tuple[int, str]]:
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


def texts_read(tree: ast.AST) -> set[str]:
    """The strings that might name a file which the code reads."""
    return set(_texts(tree)) - _texts_written(tree)


def _called(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _keyword(call: ast.Call, name: str) -> list[ast.expr]:
    return [keyword.value for keyword in call.keywords if keyword.arg == name]


def _texts(node: ast.AST) -> Iterator[str]:
    """Each string in the code that might name a file. Unknown parts of a path become `*`."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    if (text := _path_text(node)).strip("*/") and "\0" not in text:
        yield text
        yield text.lstrip("*/")
    for child in ast.iter_child_nodes(node):
        yield from _texts(child)


def _texts_written(tree: ast.AST) -> set[str]:
    """The strings that name a file which the code writes, such as a log or a cache."""
    nodes = list(ast.walk(tree))
    assigned: dict[str, list[ast.expr]] = {}
    for node in nodes:
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            assigned.setdefault(node.targets[0].id, []).append(node.value)
        elif isinstance(node, ast.Call) and _called(node) == "add_argument" and node.args:
            option = _path_text(node.args[-1]).lstrip("-").replace("-", "_")
            assigned.setdefault(f".{option}", []).extend(_keyword(node, "default"))
    targets = [part for node in nodes if isinstance(node, ast.Call) for part in _written(node)]
    for target in list(targets):
        name = f".{target.attr}" if isinstance(target, ast.Attribute) else getattr(target, "id", "")
        if len(assigned.get(name, ())) == 1:
            targets += assigned[name]
    # A path that starts at an unknown folder, such as $PREREG_OUT, says nothing of the study's files.
    return {text for target in targets if not _path_text(target).startswith("*") for text in _texts(target)}


def _written(call: ast.Call) -> list[ast.expr]:
    """The parts of a call that name a file which it writes."""
    name = _called(call)
    owner = [call.func.value] if isinstance(call.func, ast.Attribute) else []
    if name in ("write_text", "write_bytes", "touch", "unlink"):
        return owner
    if _WRITER.match(name):
        return [part for part in call.args[:2] if not isinstance(part, ast.Call) or _path_text(part) != "*"]
    modes = map(_path_text, [*call.args[:2], *_keyword(call, "mode")])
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
