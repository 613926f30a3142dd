"""What an amendment takes over from its lineage, so that it changes only what the researcher changed."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from prereg.artifacts.store import Store
from prereg.artifacts.tables.files.folders import table_files
from prereg.artifacts.tables.files.patterns import covers
from prereg.registry.format.graph import ESTIMATES, HYPOTHESES, THRESHOLDS
from prereg.registry.format.paths import matches
from prereg.registry.format.phase import Phase, Pins
from prereg.registry.format.placeholders import fill
from prereg.registry.format.plan import Plan
from prereg.registry.pins.files import EarlierPins, inputs_of, pin_phase, with_pins
from prereg.registry.pins.references import References, is_code
from prereg.registry.planfile.document import Document


class AmendedLineage(Struct):
    """What registering an amendment needs to know of the lineage that it amends."""

    plans: list[Plan]
    """The versions so far, the oldest first."""
    late_files: Pins
    """The `file` tables that arrived after registration, as they were read."""
    decided_hypotheses: set[str]
    """The hypotheses that have their data."""
    is_side_effect: Callable[[Path], bool]
    """Tells whether a file was written by a run."""

    def check_names(self, plan: Plan, document: Document) -> None:
        """Raise PlanError if a threshold has the name of an earlier estimate, or the other way round."""
        for section, other in ((THRESHOLDS, ESTIMATES), (ESTIMATES, THRESHOLDS)):
            for name in getattr(plan, section):
                if any(name in getattr(earlier, other) for earlier in self.plans):
                    advice = f"this name was under {other}, and old rules still mean that. Choose another."
                    document.problem((section, name), advice)
        document.raise_problems()

    def keep_gates_of_decided(self, plan: Plan, document: Document) -> None:
        """Keep new gates away from the hypotheses that are decided, unless their `requires` names them.

        By default a hypothesis waits on every gate, but a follow-up's gate is no check on a finished one.
        """
        for name in self.decided_hypotheses.intersection(plan.hypotheses):
            before = self.plans[-1].hypotheses[name]
            now = plan.hypotheses[name]
            has_the_default = document.data[HYPOTHESES][name].get("requires") is None
            if has_the_default and set(before.gates) <= set(now.gates):
                plan.hypotheses[name] = replace(now, gates=before.gates)

    def repin(
        self, references: References, store: Store, name: str, phase: Phase, earlier: EarlierPins
    ) -> Phase:
        """Pin a phase afresh, as `pin_phase` does, but with no change that the researcher did not make.

        A file that is on another machine keeps its pin, and one that a run brought gets none.
        """
        before = self.plans[-1].phases.get(name)
        if before is None or not _name_the_same_files(before, phase):
            return pin_phase(references, store, phase, earlier)
        old_pins = before.all_pins()
        elsewhere = _files_elsewhere(store, phase, old_pins)
        fresh = pin_phase(references, store, phase, earlier, elsewhere)
        by_cell = {}
        for label, cell in phase.cells().items():
            pins = fresh.pins_of(label)
            new_paths = pins.keys() - old_pins.keys()
            from_runs = {path for path in new_paths if self._came_with_a_run(store, phase, path, pins[path])}
            if from_runs:
                # What the plan lists under `inputs` is pinned, wherever it came from.
                for path in from_runs - inputs_of(references, phase, cell, elsewhere):
                    del pins[path]
            for path, digest in before.pins_of(label).items():
                if path in elsewhere:
                    pins[path] = digest
            by_cell[label] = pins
        return with_pins(phase, by_cell)

    def _came_with_a_run(self, store: Store, phase: Phase, path: str, digest: str) -> bool:
        if self.late_files.get(path) == digest:
            return True
        file = store.root / path
        return phase.runs_code and not is_code(file) and self.is_side_effect(file)


def _name_the_same_files(before: Phase, now: Phase) -> bool:
    return (before.kind, before.source, before.inputs) == (now.kind, now.source, now.inputs)


def _files_elsewhere(store: Store, phase: Phase, old_pins: Pins) -> set[str]:
    """Return the pinned files that are missing here because this machine may never have had them."""
    written = phase.replaced_paths()
    elsewhere = set()
    for path, digest in old_pins.items():
        if (store.root / path).exists() or matches(path, phase.unpinned) or path in written:
            continue
        # Registering keeps a copy of each small file but a table. With a copy here, the file was removed.
        if phase.kind == "file" or not store.find(digest):
            elsewhere.add(path)
    if phase.kind == "file":
        for cell in phase.cells().values():
            table = fill(phase.source, cell)
            # Where some of a table is here, a part that it lacks has been removed.
            if (store.root / table).is_dir() or table_files(store.root, table):
                elsewhere = {path for path in elsewhere if not covers(table, path)}
    return elsewhere
