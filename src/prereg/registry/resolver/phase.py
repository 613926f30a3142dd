"""Resolving one phase: what it runs, what it reads, and in which cells."""

import os
import re
from dataclasses import dataclass, field

from msgspec.structs import replace

from prereg.artifacts.hub import ADDRESS
from prereg.registry.format.cells import Cell
from prereg.registry.format.graph import PHASES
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
from prereg.registry.planfile.document import Document, DocumentPart
from prereg.registry.planfile.schema import PhaseModel, PlanModel
from prereg.registry.resolver.choices import (
    choice_columns,
    choice_of,
    choices_used,
    example_values,
    possible_values,
    spelled_out,
)
from prereg.registry.resolver.environment import check_environment, normal_requirements
from prereg.registry.resolver.held_out import patterns_opened
from prereg.registry.resolver.matrices import listed_cells, matrix_values, settings_used
from prereg.registry.resolver.names import split_requires
from prereg.registry.resolver.phase_table import TableResolver
from prereg.registry.resolver.settings import SettingsResolver
from prereg.registry.resolver.surroundings import Surroundings, leaves_folder
from prereg.registry.resolver.table_paths import name_in_output, names_table, writes_whole_output
from prereg.words import listing, suggestion

_SHELL_OPERATORS = frozenset(("|", "||", "&&", ";", ">", ">>", "<", "2>", "2>&1", "&"))
_WHOLE_STRING_IN_BRACES = re.compile(r"'\{[\w.]+\}'")
_OUTPUT_FOLDER = "$PREREG_OUT"


@dataclass
class PhaseContext:
    """What resolving one phase needs to know of the rest of its plan."""

    model: PlanModel
    adopted: Plan
    document: Document
    surroundings: Surroundings
    phases: dict[str, Phase]
    """The phases that are adopted, or resolved so far."""
    outlines: dict[str, Outline]
    """The table of each of those that has one."""
    reads: dict[str, list[str]] = field(default_factory=dict)
    """What each phase reads, whether or not it is resolved yet."""

    def choices(self) -> dict[str, list[str]]:
        """Return the columns that each choice of the plan chooses."""
        choices = {name: phase.choice.columns for name, phase in self.adopted.phases.items() if phase.choice}
        choices.update({name: phase.choose for name, phase in self.model.phases.items() if phase.choose})
        return choices

    def arm_columns(self, source: str, reader: str) -> list[str]:
        """Return the columns of the table of `source` that may tell arms apart, as `reader` sees it."""
        columns: set[str] = set()
        for name in self._with_sources(source) & self.phases.keys():
            columns.update(self.phases[name].matrix)
        for estimate in self.model.estimates.values():
            if reader in self._with_sources(estimate.source or ""):
                columns.update(estimate.compare)
        return sorted(columns)

    def _with_sources(self, phase: str) -> set[str]:
        """Return a phase, and all that it reads, directly or through others."""
        found = {phase}
        waiting = [phase]
        while waiting:
            new = set(self.reads.get(waiting.pop(), ())) - found
            found |= new
            waiting += new
        return found


class PhaseResolver:
    """Resolves a phase in two steps. Making one finds what it `reads`, and `resolve` needs those resolved."""

    def __init__(self, name: str, model: PhaseModel, context: PhaseContext) -> None:
        self._name = name
        self._model = model
        self._context = context
        self._part = DocumentPart(context.document, (PHASES, name))
        self.reads, self._gates = split_requires(
            model.requires, context.model, context.adopted, context.document, (PHASES, name, "requires")
        )
        self.reads = sorted({*self.reads, *choices_used(model, context.choices(), self._part)})
        self._chosen: Cell = {}
        """A stand-in for each value that a required choice will give."""
        self._set_cells()
        self._settings: SettingsResolver | None = None
        if model.uses:
            self._settings = self._validate_settings()
            self.reads = sorted({*self.reads, *self._settings.reads})

    def _set_cells(self) -> None:
        model = self._model
        matrix = matrix_values(model)
        self._matrix_only = Phase(
            kind="run",
            source="",
            matrix=matrix,
            listed=listed_cells(model, matrix, self._part),
            settings=settings_used(model, self._part),
        )
        self._context.document.raise_problems()
        self._cells = list(self._matrix_only.cells().values())

    def resolve(self) -> tuple[Phase, Outline]:
        """Return the phase as it is stored, and what later phases can know of its table."""
        required = {name: self._context.phases[name] for name in self.reads}
        self._chosen = example_values(required)
        if choice := choice_of(self._model):
            self._context.document.raise_problems()
            self._model = spelled_out(self._model, required, self._part)
            self._set_cells()
        phase = replace(self._with_source(), choice=choice)
        table = TableResolver(self._model, phase, required, self._part)
        table.check_name()
        if self._settings:
            self._context.document.raise_problems()
            arms = {name: self._context.arm_columns(name, self._name) for name in required}
            outline = self._settings.outline(required, self._context.outlines, arms)
        else:
            # A query gives exactly the columns that it selects, unless only some of them are declared.
            outline = Outline(is_open=phase.kind != "sql" or bool(self._model.columns))
        columns = table.columns(outline, {**self._chosen, **self._cells[0]})
        if choice:
            columns = choice_columns(choice, phase, columns, required, self._part)
        files = [self._path("expect.files", path, _OUTPUT_FOLDER) for path in self._model.expect.files]
        phase = replace(self._with_other_keys(phase), columns=columns, expect=table.expect(columns, files))
        if self._settings:
            phase = self._with_settings(phase, self._settings, outline)
        elif phase.kind == "file" and self._plan_has_phase_types():
            outline = self._context.surroundings.outline_of(self._name, phase)
        settings = self._settings.distinct() if self._settings else []
        check_environment(phase, settings, self._part, self._context.surroundings)
        return phase, replace(outline, columns=columns)

    def _plan_has_phase_types(self) -> bool:
        """Only a phase type needs a file's undeclared columns, so a file is not opened for other plans."""
        return any(phase.uses for phase in self._context.model.phases.values())

    def _with_source(self) -> Phase:
        """Return the phase with its kind, what it runs, and its table's name as that was written."""
        model = self._model
        phase = self._matrix_only
        if model.run is not None:
            self._check_command(model.run)
            table = model.table
            if model.writes and not writes_whole_output(self._model):
                table = name_in_output(model.writes, self._cells[0])
            return replace(phase, kind="run", source=model.run.strip(), table=table)
        if model.file is not None:
            path = self._path("file", model.file)
            return replace(phase, kind="file", source=path, table=name_in_output(path, self._cells[0]))
        if model.uses is not None:
            return replace(phase, kind="uses", source=model.uses, table=f"{self._name}.jsonl")
        query = (model.sql or "").strip()
        for text in _WHOLE_STRING_IN_BRACES.findall(query):
            self._check_placeholders("sql", text)
        return replace(phase, kind="sql", source=query, table=model.table or f"{self._name}.parquet")

    def _written_path(self, writes: str) -> str:
        path = self._path("writes", writes)
        return f"{path}/" if writes_whole_output(self._model) else path

    def _with_other_keys(self, phase: Phase) -> Phase:
        model = self._model
        self._check_hub()
        inputs = [*model.inputs, *patterns_opened(model, self._context.model)]
        return replace(
            phase,
            reads=self.reads,
            gates=self._gates,
            opens=sorted(set(model.opens)),
            hub=model.hub,
            inputs=sorted(self._path("inputs", path) for path in inputs),
            unpinned=sorted(map(os.path.normpath, model.unpinned)),
            writes=self._written_path(model.writes) if model.writes else None,
            seed=self._context.model.seed if phase.runs_code else None,
            table=self._path("table", model.table, _OUTPUT_FOLDER) if model.table else phase.table,
            resources=Resources(**model.resources.model_dump()) if model.resources else Resources(),
            python=model.python,
            packages=normal_requirements(model.packages, self._part),
            private=model.private,
        )

    def _validate_settings(self) -> SettingsResolver:
        context = self._context
        choices = {name: columns for name, columns in context.choices().items() if name in self.reads}
        possible = possible_values(choices, context.model.phases)
        self._chosen = dict.fromkeys(possible, "")
        for key, value in self._model.options.items():
            for text in texts_in(value):
                if _is_one_word(text):  # Braces in a prompt are not placeholders.
                    self._check_placeholders(f"with.{key}", text)
        for text in self._matrix_only.matrix.get("seed", ()):
            if not re.fullmatch(r"[0-9]{1,18}", text):
                self._part.problem("matrix.seed", f"this seeds the phase, so {text} must be a whole number.")
        context.document.raise_problems()
        phase_names = [*context.adopted.phases, *context.model.phases]
        cells = self._matrix_only.cells()
        return SettingsResolver(
            self._name, self._model, cells, self._part, context.surroundings, phase_names, possible
        )

    def _with_settings(self, phase: Phase, settings: SettingsResolver, outline: Outline) -> Phase:
        # `with` is stored filled in, so the matrix's settings that only it uses need no storing of their own.
        without_options = self._model.model_copy(update={"options": {}})
        matrix_settings = settings_used(without_options, self._part)
        return settings.add_to(replace(phase, settings=matrix_settings, outline=replace(outline, columns={})))

    def _check_hub(self) -> None:
        for name, address in self._model.hub.items():
            key = f"hub.{name}"
            self._check_placeholders(key, address)
            if not name.isidentifier() or input_variable(name) in map(input_variable, self.reads):
                self._part.problem(
                    key, "this names a variable, so it must be a word that no required phase has."
                )
            elif not self._model.run:
                self._part.problem("hub", "only a `run` phase reads from the hub.")
            elif not all(ADDRESS.fullmatch(fill(address, cell)) for cell in self._cells):
                advice = "Write [datasets/]owner/name@COMMIT[/path], with all 40 digits: a branch can move."
                self._part.problem(key, f"this is not a repository at a commit. {advice}")

    def _check_command(self, command: str) -> None:
        try:
            words = split_command(command)
        except ValueError as error:
            self._part.problem("run", f"cannot split the command: {str(error).lower()}. Check its quotes.")
            return
        if operators := _SHELL_OPERATORS.intersection(words):
            self._part.problem(
                "run",
                f"there is no shell to read `{min(operators)}`. Put the line in a script, and name "
                "any table that it leaves in the study under `writes`.",
            )
        if words and _is_assignment(words[0]):
            self._part.problem("run", f"there is no shell to set {words[0]}. Start the command with `env`.")
        for word in words:
            if _is_one_word(word):  # Braces in inline code are not placeholders.
                self._check_placeholders("run", word)
        self._check_variables(words)

    def _check_variables(self, words: list[str]) -> None:
        available = [
            *COMMON_VARIABLES,
            *map(input_variable, [*self.reads, *self._model.hub, *self._model.opens]),
        ]
        for name in variables_in(words):
            if name not in available:
                self._part.problem(
                    "run",
                    f"this phase is given no ${name}. It has {listing(available, 12)}. Correct the name, "
                    "end it as in ${PREREG_OUT}_x, or add the phase that it reads to `requires`.",
                )

    def _check_placeholders(self, key: str, text: str) -> None:
        cell = {**self._chosen, **self._cells[0]}
        columns = list(self._model.columns) if names_table(self._model, key) else []
        for name in PLACEHOLDER.findall(text):
            could_be_key = name.partition(".")[0].isidentifier()  # `{3}` is not, as in a regular expression.
            if could_be_key and name not in cell and name not in columns:
                hint = suggestion(name, [*cell, *columns])
                other = ", nor a declared column" if columns else ""
                self._part.problem(key, f"{{{name}}} is not a key of this phase's matrix{other}. {hint}")

    def _path(self, key: str, path: str, folder: str | None = None) -> str:
        """Return a path in its normal form, and report it if it leaves the study or `folder` in any cell."""
        self._check_placeholders(key, path)
        versions = {fill(path, cell) for cell in self._cells} if "{" in path else {path}
        for version in map(os.path.normpath, versions):
            if folder and leaves_folder(version):
                self._part.problem(key, f"{version} is outside {folder}. Give a path relative to it.")
            elif fault := self._context.surroundings.place_fault(version):
                self._part.problem(key, fault)
        return os.path.normpath(path)


def _is_one_word(text: str) -> bool:
    return not any(char.isspace() for char in text)


def _is_assignment(word: str) -> bool:
    name, equals, _ = word.partition("=")
    return bool(equals) and name.isidentifier()
