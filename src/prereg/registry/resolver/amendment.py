"""What an amendment takes over from its lineage, so that it changes only what the researcher changed."""

from collections.abc import Callable, Collection
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from prereg.artifacts.store import Store
from prereg.artifacts.tables.files.folders import is_part
from prereg.registry.format.graph import ESTIMATES, HYPOTHESES, THRESHOLDS
from prereg.registry.format.paths import matches
from prereg.registry.format.phase import Phase, Pins
from prereg.registry.format.placeholders import fill
from prereg.registry.format.plan import Plan
from prereg.registry.pins.files import inputs_of, pinned, with_pins
from prereg.registry.pins.references import References, is_code
from prereg.registry.planfile.document import Document


class AmendedLineage(Struct):
    plans: list[Plan]
    late_files: Pins
    """The late files that have been read."""
    decided_hypotheses: set[str]
    """The hypotheses that have their data."""
    is_side_effect: Callable[[Path], bool]
    """Whether a file was written by a run."""

    def carry_names_and_gates(self, plan: Plan, document: Document) -> None:
        for section, other in ((THRESHOLDS, ESTIMATES), (ESTIMATES, THRESHOLDS)):
            for name in getattr(plan, section):
                if any(name in getattr(earlier, other) for earlier in self.plans):
                    advice = f"this name was under {other}, and old rules still mean that. Choose another."
                    document.problem((section, name), advice)
        document.raise_problems()
        # By default a hypothesis waits on every gate, but a follow-up's gate is no check on a finished one.
        for name in self.decided_hypotheses.intersection(plan.hypotheses):
            before, now = self.plans[-1].hypotheses[name], plan.hypotheses[name]
            has_the_default = document.data[HYPOTHESES][name].get("requires") is None
            if has_the_default and set(before.gates) <= set(now.gates):
                plan.hypotheses[name] = replace(now, gates=before.gates)

    def pinned(
        self, references: References, store: Store, name: str, phase: Phase, earlier: Collection[str]
    ) -> Phase:
        """Pin a phase afresh, but for files that are on another machine, and those that runs brought."""
        before = self.plans[-1].phases.get(name)
        if before is None or _files_named(before) != _files_named(phase):
            return pinned(references, store, phase, earlier)
        old, written = before.all_pins(), phase.written_paths()
        # Registering keeps a copy of each small file. Without one, this machine may never have had it.
        elsewhere = {
            path
            for path, digest in old.items()
            if not ((store.root / path).exists() or matches(path, phase.unpinned) or path in written)
            and (phase.kind == "file" or not store.find(digest))
        }
        for cell in phase.cells().values() if phase.kind == "file" else ():
            # Where a table's folder is here, a part that it lacks has been removed.
            if (store.root / (table := fill(phase.source, cell))).is_dir():
                elsewhere = {path for path in elsewhere if not is_part(path, table)}
        fresh = pinned(references, store, phase, earlier, elsewhere)
        by_cell = {}
        for label, cell in phase.cells().items():
            pins = fresh.pins_of(label)
            new = pins.keys() - old.keys()
            incidental = {path for path in new if self._is_incidental(store, phase, path, pins[path])}
            incidental -= inputs_of(references, phase, cell, elsewhere) if incidental else set()
            carried = {path: digest for path, digest in before.pins_of(label).items() if path in elsewhere}
            by_cell[label] = {path: pins[path] for path in pins.keys() - incidental} | carried
        return with_pins(phase, by_cell)

    def _is_incidental(self, store: Store, phase: Phase, path: str, digest: str) -> bool:
        file = store.root / path
        if self.late_files.get(path) == digest:
            return True
        return phase.runs_code and not is_code(file) and self.is_side_effect(file)


def _files_named(phase: Phase) -> tuple[str, str, list[str]]:
    return phase.kind, phase.source, phase.inputs
