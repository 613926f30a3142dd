"""The checks of a study's files that come before a cell starts, and the rules that it then runs under.

Only work that is still to run is held up. A command is refused here only for a file that it is all but
sure to read. Any other changed file stops it when it comes to read it: see `observing`.
"""

import os
from collections.abc import Mapping

from prereg.artifacts.tables.files.folders import table_files
from prereg.artifacts.tables.files.patterns import PathSet
from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import IntegrityError
from prereg.registry.format.keys import key_of
from prereg.registry.format.paths import matches
from prereg.registry.format.placeholders import command_arguments, fill
from prereg.registry.pins.files import MissingInputError, files_of, has_pin, is_small
from prereg.registry.pins.references import References
from prereg.registry.pins.snapshot import Registration
from prereg.runner.observing.launch import files_in_the_way
from prereg.runner.observing.referee import ReadRules
from prereg.runner.observing.working_tree import WorkingTree, WorkingTrees
from prereg.runner.pin_checks import check_pins, describe_changed_reads, refuse_new_files
from prereg.runner.sealing import Sealing
from prereg.workspace.workspace import Workspace


class FileChecks:
    """Every check raises IntegrityError."""

    def __init__(self, workspace: Workspace, trees: WorkingTrees, *, as_registered: bool) -> None:
        self._workspace = workspace
        self._trees = trees
        self._as_registered = as_registered
        self._references = References(workspace.root)

    def check_before_running(self, lineage_audit: LineageAudit, cells_left: Mapping[str, list[str]]) -> None:
        """Check the cells that a run has to do, by phase, so that it fails now rather than hours in."""
        store = self._workspace.store
        in_the_way: list[str] = []
        for name, labels in cells_left.items():
            phase = lineage_audit.plan.phases[name]
            own_labels = [label for label in labels if label not in phase.adopted]
            for label in own_labels:
                if phase.kind == "run":
                    in_the_way += self._files_in_the_way(lineage_audit, name, label)
            if phase.kind != "run" and own_labels:
                check_pins(store, lineage_audit, phase.pins)
        if in_the_way:
            raise IntegrityError(describe_changed_reads(store, lineage_audit, in_the_way))
        self._check_tables(lineage_audit, cells_left)
        if cells_left and not self._as_registered:
            for pins in lineage_audit.plan.function_pins.values():
                check_pins(store, lineage_audit, pins)

    def _check_tables(self, lineage_audit: LineageAudit, cells_left: Mapping[str, list[str]]) -> None:
        """Refuse if the table of a `file` phase has been replaced, since its user expects new verdicts.

        One that is absent or large is let be, so that a clone can go on without it.
        """
        if self._as_registered:
            return
        store = self._workspace.store
        for name, phase in lineage_audit.plan.phases.items():
            if phase.kind != "file":
                continue
            pins = dict(phase.all_pins())
            for label, result in lineage_audit.latest.finished(name).items():
                if label not in cells_left.get(name, ()):
                    pins.update(result.source)
            at_hand = [path for path in pins if (store.root / path).is_file() and is_small(store, path)]
            check_pins(store, lineage_audit, {path: pins[path] for path in at_hand})

    def _files_in_the_way(self, lineage_audit: LineageAudit, name: str, label: str) -> list[str]:
        tree = self._tree(lineage_audit)
        if not tree.differing_at_first:
            return []
        cell = lineage_audit.graph.cells(name)[label]
        command = command_arguments(lineage_audit.plan.phases[name].source, cell, {"PREREG_PYTHON": "python"})
        rules = self.rules_for(lineage_audit, name, label)
        return files_in_the_way(rules, tree, tree.differing_at_first, command)

    def check_cell(self, lineage_audit: LineageAudit, name: str, label: str) -> None:
        """Check a cell that is about to start. A new file among those that the plan names is a change."""
        phase = lineage_audit.plan.phases[name]
        if label in phase.adopted:
            return
        store = self._workspace.store
        pins = phase.pins_of(label)
        is_observed = phase.kind == "run"
        if not is_observed:
            check_pins(store, lineage_audit, pins)
        refuse_new_files(lineage_audit, name, self._files_named(lineage_audit, name, label).difference(pins))
        if not is_observed:  # All that it names counts as read.
            cell = lineage_audit.graph.cells(name)[label]
            tables = table_files(store.root, fill(phase.source, cell)) if phase.kind == "file" else []
            Sealing(store, lineage_audit, name).refuse({*pins, *tables})

    def _files_named(self, lineage_audit: LineageAudit, name: str, label: str) -> set[str]:
        """Return the files that the plan's words for a cell stand for now, and that must all have pins."""
        phase = lineage_audit.plan.phases[name]
        cell = lineage_audit.graph.cells(name)[label]
        if phase.kind == "run":
            inputs: set[str] = set()
            for pattern in phase.inputs_of(label):
                path = fill(pattern, cell)
                if os.path.isabs(path):  # A stranger's plan must not have another disk searched.
                    self._workspace.store.within(path)
                inputs.update(self._references.expand(path))
            return {path for path in inputs if not matches(path, phase.unpinned)}
        if phase.kind == "uses":
            try:
                return files_of(self._references, phase, cell)
            except MissingInputError as error:
                raise IntegrityError(str(error)) from None
        if phase.kind == "file" and phase.pins_its_file(label, cell):
            tables = table_files(self._workspace.root, fill(phase.source, cell))
            return set(tables).difference(lineage_audit.lineage.late_files())
        return set()

    def rules_for(self, lineage_audit: LineageAudit, name: str, label: str) -> ReadRules:
        """Return what a cell of a `run` phase may read."""
        lineage = lineage_audit.lineage
        phase = lineage_audit.plan.phases[name]
        cell = lineage_audit.graph.cells(name)[label]
        pins = phase.pins_of(label)
        tree = self._tree(lineage_audit)
        local = self._workspace.root / "artifacts" / "local"  # `Store.local` would write, as no dry run may.
        return ReadRules(
            root=str(self._workspace.root),
            entry=lineage.current.record.hash,
            registration=tree.registration,
            traces=os.path.abspath(local / "traces" / key_of(lineage.id)),
            copies=os.path.abspath(local / "registered"),
            held=[] if self._as_registered else tree.differing_at_first,
            pins=list(pins),
            inputs=[fill(pattern, cell) for pattern in phase.inputs_of(label)],
            unpinned=list(phase.unpinned),
            free_files=PathSet.of([*phase.replaced_paths().paths, *self._late_files(lineage_audit, tree)]),
            sealed=Sealing(self._workspace.store, lineage_audit, name).files_to_stop_at(pins),
            opens_a_set=bool(phase.opens),
        )

    def _late_files(self, lineage_audit: LineageAudit, tree: WorkingTree) -> list[str]:
        """Return the tables that arrived after registration, and are still as a `file` phase read them."""
        store = self._workspace.store
        new_files = [name for name in tree.differing_at_first if name not in tree.registered]
        digests = lineage_audit.lineage.late_files() if new_files else {}
        return [name for name in new_files if name in digests and has_pin(store, name, digests[name])]

    def _tree(self, lineage_audit: LineageAudit) -> WorkingTree:
        entry = lineage_audit.lineage.current
        repository = self._workspace.ledger.repository
        return self._trees.of(entry.record.hash, lambda: Registration.of(entry.body), repository)
