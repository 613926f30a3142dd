"""Which columns of its tables each column of a query is computed from, by the query's syntax tree.

Where the tree does not tell columns apart, as in a pivot, each is taken to come from all that went in.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from prereg.artifacts.engine import connect, literal
from prereg.artifacts.tables.queries.finite import SqlNode
from prereg.registry.format.placeholders import PLACEHOLDER, fill_query
from prereg.registry.format.plan import Plan

_SEVERAL = "*"
"""This stands for the names of any number of columns."""
_CONDITIONS = ("where_clause", "having", "qualify")


class TableColumn(NamedTuple):
    """A column of a phase's table."""

    phase: str
    column: str


class _Field(NamedTuple):
    """A column that some part of a query gives. Its names are in lower case, as SQL ignores case."""

    name: str
    inputs: frozenset[TableColumn]
    table: str = ""
    is_unnested: bool = False
    """If what was unnested is a struct, its fields are columns under their own names."""


_Tables = Mapping[str, list[_Field]]


def trace_phase(plan: Plan, name: str) -> "TracedQuery":
    """Return the query of an `sql` phase, over the tables of the phases that it reads."""
    phase = plan.phases[name]
    query = fill_query(phase.source, dict.fromkeys(PLACEHOLDER.findall(phase.source), ""))
    tables = {source: plan.phases[source].columns for source in phase.reads if source in plan.phases}
    return TracedQuery(query, tables)


class TracedQuery:
    """A query that DuckDB has accepted, over tables with these columns."""

    def __init__(self, query: str, tables: Mapping[str, Iterable[str]]) -> None:
        self.filters: set[TableColumn] = set()
        """The columns that decide which rows it keeps."""
        fields = {}
        for phase, columns in tables.items():
            fields[phase.lower()] = [
                _Field(column.lower(), frozenset([TableColumn(phase, column)])) for column in columns
            ]
        with connect() as connection:
            [(text,)] = connection.execute(f"SELECT json_serialize_sql({literal(query)})").fetchall()
        self._result = self._query(json.loads(text)["statements"][0]["node"], fields, [])

    def inputs_of(self, column: str) -> frozenset[TableColumn]:
        """Return the columns from which the values of one of its columns are computed."""
        return _inputs(_named([column], self._result))

    def _query(self, node: SqlNode, tables: _Tables, outer: list[_Field]) -> list[_Field]:
        """Return the columns of a query. It may also name those of the queries around it, in `outer`."""
        for item in node["cte_map"]["map"]:
            definition = item["value"]
            fields = self._query(next(_queries_in(definition)), tables, outer)
            tables = {**tables, item["key"].lower(): _renamed(fields, definition["aliases"])}
        if node["type"] == "SELECT_NODE":
            return self._select(node, tables, outer)

        operands = {key: part for key, part in node.items() if key not in ("cte_map", "modifiers")}
        parts = [self._query(part, tables, outer) for part in _queries_in(operands)]
        stacked = _stacked(parts, node.get("setop_type"))
        self._note_limit(node, tables, stacked)
        return stacked

    def _select(self, node: SqlNode, tables: _Tables, outer: list[_Field]) -> list[_Field]:
        source = self._source(node["from_table"], tables, outer)
        selected: list[_Field] = []
        for item in node["select_list"]:
            if item["class"] == "STAR" and not (item["columns"] or item["expr"]):
                selected += self._star(item, tables, source)
                continue
            name = item["alias"] or item.get("column_names", [""])[-1]
            if any(part["class"] == "STAR" for part in _expressions_in(item)):
                name = _SEVERAL
            # A column may name one that was selected before it.
            inputs = self._read(item, tables, source + selected + outer)
            is_unnested = item.get("function_name") in ("unnest", "unlist")
            selected.append(_Field(name.lower(), inputs, is_unnested=is_unnested))
        conditions = [node[key] for key in _CONDITIONS]
        self.filters |= self._read(conditions, tables, source + selected + outer)
        self._note_limit(node, tables, source + selected)
        return selected

    def _note_limit(self, node: SqlNode, tables: _Tables, visible: list[_Field]) -> None:
        """An order decides which rows are kept if only the first are."""
        for modifier in node["modifiers"]:
            if modifier["type"].startswith("LIMIT") or modifier.get("distinct_on_targets"):
                self.filters |= self._read(node["modifiers"], tables, visible)

    def _star(self, star: SqlNode, tables: _Tables, source: list[_Field]) -> list[_Field]:
        table = star["relation_name"].lower()
        excluded = {name.lower() for name in star["exclude_list"]}
        replaced = {item["key"].lower(): item["value"] for item in star["replace_list"]}
        renamed = {item["key"]["column"].lower(): item["value"].lower() for item in star["rename_list"]}
        fields = [field for field in source if table in ("", field.table)]
        if not fields or not replaced.keys() <= {field.name for field in fields}:
            return [_Field(_SEVERAL, _inputs(source) | self._read(star, tables, source))]
        selected = []
        for field in fields:
            name, inputs = field.name, field.inputs
            if name in replaced:
                inputs = self._read(replaced[name], tables, source)
            if name not in excluded:
                selected.append(field._replace(name=renamed.get(name, name), inputs=inputs, table=""))
        return selected

    def _source(self, node: SqlNode, tables: _Tables, outer: list[_Field]) -> list[_Field]:
        """Return the columns of a FROM clause, or of a part of one."""
        name = node.get("table_name", "").lower()
        if node["type"] == "EMPTY":
            return []
        if node["type"] == "BASE_TABLE":  # Only a recursive query names a table that is not defined yet.
            fields = tables.get(name, [])
        elif node["type"] == "SUBQUERY":
            fields = self._query(node["subquery"]["node"], tables, outer)
        elif node["type"] == "JOIN":
            fields = self._joined(node, tables, outer)
        else:
            fields = [_Field(_SEVERAL, self._read_by_other_source(node, tables, outer))]
        fields = _renamed(fields, node.get("column_name_alias", []))
        alias = node["alias"].lower() or name
        return [field._replace(table=alias or field.table) for field in fields]

    def _joined(self, join: SqlNode, tables: _Tables, outer: list[_Field]) -> list[_Field]:
        left = self._source(join["left"], tables, outer)
        fields = left + self._source(join["right"], tables, left + outer)
        self.filters |= self._read(join["condition"], tables, fields + outer)
        return fields

    def _read_by_other_source(
        self, node: SqlNode, tables: _Tables, outer: list[_Field]
    ) -> frozenset[TableColumn]:
        """Return all that goes into a pivot, a list of values or a function that gives a table."""
        if node["type"] == "PIVOT":
            return _inputs(self._source(node["source"], tables, outer))
        if node.get("function", {}).get("function_name") in ("query", "query_table"):
            return _inputs(field for fields in tables.values() for field in fields)
        return self._read(node, tables, outer)

    def _read(self, node: Any, tables: _Tables, visible: list[_Field]) -> frozenset[TableColumn]:
        """Return the inputs of the expressions in a part of the tree."""
        fields = []
        for expression in _expressions_in(node):
            if expression["class"] == "COLUMN_REF":
                fields += _named(expression["column_names"], visible)
            elif expression["class"] in ("STAR", "POSITIONAL_REFERENCE"):
                fields += visible
        for query in _queries_in(node):
            fields += self._query(query, tables, visible)
        return _inputs(fields)


def _named(parts: list[str], visible: list[_Field]) -> list[_Field]:
    """Return the columns that a name such as `score`, `a.score` or `usage.tokens` may stand for."""
    names = [part.lower() for part in parts]
    in_table = [field for field in visible if field.table in names]
    if len(names) > 1 and in_table:
        visible = in_table
    found = [field for field in visible if field.name in names]
    if found:
        return found
    # It is a whole row, one of several unknown columns, or DuckDB's name for an expression or a duplicate.
    vague = ("", _SEVERAL, names[-1].rpartition("_")[0])
    return [
        field for field in visible if field.name in vague or field.is_unnested or field.table == names[-1]
    ]


def _inputs(fields: Iterable[_Field]) -> frozenset[TableColumn]:
    return frozenset(column for field in fields for column in field.inputs)


def _has_known_places(fields: list[_Field]) -> bool:
    """Return whether DuckDB has as many columns as these. Of two with one name, a join may keep just one."""
    names = [field.name for field in fields if field.name]
    return _SEVERAL not in names and len(set(names)) == len(names)


def _renamed(fields: list[_Field], names: list[str]) -> list[_Field]:
    """Return columns with new names for the first of them."""
    if names and not _has_known_places(fields):
        return [_Field(_SEVERAL, _inputs(fields))]
    renamed = [_Field(name.lower(), field.inputs) for name, field in zip(names, fields, strict=False)]
    return renamed + fields[len(names) :]


def _stacked(parts: list[list[_Field]], operation: str | None) -> list[_Field]:
    """Return the columns of a union or the like. A recursive query has no `operation`."""
    fields = [field for part in parts for field in part]
    if operation is None or not all(map(_has_known_places, parts)):
        return [_Field(_SEVERAL, _inputs(fields))]
    if operation == "UNION_BY_NAME":
        return fields
    if len(set(map(len, parts))) > 1:  # A struct was unnested.
        return [_Field(_SEVERAL, _inputs(fields))]
    return [_Field(column[0].name, _inputs(column)) for column in zip(*parts, strict=True)]


def _nodes_in(node: Any) -> Iterator[SqlNode]:
    """Yield the nodes of a part of the tree, down to any query inside it."""
    if isinstance(node, dict):
        yield node
        if "cte_map" not in node:
            yield from _nodes_in(list(node.values()))
    elif isinstance(node, list):
        for item in node:
            yield from _nodes_in(item)


def _expressions_in(node: Any) -> Iterator[SqlNode]:
    return (inner for inner in _nodes_in(node) if "class" in inner)


def _queries_in(node: Any) -> Iterator[SqlNode]:
    return (inner for inner in _nodes_in(node) if "cte_map" in inner)
