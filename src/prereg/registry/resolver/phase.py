"""One phase as written, on its way to being stored: what it runs, what it reads, and in which cells."""

from __future__ import annotations

import os
import re
from functools import partial
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from prereg.artifacts.hub import ADDRESS
from prereg.registry.format.phase import Outline, Phase, Resources
from prereg.registry.format.placeholders import (
    COMMON_VARIABLES,
    PLACEHOLDER,
    fill,
    input_variable,
    split_command,
    texts_in,
    variables_in,
)
from prereg.registry.format.plan import Plan
from prereg.registry.planfile.document import Document, Place
from prereg.registry.planfile.schema import PhaseModel, PlanModel
from prereg.registry.resolver.matrices import listed_cells, settings_used, values_of
from prereg.registry.resolver.phase_table import TableDraft
from prereg.registry.resolver.settings import Settings
from prereg.registry.resolver.surroundings import Collector
from prereg.words import listing, suggestion

if TYPE_CHECKING:
    from prereg.registry.resolver.phases import Phases

_SHELL_WORDS = frozenset(("|", "||", "&&", ";", ">", ">>", "<", "2>", "2>&1", "&"))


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


class Draft:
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
        return "sql", (given.sql or "").strip(), given.table or f"{self.name}.parquet"

    def phase(self) -> tuple[Phase, Outline]:
        given, (kind, source, table) = self.given, self.source()
        declared = TableDraft(
            given, self.matrix, {name: self.earlier[name] for name in self.reads}, self.document, self.problem
        )
        declared.check(kind, table)
        outline = Outline(is_open=kind != "sql" or bool(given.columns))
        if self.settings:
            self.document.raise_problems()
            outline = self.settings.outline(self.reads, self.earlier, self.others.outlines)
        columns = declared.columns(kind, source, table, outline, self.cells[0])
        phase = replace(
            self.sketch,
            kind=kind,
            source=source,
            reads=self.reads,
            gates=self.gates,
            hub=self.hub(),
            inputs=sorted(self.inside("inputs", path) for path in given.inputs),
            unpinned=sorted(map(os.path.normpath, given.unpinned)),
            writes=given.writes and self.inside("writes", given.writes),
            seed=self.others.model.seed if kind in ("run", "uses") else None,
            table=table and self.inside("table", table, "$PREREG_OUT"),
            columns=columns,
            expect=declared.expect(
                columns, [self.inside("expect.files", path, "$PREREG_OUT") for path in given.expect.files]
            ),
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

    def command(self, command: str) -> str:
        try:
            words = split_command(command)
        except ValueError as error:
            self.problem("run", f"cannot split the command: {str(error).lower()}. Check its quotes.")
            return command
        if operators := _SHELL_WORDS.intersection(words):
            self.problem(
                "run",
                f"there is no shell to read `{min(operators)}`. Put the line in a script, and name "
                "any table that it leaves in the study under `writes`.",
            )
        if words and words[0].partition("=")[0].isidentifier() and "=" in words[0]:
            self.problem("run", f"there is no shell to set {words[0]}. Start the command with `env`.")
        for word in words:
            if not any(char.isspace() for char in word):  # braces in inline code are not placeholders
                self.check_placeholders("run", word)
        self.check_variables(words)
        return command.strip()

    def check_variables(self, words: list[str]) -> None:
        given = [*COMMON_VARIABLES, *map(input_variable, [*self.reads, *self.given.hub])]
        for name in variables_in(words):
            if name not in given:
                self.problem(
                    "run",
                    f"this phase is given no ${name}. It has {listing(given, 12)}. Correct the name, "
                    "end it as in ${PREREG_OUT}_x, or add the phase that it reads to `requires`.",
                )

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
