"""Questions about a function's source code, which are answered without running it."""

import ast
import inspect
import symtable
from types import FunctionType

_MUTATORS = {"append", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "clear", "sort"}


def parse_function(function: FunctionType) -> ast.FunctionDef | None:
    """Return a function's syntax tree, or None if Python does not have its source."""
    try:
        source = inspect.getsource(function)
        # An indented definition is put into a block. Taking the indent off would alter multi-line strings.
        module = ast.parse(f"if True:\n{source}" if source[0].isspace() else source)
    except (OSError, SyntaxError):
        return None
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and node.name == function.__name__:
            return node
    return None


def names_in(tree: ast.AST) -> set[str]:
    """Return every bare name in a tree."""
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def dotted_names_in(tree: ast.AST) -> set[str]:
    """Return every attribute in a tree as it is written, such as `scipy.stats`."""
    return {ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Attribute)}


def changed_names(tree: ast.AST) -> list[str]:
    """Return the names whose values the code plainly alters. It cannot see every way to do that."""
    changed = []
    for node in ast.walk(tree):
        match node:
            case ast.Global(names=names):
                changed += names
            case ast.Subscript(value=ast.Name(id=name), ctx=ast.Store() | ast.Del()):
                changed.append(name)
            case ast.Attribute(value=ast.Name(id=name), attr=method) if method in _MUTATORS:
                changed.append(name)
    return changed


def globals_read_by(source: str) -> set[str]:
    """Return the global and built-in names that some code reads, in any of its scopes."""
    names = set()
    scopes = [symtable.symtable(source, "<function>", "exec")]
    while scopes:
        scope = scopes.pop()
        for symbol in scope.get_symbols():
            if symbol.is_global() and symbol.is_referenced():
                names.add(symbol.get_name())
        scopes += scope.get_children()
    return names
