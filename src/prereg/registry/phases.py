"""From the phases that a researcher wrote to those that the ledger stores, less their pins."""

import math
import os
from functools import partial
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from prereg.artifacts.columns import Column, ColumnType, Label, label_text, typed_label
from prereg.artifacts.hub import ADDRESS
from prereg.artifacts.queries import columns_of_query
from prereg.artifacts.sources import FORMATS, table_format
from prereg.errors import TableError
from prereg.registry.document import Document, Place
from prereg.registry.matrices import MOST_CELLS, listed_cells, matching, settings_used, values_of
from prereg.registry.plan import Expect, Phase, Plan, cell_label, combinations
from prereg.registry.schema import PhaseModel, PlanModel
from prereg.registry.templates import PLACEHOLDER, fill, fill_query, input_variable, split
from prereg.words import listing, suggestion

_SHELL_WORDS = frozenset(("|", "||", "&&", ";", ">", ">>", "<", "2>", "2>&1", "&"))


def resolve_phases(model: PlanModel, adopted: Plan, document: Document) -> dict[str, Phase]:
    reads = {
        name: [need for need in phase.requires if need in model.phases]
        for name, phase in model.phases.items()
    }
    try:
        order = list(TopologicalSorter(reads).static_order())
    except CycleError as error:
        report_cycle(document, error.args[1])
    phases = dict(adopted.phases)
    for name in order:
        phases[name] = _Draft(name, model.phases[name], model, adopted, document, phases).phase()
    return {name: phases[name] for name in (*adopted.phases, *model.phases)}


def resolve_smoke(model: PlanModel, plan: Plan, document: Document) -> dict[str, Phase]:
    """The phases that say how a smoke run differs, as that run has them."""
    phases = {}
    for name, given in model.phases.items():
        if (smoke := given.smoke) and ((smoke.run and not given.run) or (smoke.file and not given.file)):
            document.problem(
                ("phases", name, "smoke"), "a smoke run keeps the phase's kind: `run` or `file`."
            )
        elif smoke:
            changed = given.model_copy(update=smoke.model_dump(exclude={"cells"}, exclude_none=True))
            draft = _Draft(name, changed, model, plan, document, plan.phases)
            phase = draft.phase()
            cells = matching(
                phase.listed or combinations(phase.matrix),
                smoke.cells,
                phase.matrix,
                partial(draft.problem, "smoke.cells"),
            )
            phases[name] = replace(phase, smoke_cells=cells, stand_in=bool(smoke.file or smoke.inputs))
    return phases


def report_cycle(document: Document, names: list[str]) -> None:
    phases = [name for name in names if name in document.data["phases"]]
    path = " → ".join(reversed(names))
    document.problem(
        ("phases", phases[0], "requires"), f"a cycle: {path}. Each waits for the next; break one link."
    )
    document.raise_problems()


def split_requires(
    names: list[str], model: PlanModel, adopted: Plan, document: Document, place: Place
) -> tuple[list[str], list[str]]:
    """The phases and the gates among `names`."""
    phases, gates = {*model.phases, *adopted.phases}, {*model.gates, *adopted.gates}
    for name in set(names) - phases - gates:
        document.problem(
            place, f"{name} is neither a gate nor a phase. {suggestion(name, sorted(gates | phases))}"
        )
    return sorted(phases.intersection(names)), sorted(gates.intersection(names))


class _Draft:
    def __init__(
        self,
        name: str,
        given: PhaseModel,
        model: PlanModel,
        adopted: Plan,
        document: Document,
        earlier: dict[str, Phase],
    ) -> None:
        self.name, self.given, self.plan, self.document, self.earlier = name, given, model, document, earlier
        self.reads, self.gates = split_requires(
            given.requires, model, adopted, document, ("phases", name, "requires")
        )
        self.matrix = values_of(given)
        listed, settings = listed_cells(given, self.matrix, self.problem), settings_used(given, self.problem)
        document.raise_problems()
        self.outline = Phase(kind="run", source="", matrix=self.matrix, listed=listed, settings=settings)
        self.cells = list(self.outline.cells().values())

    def problem(self, key: str, message: str) -> None:
        self.document.problem(("phases", self.name, *key.split(".")), message)

    def phase(self) -> Phase:
        given = self.given
        if given.run is not None:
            kind, source, table = "run", self.command(given.run), given.table
        elif given.file is not None:
            kind, source = "file", self.inside("file", given.file)
            table = os.path.basename(source)
        else:
            kind, source, table = "sql", (given.sql or "").strip(), given.table or f"{self.name}.parquet"
        self.check_table(kind, table)
        if kind == "sql":
            self.check_sources()
        columns = self.columns(kind, source, table)
        return replace(
            self.outline,
            kind=kind,
            source=source,
            reads=self.reads,
            gates=self.gates,
            hub=self.hub(),
            inputs=sorted(self.inside("inputs", path) for path in given.inputs),
            unpinned=sorted(map(os.path.normpath, given.unpinned)),
            seed=self.plan.seed if kind == "run" else None,
            table=table and self.inside("table", table, "$PREREG_OUT"),
            columns=columns,
            expect=self.expect(columns),
            private=given.private,
        )

    def hub(self) -> dict[str, str]:
        for name, address in self.given.hub.items():
            self.check_placeholders(f"hub.{name}", address)
            if not name.isidentifier() or input_variable(name) in map(input_variable, self.reads):
                self.problem(
                    f"hub.{name}", "this names a variable, so it must be a word that no required phase has."
                )
            elif not self.given.run:
                self.problem("hub", "only a `run` phase reads from the hub.")
            elif not all(ADDRESS.fullmatch(fill(address, cell)) for cell in self.cells):
                advice = "Write [datasets/]owner/name@COMMIT[/path], with all 40 digits: a branch can move."
                self.problem(f"hub.{name}", f"this is not a repository at a commit. {advice}")
        return self.given.hub

    def check_choices(self, key: str, choices: dict[str, list[str]]) -> None:
        for column, labels in choices.items():
            if len(set(labels)) < len(labels):
                twice = next(label for at, label in enumerate(labels) if label in labels[:at])
                self.problem(f"{key}.{column}", f"{twice} is listed twice. Remove one.")
        if (count := math.prod(map(len, choices.values()))) > MOST_CELLS:
            self.problem(key, f"this makes {count:,} cells, and a phase may have {MOST_CELLS:,}.")

    def command(self, command: str) -> str:
        try:
            words = split(command)
        except ValueError as error:
            self.problem("run", f"cannot split the command: {str(error).lower()}. Check its quotes.")
            return command
        if operators := _SHELL_WORDS.intersection(words):
            self.problem("run", f"there is no shell to read `{min(operators)}`. Put the line in a script.")
        if words and words[0].partition("=")[0].isidentifier() and "=" in words[0]:
            self.problem("run", f"there is no shell to set {words[0]}. Start the command with `env`.")
        for word in words:
            if not any(char.isspace() for char in word):  # braces in inline code are not placeholders
                self.check_placeholders("run", word)
        return command.strip()

    def check_placeholders(self, key: str, text: str) -> None:
        for name in PLACEHOLDER.findall(text):
            if name not in self.cells[0] and name.partition(".")[0].isidentifier():
                self.problem(
                    key, f"{{{name}}} is not a key of this phase's matrix. {suggestion(name, self.cells[0])}"
                )

    def inside(self, key: str, path: str, folder: str = "the study") -> str:
        self.check_placeholders(key, path)
        for filled in {os.path.normpath(fill(path, cell)) for cell in (self.cells if "{" in path else [{}])}:
            if os.path.isabs(filled) or filled.split("/")[0] in ("..", "~"):
                self.problem(key, f"{filled} is outside {folder}. Give a path relative to it.")
        return os.path.normpath(path)

    def check_sources(self) -> None:
        for name in self.reads:
            keys = sorted(self.matrix.keys() & self.earlier[name].matrix.keys())
            upstream = {tuple(cell[key] for key in keys) for cell in self.earlier[name].cells().values()}
            for cell in self.cells:
                if tuple(cell[key] for key in keys) not in upstream:
                    self.problem(
                        "matrix",
                        f"no cell of {name} matches {cell_label(cell)}, so there is nothing to query.",
                    )

    def check_table(self, kind: str, table: str | None) -> None:
        given = self.given
        if kind == "file" and given.table:
            self.problem("table", "a `file` phase's table is the file itself. Remove `table`.")
        if kind == "sql" and given.inputs:
            self.problem("inputs", "a query reads no files. Add a `file` phase, and require that.")
        if table and not table_format(table):
            key = "file" if kind == "file" else "table"
            self.problem(key, f"{table} is not a table. Its name must end in one of {listing(FORMATS)}.")
        if table and not given.columns and kind != "sql":
            self.problem("columns", "declare the table's columns, such as {arm: text, score: number}.")
        if given.columns and not table:
            self.problem("columns", "add `table`: the file that the command writes into $PREREG_OUT.")

    def columns(self, kind: str, source: str, table: str | None) -> dict[str, Column]:
        columns = {name: Column(column.type, column.unit) for name, column in self.given.columns.items()}
        if kind == "sql":
            columns = self.query_columns(source, columns)
        if table:
            columns = {**{key: Column("text") for key in self.matrix}, **columns}
        if len({name.lower() for name in columns}) < len(columns):
            self.problem("columns", "two columns differ only in letter case. Rename one.")
        for key, texts in self.matrix.items():
            if key in columns:
                self.typed(f"matrix.{key}", texts, columns[key].type)
        return columns

    def query_columns(self, query: str, declared: dict[str, Column]) -> dict[str, Column]:
        tables = {name: self.earlier[name].columns for name in self.reads if self.earlier[name].table}
        self.document.raise_problems()
        try:
            found = columns_of_query(fill_query(query, self.cells[0]), tables)
        except TableError as error:
            self.problem("sql", str(error))
            self.document.raise_problems()
        for name in declared.keys() - self.matrix.keys():
            if name.lower() not in map(str.lower, found):
                self.problem(f"columns.{name}", f"the query gives no such column. {suggestion(name, found)}")
        return declared or found

    def typed(self, key: str, texts: list[str], kind: ColumnType) -> list[Label]:
        labels: list[Label] = []
        for text in texts:
            try:
                labels.append(typed_label(text, kind))
                if kind != "text" and not abs(float(labels[-1])) < 2**63:
                    raise ValueError(text)
            except (ValueError, OverflowError):
                self.problem(key, f"this column is declared {kind}, and {text} is not. Change either.")
        if len(set(map(label_text, labels))) < len(labels) and len(set(texts)) == len(texts):
            self.problem(key, f"two of these are the same {kind}. Remove one.")
        return labels

    def expect(self, columns: dict[str, Column]) -> Expect:
        given = self.given.expect
        self.check_choices("expect.cells", given.cells)
        if not columns and (given.cells or given.rows or given.rows_per_cell or given.rows_from):
            self.problem("expect", "cells and rows are counted in a table, and this phase has none.")
        cells = {}
        for key, texts in given.cells.items():
            if key in columns:
                cells[key] = self.typed(f"expect.cells.{key}", texts, columns[key].type)
            elif columns:
                self.problem(
                    f"expect.cells.{key}", f"this is not a declared column. {suggestion(key, columns)}"
                )
        with_tables = [name for name in self.reads if self.earlier[name].table]
        if given.rows_from and given.rows_from not in with_tables:
            hint = suggestion(given.rows_from, with_tables)
            self.problem(
                "expect.rows_from", f"{given.rows_from} is not a required phase with a table. {hint}"
            )
        files = [self.inside("expect.files", path, "$PREREG_OUT") for path in given.files]
        return Expect(cells, given.rows_per_cell, given.rows, given.rows_from, given.max_loss, files)
