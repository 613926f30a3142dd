"""From the phases that a researcher wrote to those that the ledger stores, less their pins."""

import math
import os
import re
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Literal

from msgspec.structs import replace

from prereg.artifacts.columns import Column, ColumnType, Label, label_text, typed_label
from prereg.artifacts.formats import FORMATS, table_format
from prereg.artifacts.hub import ADDRESS
from prereg.artifacts.queries import columns_of_query
from prereg.errors import TableError
from prereg.registry.document import Document, Place
from prereg.registry.matrices import listed_cells, matching, settings_used, values_of
from prereg.registry.plan import MOST_CELLS, Expect, Outline, Phase, Plan, Resources, cell_label, combinations
from prereg.registry.schema import PhaseModel, PlanModel, SmokeModel
from prereg.registry.settings import Settings, with_likeness
from prereg.registry.surroundings import Collector, Surroundings
from prereg.registry.templates import PLACEHOLDER, fill, fill_query, input_variable, split, texts_in
from prereg.words import listing, suggestion

_SHELL_WORDS = frozenset(("|", "||", "&&", ";", ">", ">>", "<", "2>", "2>&1", "&"))


class Phases:
    """The phases of one plan file, each resolved after those that it reads."""

    def __init__(self, model: PlanModel, adopted: Plan, document: Document, around: Surroundings) -> None:
        self.model, self.adopted, self.document, self.around = model, adopted, document, around
        self.resolved = dict(adopted.phases)
        self.outlines = {name: _plain_outline(phase) for name, phase in adopted.phases.items() if phase.table}
        self.has_types = any(phase.uses for phase in model.phases.values())
        self._given = {name: with_likeness(name, model.phases, document) for name in model.phases}

    def real(self) -> dict[str, Phase]:
        drafts = {name: _Draft(name, given, self) for name, given in self._given.items()}
        reads = {name: [need for need in draft.reads if need in drafts] for name, draft in drafts.items()}
        try:
            order = list(TopologicalSorter(reads).static_order())
        except CycleError as error:
            report_cycle(self.document, error.args[1])
        self._order = order
        for name in order:
            self.resolved[name], outline = drafts[name].phase()
            if self.resolved[name].table:
                self.outlines[name] = outline
        return {name: self.resolved[name] for name in (*self.adopted.phases, *drafts)}

    def smoke(self) -> dict[str, Phase]:
        """Those that say how a smoke run differs, as that run has them."""
        phases: dict[str, Phase] = {}
        for name in self._order:
            given, real = self._given[name], self.resolved[name]
            # A phase type may take settings, such as its model, from a phase that differs.
            if given.smoke or (given.uses and phases.keys() & set(real.reads)):
                phase = self._smoked(name, given, given.smoke or SmokeModel.model_validate({}))
                if (phase.reads, phase.types()) != (real.reads, real.types()) and given.uses:
                    self.document.problem(
                        ("phases", name, "smoke"),
                        "a smoke run reads the same phases, and gives the same columns.",
                    )
                if given.smoke or phase != real:
                    phases[name] = self.resolved[name] = phase
        return phases

    def _smoked(self, name: str, given: PhaseModel, smoke: SmokeModel) -> Phase:
        if (smoke.run and not given.run) or (smoke.file and not given.file):
            self.document.problem(("phases", name, "smoke"), "a smoke run keeps the phase's kind.")
            return self.resolved[name]
        changes = smoke.model_dump(exclude={"cells"}, exclude_none=True)
        draft = _Draft(
            name, given.model_copy(update={**changes, "options": {**given.options, **smoke.options}}), self
        )
        phase = draft.phase()[0]
        cells = matching(
            phase.listed or combinations(phase.matrix),
            smoke.cells,
            phase.matrix,
            partial(draft.problem, "smoke.cells"),
        )
        # A phase type reads only what its settings name, so `inputs` can stand in for nothing.
        return replace(
            phase, smoke_cells=cells, stand_in=bool(smoke.file or (smoke.inputs and not given.uses))
        )


def _plain_outline(phase: Phase) -> Outline:
    return replace(phase.outline or Outline(is_open=True), columns=phase.columns)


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
    def __init__(self, name: str, given: PhaseModel, others: Phases) -> None:
        self.name, self.given, self.others = name, given, others
        self.document, self.earlier = others.document, others.resolved
        self.reads, self.gates = split_requires(
            given.requires, others.model, others.adopted, self.document, ("phases", name, "requires")
        )
        self.matrix = values_of(given)
        listed, settings = listed_cells(given, self.matrix, self.problem), settings_used(given, self.problem)
        self.document.raise_problems()
        self.sketch = Phase(kind="run", source="", matrix=self.matrix, listed=listed, settings=settings)
        self.cells = list(self.sketch.cells().values())
        self.settings = self.settings_of_type() if given.uses else None
        self.reads = sorted({*self.reads, *(self.settings.reads if self.settings else ())})

    def problem(self, key: str, message: str) -> None:
        self.document.problem(("phases", self.name, *key.split(".")), message)

    def settings_of_type(self) -> Settings:
        for key, value in self.given.options.items():
            for text in texts_in(value):
                if not any(char.isspace() for char in text):  # braces in a prompt are not placeholders
                    self.check_placeholders(f"with.{key}", text)
        for text in self.matrix.get("seed", ()):
            if not re.fullmatch(r"[0-9]{1,18}", text):
                self.problem("matrix.seed", f"this seeds the phase, so {text} must be a whole number.")
        self.document.raise_problems()
        known = [*self.others.adopted.phases, *self.others.model.phases]
        collector = partial(Collector, self.others.around, known)
        return Settings(self.name, self.given, self.sketch.cells(), self.document, collector)

    def source(self) -> tuple[Literal["run", "file", "sql", "uses"], str, str | None]:
        """Its kind, what it runs, and its table's name."""
        given = self.given
        if given.run is not None:
            return "run", self.command(given.run), given.table
        if given.file is not None:
            return "file", (path := self.inside("file", given.file)), os.path.basename(path)
        if given.uses is not None:
            return "uses", given.uses, f"{self.name}.jsonl"
        self.check_sources()
        return "sql", (given.sql or "").strip(), given.table or f"{self.name}.parquet"

    def phase(self) -> tuple[Phase, Outline]:
        given, (kind, source, table) = self.given, self.source()
        self.check_table(kind, table)
        outline = Outline(is_open=kind != "sql" or bool(given.columns))
        if self.settings:
            self.document.raise_problems()
            outline = self.settings.outline(self.reads, self.earlier, self.others.outlines)
        columns = self.columns(kind, source, table, outline)
        phase = replace(
            self.sketch,
            kind=kind,
            source=source,
            reads=self.reads,
            gates=self.gates,
            hub=self.hub(),
            inputs=sorted(self.inside("inputs", path) for path in given.inputs),
            unpinned=sorted(map(os.path.normpath, given.unpinned)),
            seed=self.others.model.seed if kind in ("run", "uses") else None,
            table=table and self.inside("table", table, "$PREREG_OUT"),
            columns=columns,
            expect=self.expect(columns),
            resources=Resources(**given.resources.model_dump()) if given.resources else Resources(),
            private=given.private,
        )
        if self.settings:
            # Its settings are stored filled in, so a matrix's are part of its recipe only through them.
            own = settings_used(given.model_copy(update={"options": {}}), self.problem)
            phase = replace(phase, settings=own, outline=replace(outline, columns={}))
            phase = self.settings.stored(phase, self.others.around)
            self.others.around.warnings += self.settings.warnings()
        elif self.others.has_types and kind == "file":
            outline = self.others.around.outline_of(self.name, phase)
        return phase, replace(outline, columns=columns)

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
        if kind == "uses" and given.table:
            self.problem("table", f"a `uses` phase's table is {table}. Remove `table`.")
        if kind == "sql" and given.inputs:
            self.problem("inputs", "a query reads no files. Add a `file` phase, and require that.")
        if table and not table_format(table):
            key = "file" if kind == "file" else "table"
            self.problem(key, f"{table} is not a table. Its name must end in one of {listing(FORMATS)}.")
        if "*" in (given.file or "") or (kind == "sql" and "*" in (table or "")):
            self.problem(
                "file" if kind == "file" else "table",
                "only the `table` of a command may have a `*`. Choose the file's name in advance.",
            )
        if kind == "sql" and table_format(table or "") == "inspect":
            self.problem(
                "table", "a query cannot write an Inspect log. Name a .parquet, .csv or .jsonl file."
            )
        if table and not given.columns and kind in ("run", "file"):
            self.problem("columns", "declare the table's columns, such as {arm: text, score: number}.")
        if given.columns and not table:
            self.problem("columns", "add `table`: the file that the command writes into $PREREG_OUT.")

    def columns(self, kind: str, source: str, table: str | None, outline: Outline) -> dict[str, Column]:
        columns = {name: Column(**column.model_dump()) for name, column in self.given.columns.items()}
        self.check_fields(kind, columns)
        if kind == "uses":
            known = [*outline.columns, *outline.undeclared, *self.matrix]
            for name in () if outline.is_open else columns.keys() - known:
                self.problem(f"columns.{name}", f"{source} gives no such column. {suggestion(name, known)}")
            columns = {**outline.columns, **columns}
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

    def check_fields(self, kind: str, columns: dict[str, Column]) -> None:
        for name in [name for name, column in columns.items() if column.field]:
            if kind not in ("run", "file"):
                self.problem(
                    f"columns.{name}.field", f"a `{kind}` phase names its own columns. Remove `field`."
                )
        # A phase type's job is known by the files that it reads, so it would not notice another `field`.
        for name in self.reads if kind == "uses" else ():
            if any(column.field for column in self.earlier[name].columns.values()):
                self.problem(
                    "uses",
                    f"{name} has columns with a `field`, which only estimates and queries can read. "
                    f"Put a phase between the two, with `sql: SELECT * FROM {name}`.",
                )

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
