"""From a phase's `uses` and `with` to the settings that the ledger stores for each cell, and its table."""

import inspect
import json
import os
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace
from pydantic import ValidationError

from prereg.errors import UsageError
from prereg.registry.format.cells import Cell, Labels, common_and_own, labels_agree
from prereg.registry.format.graph import PHASES
from prereg.registry.format.phase import Outline, Phase
from prereg.registry.format.placeholders import fill
from prereg.registry.phases.entry_points import phase_type
from prereg.registry.phases.phase_type import PhaseType, SettingError, Upstream
from prereg.registry.pins.references import References
from prereg.registry.planfile.document import Document, DocumentPart
from prereg.registry.planfile.schema import PhaseModel
from prereg.registry.planfile.schema_errors import report_faults
from prereg.registry.resolver.surroundings import CellRegistrar, Surroundings
from prereg.words import suggestion


def expand_like(name: str, phases: Mapping[str, PhaseModel], document: Document) -> PhaseModel:
    """Return a phase with `like: OTHER` spelled out.

    It takes the other's settings and, if both read the same table and it has no cells of its own, its cells.
    """
    model = phases[name]
    like = model.options.get("like")
    if not model.uses or like is None:
        return model
    part = DocumentPart(document, (PHASES, name))
    candidates = [other for other, phase in phases.items() if phase.uses and "like" not in phase.options]
    if like not in candidates:
        hint = suggestion(str(like), candidates)
        part.refuse("with.like", f"name a `uses` phase that is not itself like another. {hint}")
    other = phases[like]
    options = {**_inherited_options(model, other, _load_type(model.uses, part)), **model.options}
    del options["like"]
    changes: dict[str, Any] = {"options": options}
    has_own_cells = model.matrix or model.exclude
    if not has_own_cells and "from" not in model.options:
        changes.update(matrix=other.matrix, cells=other.cells, exclude=other.exclude)
    return model.model_copy(update=changes)


def _inherited_options(model: PhaseModel, other: PhaseModel, own_type: type[PhaseType]) -> dict[str, Any]:
    keys = {field.alias or key for key, field in own_type.model_fields.items()}
    if other.uses != model.uses:
        keys.discard("as")  # That named the column of another kind of measurement.
    if "from" in model.options:
        keys -= {"where", "limit", "text"}  # These were about another table.
    return {key: value for key, value in other.options.items() if key in keys}


def _load_type(uses: str, part: DocumentPart) -> type[PhaseType]:
    try:
        return phase_type(uses)
    except UsageError as error:
        part.refuse("uses", str(error))


def _fill_settings(value: Any, cell: Cell) -> Any:
    """Fill a cell into nested settings. One that comes out empty is dropped, and so has its default."""
    if isinstance(value, str):
        return fill(value, cell)
    if isinstance(value, list):
        return [_fill_settings(item, cell) for item in value]
    if not isinstance(value, dict):
        return value
    mapping = {}
    for key, item in value.items():
        filled_item = _fill_settings(item, cell)
        if filled_item not in (None, "", {}):
            mapping[fill(key, cell)] = filled_item
    return mapping


class _ValidSettings(NamedTuple):
    settings: PhaseType
    registrar: CellRegistrar
    """It holds the files, phases and commits that the settings named."""


class SettingsResolver:
    """Resolves the `with` of one phase. Making one validates it; then call `outline`, and then `add_to`."""

    def __init__(
        self,
        name: str,
        model: PhaseModel,
        cells: Mapping[str, Cell],
        part: DocumentPart,
        surroundings: Surroundings,
        phase_names: Collection[str],
        possible_choices: Mapping[str, list[str]],
    ) -> None:
        """`possible_choices` has the values that each placeholder of a choice may be given."""
        self._name = name
        self._uses = model.uses or ""
        self._cells = cells
        self._part = part
        self._surroundings = surroundings
        self._phase_names = phase_names
        self._type = _load_type(self._uses, part)
        self._validation_cache: dict[str, _ValidSettings] = {}
        self._as_written: dict[str, _ValidSettings] = {}
        self._completed: dict[str, PhaseType] = {}
        """Each cell's settings, with those that were left open filled in by its `outline`."""
        self._elicits = False
        self.reads: set[str] = set()
        """The phases that the settings name."""
        placeholders = [f"{{{key}}}" for key in possible_choices]
        self._chosen = {key: text for key, text in model.options.items() if text in placeholders}
        """The settings that are chosen later. They are stored as their placeholders."""
        stand_ins = {key: values[0] for key, values in possible_choices.items()}
        for label, cell in cells.items():
            options = self._options_for(model, {**stand_ins, **cell})
            self._as_written[label] = self._validate(options)
            self._check_chosen(options, possible_choices)
            self.reads |= self._as_written[label].registrar.phases

    def _check_chosen(self, options: Mapping[str, Any], possible_choices: Mapping[str, list[str]]) -> None:
        """Check that every candidate would be accepted. Text could name a file or a model, unpinned."""
        for key, placeholder in self._chosen.items():
            for text in possible_choices[placeholder.strip("{}")]:
                stored = self._validate({**options, key: text}).settings.stored()
                if not isinstance(stored.get(key), int | float):
                    self._part.refuse(f"with.{key}", "only a number or a switch can be chosen for a setting.")

    def _options_for(self, model: PhaseModel, cell: Cell) -> dict[str, Any]:
        """Return the settings as the plan gives them to one cell."""
        options: dict[str, Any] = _fill_settings(model.options, cell)
        for key in self._type.emptiable:
            if key in model.options:
                options.setdefault(key, self._type.model_fields[key].default)
        return options

    def _validate(self, options: Mapping[str, Any]) -> _ValidSettings:
        """Validate one cell's settings. Many cells have the same, and looking up what they name is slow."""
        key = json.dumps(options)
        if key not in self._validation_cache:
            registrar = CellRegistrar(self._surroundings, self._phase_names)
            try:
                settings = self._type.model_validate(options, context=registrar)
            except ValidationError as error:
                report_faults(error, self._part.document, self._type, (*self._part.place, "with"))
            self._validation_cache[key] = _ValidSettings(settings, registrar)
        return self._validation_cache[key]

    def outline(
        self, required: Mapping[str, Phase], outlines: Mapping[str, Outline], arms: Mapping[str, list[str]]
    ) -> Outline:
        """Return the table, which every cell must describe alike. Asking a cell completes its settings."""
        required_cells = {name: phase.cells() for name, phase in required.items()}
        tables = []
        for label, cell in self._cells.items():
            upstream = {}
            for name, phase in required.items():
                if phase.choice and name not in self.reads:
                    continue  # It gives a setting, and no rows.
                source = _as_upstream(cell, phase, required_cells[name], outlines.get(name))
                upstream[name] = replace(source, arms=arms[name])
            settings = self._as_written[label].settings.model_copy(deep=True)
            self._completed[label] = settings
            try:
                table = settings.outline(upstream, cell)
            except SettingError as error:
                self._part.problem(f"with.{error.key}", str(error))
            else:
                tables.append(self._mark_new_observations(settings, table, upstream))
        if any(table != tables[0] for table in tables):
            self._part.problem("with", "its cells would give different columns.")
        self._part.document.raise_problems()
        return tables[0]

    def _mark_new_observations(
        self, settings: PhaseType, table: Outline, upstream: Mapping[str, Upstream]
    ) -> Outline:
        """Fill in `made`. A phase's own columns count if it elicits them, or measures an elicited text."""
        made_earlier: set[str] = set()
        passed_through: set[str] = set()
        for source in upstream.values():
            if source.table:
                made_earlier.update(source.table.made)
                passed_through.update(source.table.columns, source.table.undeclared)
        self._elicits = settings.elicits or getattr(settings, "text", None) in made_earlier
        made = []
        for name in (*table.columns, *table.undeclared):
            is_own = name not in passed_through
            if name in made_earlier or (is_own and self._elicits):
                made.append(name)
        return replace(table, made=made)

    def add_to(self, phase: Phase) -> Phase:
        """Return the phase with each cell's settings, every default spelled out, and the files they name."""
        registered_keys = self._registered_keys()
        plugin_files = self._plugin_files()
        options = {}
        files = {}
        revisions = {}
        for label, settings in self._completed.items():
            options[label] = _options_to_store(settings, registered_keys)
            # The completed settings may name more than the written ones, such as an inherited model.
            registrar = self._validate(options[label]).registrar
            options[label] = {**options[label], **self._chosen}
            files[label] = dict.fromkeys(sorted({*registrar.files, *plugin_files}))
            revisions.update(self._as_written[label].registrar.revisions)
            revisions.update(registrar.revisions)
        common_options, cell_options = common_and_own(options)
        common_files, cell_files = common_and_own(files)
        return replace(
            phase,
            options=common_options,
            cell_options=cell_options,
            incidental=self._type.incidental(),
            inputs=sorted({*phase.inputs, *common_files}),
            cell_inputs={label: list(paths) for label, paths in cell_files.items()},
            revisions=revisions,
            elicits=self._elicits,
        )

    def _registered_keys(self) -> set[str] | None:
        """Return the settings' keys in the version being amended, or None if the phase or its type is new."""
        before = self._surroundings.previous_phases().get(self._name)
        if before is None or before.source != self._uses:
            return None
        keys: set[str] = set()
        for label in before.cells():
            keys.update(before.options_of(label))
        return keys

    def _plugin_files(self) -> list[str]:
        """Return the plug-in's module if it lies in the study's repository, to be pinned like any script."""
        root = self._surroundings.root
        if root is None or self._type.__module__.startswith("prereg."):
            return []
        return References(root).expand(os.path.relpath(inspect.getfile(self._type), root))

    def distinct(self) -> list[PhaseType]:
        """Return the cells' settings, each once."""
        return [valid.settings for valid in self._validation_cache.values()]


def _options_to_store(settings: PhaseType, registered_keys: set[str] | None) -> dict[str, Any]:
    options = settings.stored()
    if registered_keys is None:
        return options
    # A setting that an upgrade brought, and that the plan leaves alone, is no change to the plan.
    keys = registered_keys | settings.stored(only_given=True).keys()
    return {key: value for key, value in options.items() if key in keys}


def _as_upstream(cell: Cell, phase: Phase, its_cells: Mapping[str, Cell], table: Outline | None) -> Upstream:
    """Return a required phase as one cell of the phase that reads it sees it."""
    shared_labels = {key: text for key, text in cell.items() if key in phase.matrix}
    cells_read = _cells_agreeing_with(shared_labels, its_cells)
    if phase.kind != "uses":
        return Upstream(table=table, keys=list(phase.matrix), cells=len(cells_read), uses=None, settings=[])
    nearest = cells_read
    if not nearest:
        # A baseline arm, say, has no cell there. The nearest agree with it on the labels that both have.
        known_labels = {key: text for key, text in shared_labels.items() if text in phase.matrix[key]}
        nearest = _cells_agreeing_with(known_labels, its_cells)
    settings = [phase.options_of(label) for label in nearest]
    return Upstream(
        table=table, keys=list(phase.matrix), cells=len(cells_read), uses=phase.source, settings=settings
    )


def _cells_agreeing_with(labels: Labels, cells: Mapping[str, Cell]) -> list[str]:
    """Return the name of each cell that agrees with these labels."""
    return [name for name, cell in cells.items() if labels_agree(labels, cell)]
