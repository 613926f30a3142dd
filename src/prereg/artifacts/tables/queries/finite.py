"""Making NaN and infinity missing throughout a query, as they are in estimates.

DuckDB orders NaN above every number, so `corr(a, b) >= 0.7` is true of a constant column. No setting changes
that: `ieee_floating_point_ops = false` turns division by zero into an error, and leaves `corr` as it is.
So the query's syntax tree is rewritten, and a NaN or an infinity becomes NULL as soon as it is made.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from prereg.artifacts.engine import identifier, literal, short_message
from prereg.errors import TableError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SqlNode = dict[str, Any]

# A macro repeats its argument wherever it names it, which would double the work at each level of nesting.
# The list of one item has it computed once. Any other type than a float passes through unchanged.
_MACROS = """
CREATE TEMP MACRO prereg_finite(x) AS list_transform([x], lambda v: CASE
    WHEN typeof(v) IN ('DOUBLE', 'FLOAT') AND abs(try_cast(v AS DOUBLE)) >= 'inf'::DOUBLE THEN NULL
    ELSE v END)[1];
CREATE TEMP MACRO isnan(x) AS x IS NULL;
CREATE TEMP MACRO isinf(x) AS x IS NULL;
CREATE TEMP MACRO isfinite(x) AS x IS NOT NULL;
"""
_FLOAT_FUNCTIONS = """
SELECT DISTINCT function_name FROM duckdb_functions()
WHERE return_type IN ('DOUBLE', 'FLOAT', 'ANY') AND function_type IN ('scalar', 'aggregate')
    OR function_type = 'macro'
"""
_NOT_VALUES = {"unnest", "unlist", "generate_subscripts", "regexp_split_to_table"}
"""These give several rows or columns, and only pass on values that were made elsewhere."""


def finite_query(connection: DuckDBPyConnection, query: str, tables: Iterable[str]) -> str:
    """Return the query with NaN and infinity made missing. They are also cleared from its `tables`."""
    names = ", ".join(map(identifier, connection.sql(query).columns))
    for table in tables:
        _clear_table(connection, table)
    rewriter = _Rewriter(connection)
    connection.execute(_MACROS)
    try:
        rewritten = rewriter.text_of(rewriter.rewrite(rewriter.parse(query)))
    except RecursionError:
        raise TableError(
            "the query cannot be checked for NaN: it is nested too deeply. Split its longest expression."
        ) from None
    # The guards must not show in the names of the columns.
    return f"SELECT * FROM ({rewritten}) AS result({names})"


def _clear_table(connection: DuckDBPyConnection, table: str) -> None:
    """Set the floats of a table that are not finite to NULL."""
    rows = connection.table(identifier(table))
    for name, kind in zip(rows.columns, rows.types, strict=True):
        if kind.id in ("double", "float"):
            column = identifier(name)
            connection.execute(f"UPDATE {identifier(table)} SET {column} = NULL WHERE NOT isfinite({column})")


class _Rewriter:
    """A rewriter puts a guard around each expression that could make a float which is not finite."""

    def __init__(self, connection: DuckDBPyConnection) -> None:
        self._connection = connection
        self._float_functions = {name for (name,) in connection.execute(_FLOAT_FUNCTIONS).fetchall()}
        self._float_functions -= _NOT_VALUES
        self._template = self.parse("SELECT prereg_finite(argument)")

    def parse(self, query: str) -> SqlNode:
        """Return a query's syntax tree, as DuckDB's `json_serialize_sql` gives it."""
        [(text,)] = self._connection.execute(f"SELECT json_serialize_sql({literal(query)})").fetchall()
        tree: SqlNode = json.loads(text)
        if tree["error"]:
            raise TableError(f"the query cannot be checked for NaN: {tree['error_message']}")
        return tree

    def text_of(self, tree: SqlNode) -> str:
        """Return the query that a syntax tree stands for."""
        import duckdb

        query = f"SELECT json_deserialize_sql({literal(json.dumps(tree))}::JSON)"
        try:
            return str(self._connection.execute(query).fetchall()[0][0])
        except duckdb.Error as error:
            raise TableError(
                f"the query cannot be checked for NaN: {short_message(error)}. Split its longest expression."
            ) from None

    def rewrite(self, node: Any, key: str = "", *, is_operand: bool = False) -> Any:
        """Return a part of the tree with its floats guarded. `key` is what its parent calls it.

        A sum or product is not finite if an operand is not, so a chain of them needs only one guard.
        """
        if isinstance(node, list):
            return [self.rewrite(item, key, is_operand=is_operand) for item in node]
        if not isinstance(node, dict):
            return node
        is_arithmetic = node.get("function_name") in ("+", "-", "*")
        is_expression = "class" in node  # Any other node only wraps one, and passes on what it was told.
        has_operands = is_arithmetic if is_expression else is_operand
        rewritten = {}
        for own_key, child in node.items():
            rewritten[own_key] = self.rewrite(child, own_key, is_operand=has_operands)
        is_table_function = key == "function"
        is_inside_a_chain = is_operand and is_arithmetic
        if self._may_make_a_float(node) and not is_table_function and not is_inside_a_chain:
            rewritten = self._guarded(rewritten)
        is_unnamed_column = key == "select_list" and not node.get("alias")
        if is_unnamed_column and rewritten != node and not _has_star(node):
            # An outer query may refer to the column by the name that it had.
            rewritten["alias"] = self._default_name(node)
        return rewritten

    def _may_make_a_float(self, node: SqlNode) -> bool:
        if node.get("class") == "CAST":
            # An infinity that is written out is a bound, as in `x < 'inf'::DOUBLE`.
            child = node["child"]
            return child["class"] != "CONSTANT" or "nan" in json.dumps(child).lower()
        is_call = node.get("class") in ("FUNCTION", "WINDOW")
        return is_call and node["function_name"].lower() in self._float_functions

    def _guarded(self, expression: SqlNode) -> SqlNode:
        """Return a call of `prereg_finite` on an expression, under the expression's alias."""
        call = self._template["statements"][0]["node"]["select_list"][0]
        guarded: SqlNode = _with_argument(call, {**expression, "alias": ""})
        guarded["alias"] = expression.get("alias", "")
        return guarded

    def _default_name(self, expression: SqlNode) -> str:
        """Return the name that DuckDB gives a column without an alias, which is its expression as text."""
        [statement] = self._template["statements"]
        select = {**statement["node"], "select_list": [expression]}
        tree = {**self._template, "statements": [{**statement, "node": select}]}
        return self.text_of(tree).removeprefix("SELECT ")


def _with_argument(node: Any, argument: SqlNode) -> Any:
    """Copy a call, with `argument` in place of the column that it names."""
    if isinstance(node, list):
        return [_with_argument(item, argument) for item in node]
    if not isinstance(node, dict):
        return node
    if node.get("class") == "COLUMN_REF":
        return argument
    return {key: _with_argument(child, argument) for key, child in node.items()}


def _has_star(node: Any) -> bool:
    """Return whether an expression stands for several columns, as `max(COLUMNS(*))` does."""
    if isinstance(node, list):
        return any(map(_has_star, node))
    if not isinstance(node, dict) or node.get("class") == "SUBQUERY":
        return False
    return node.get("class") == "STAR" or any(map(_has_star, node.values()))
