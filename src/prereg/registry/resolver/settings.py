"""From a phase's `uses` and `with` to the settings that the ledger stores for each cell, and its table."""

import inspect
import json
import os
from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace
from pydantic import ValidationError

from prereg.errors import UsageError
from prereg.registry.format.cells import Cell, common_and_own, labels_agree
from prereg.registry.format.phase import Outline, Phase
from prereg.registry.format.placeholders import fill
from prereg.registry.phases.entry_points import install_advice, phase_type
from prereg.registry.phases.phase_type import PhaseType, SettingError, Upstream
from prereg.registry.pins.references import References
from prereg.registry.planfile.document import Document
from prereg.registry.planfile.schema import PhaseModel
from prereg.registry.planfile.schema_errors import report_faults
from prereg.registry.resolver.surroundings import Collector, Surroundings
from prereg.words import suggestion


def with_likeness(name: str, phases: Mapping[str, PhaseModel], document: Document) -> PhaseModel:
    """`like: PHASE` takes that phase's settings and, if both read the same table, its cells."""
    given, place = phases[name], ("phases", name, "with", "like")
    if not given.uses or (like := given.options.get("like")) is None:
        return given
    others = [key for key, phase in phases.items() if phase.uses and "like" not in phase.options]
    if like not in others:
        hint = suggestion(str(like), others)
        document.problem(place, f"name a `uses` phase that is not itself like another. {hint}")
        document.raise_problems()
    other, kind = phases[like], _load(name, given.uses, document)
    keys = {field.alias or key for key, field in kind.model_fields.items()}
    keys -= {"as"} if other.uses != given.uses else set()
    keys -= {"where", "limit", "text"} if "from" in given.options else set()
    options = {**{key: value for key, value in other.options.items() if key in keys}, **given.options}
    del options["like"]
    has_own_cells = given.matrix or given.cells or given.exclude or "from" in given.options
    cells = {} if has_own_cells else {key: getattr(other, key) for key in ("matrix", "cells", "exclude")}
    return given.model_copy(update={"options": options, **cells})


def _load(name: str, uses: str, document: Document) -> type[PhaseType]:
    try:
        return phase_type(uses)
    except UsageError as error:
        document.problem(("phases", name, "uses"), str(error))
        document.raise_problems()
        raise


def _filled(value: Any, cell: Cell) -> Any:
    """A setting that is left empty, as a cell's may be, has its default."""
    if isinstance(value, dict):
        items = ((fill(key, cell), _filled(item, cell)) for key, item in value.items())
        return {key: item for key, item in items if item not in (None, "", {})}
    if isinstance(value, list):
        return [_filled(item, cell) for item in value]
    return fill(value, cell) if isinstance(value, str) else value


class Settings:
    def __init__(
        self,
        name: str,
        given: PhaseModel,
        cells: Mapping[str, Cell],
        document: Document,
        collector: Callable[[], Collector],
    ) -> None:
        self.name, self.uses, self.cells, self.document = name, given.uses or "", cells, document
        self.kind, self._collector = _load(name, self.uses, document), collector
        self._validated: dict[str, tuple[PhaseType, Collector]] = {}
        self._drafts = {label: self._validate(_filled(given.options, cell)) for label, cell in cells.items()}
        self.reads = {phase for _, found in self._drafts.values() for phase in found.phases}
        self.options: dict[str, PhaseType] = {}
        self.elicits = False

    def _validate(self, options: Mapping[str, Any]) -> tuple[PhaseType, Collector]:
        if (key := json.dumps(options)) not in self._validated:
            found = self._collector()
            try:
                self._validated[key] = self.kind.model_validate(options, context=found), found
            except ValidationError as error:
                report_faults(error, self.document, self.kind, ("phases", self.name, "with"))
        return self._validated[key]

    def outline(
        self, reads: list[str], earlier: Mapping[str, Phase], outlines: Mapping[str, Outline]
    ) -> Outline:
        """Asks each cell for its table, which lets it fill in its settings."""
        tables, cells = [], {name: earlier[name].cells() for name in reads}
        for label, cell in self.cells.items():
            upstream = {
                name: _seen_from(cell, earlier[name], cells[name], outlines.get(name)) for name in cells
            }
            settings = self.options[label] = self._drafts[label][0].model_copy(deep=True)
            try:
                tables.append(self._traced(settings, settings.outline(upstream, cell), upstream))
            except SettingError as error:
                self.document.problem(("phases", self.name, "with", *error.key.split(".")), str(error))
        if any(table != tables[0] for table in tables):
            self.document.problem(("phases", self.name, "with"), "its cells would give different columns.")
        self.document.raise_problems()
        return tables[0]

    def _traced(self, settings: PhaseType, table: Outline, upstream: Mapping[str, Upstream]) -> Outline:
        """Its own columns are new observations if it elicits them, or measures a text that was elicited."""
        given = [found.table for found in upstream.values() if found.table]
        made = {name for other in given for name in other.made}
        passed = {name for other in given for name in (*other.columns, *other.undeclared)}
        self.elicits = settings.elicits or getattr(settings, "text", None) in made
        names = [*table.columns, *table.undeclared]
        new = [name for name in names if name in made or (self.elicits and name not in passed)]
        return replace(table, made=new)

    def stored(self, phase: Phase, around: Surroundings) -> Phase:
        """The phase with each cell's settings, every default spelled out, and the files that they name."""
        before = around.earlier[-1].phases.get(self.name) if around.earlier else None
        known = {key for label in before.cells() for key in before.options_of(label)} if before else set()
        options, files, revisions = {}, {}, {}
        for label, settings in self.options.items():
            # A setting that an upgrade brought, and that the plan leaves alone, is no change to it.
            is_same_type = before is not None and before.source == self.uses
            given = settings.stored(only_given=True)
            options[label] = {
                key: value
                for key, value in settings.stored().items()
                if key in given or key in known or not is_same_type
            }
            found = self._validate(options[label])[1]
            files[label] = dict.fromkeys(sorted({*found.files, *self._own_code(around)}))
            revisions.update({**self._drafts[label][1].revisions, **found.revisions})
        (common, own), (inputs, cell_inputs) = common_and_own(options), common_and_own(files)
        return replace(
            phase,
            options=common,
            cell_options=own,
            incidental=self.kind.incidental(),
            inputs=sorted({*phase.inputs, *inputs}),
            cell_inputs={label: list(paths) for label, paths in cell_inputs.items()},
            revisions=revisions,
            elicits=self.elicits,
        )

    def _own_code(self, around: Surroundings) -> list[str]:
        """A plug-in that lives in the study's repository is pinned like any script there."""
        if around.root is None or self.kind.__module__.startswith("prereg."):
            return []
        return References(around.root).expand(os.path.relpath(inspect.getfile(self.kind), around.root))

    def warnings(self) -> list[str]:
        found = dict.fromkeys(install_advice(self.uses, settings) for settings, _ in self._validated.values())
        return [self.document.describe(("phases", self.name, "uses"), text) for text in found if text]


def _seen_from(cell: Cell, phase: Phase, cells: Mapping[str, Cell], table: Outline | None) -> Upstream:
    own = {key: text for key, text in cell.items() if key in phase.matrix}
    read = [label for label, other in cells.items() if labels_agree(own, other)]
    shared = {key: text for key, text in own.items() if text in phase.matrix[key]}
    nearest = read or [label for label, other in cells.items() if labels_agree(shared, other)]
    return Upstream(
        table=table,
        keys=list(phase.matrix),
        cells=len(read),
        uses=phase.source if phase.kind == "uses" else None,
        settings=[phase.options_of(label) for label in nearest] if phase.kind == "uses" else [],
    )
