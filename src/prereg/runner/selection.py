"""The cells that a run was asked for. A selection narrows the work, and never lifts a gate."""

from functools import partial

from msgspec import Struct

from prereg.artifacts.tables.files.folders import table_files
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.readiness import Readiness, cell_readiness
from prereg.errors import UsageError
from prereg.registry.format.cells import Labels
from prereg.words import listing, suggestion
from prereg.workspace.workspace import Workspace


class Selection(Struct, frozen=True):
    """The options of `run` that choose its work. An empty one selects every cell."""

    phases: tuple[str, ...] = ()
    cell: Labels = {}
    reruns: tuple[str, ...] = ()
    """The phases that are to run afresh, though they may have finished."""
    reason: str = ""
    as_registered: bool = False
    """Whether cells are given the registered bytes even of the files that differ as the run begins."""
    max_failures: int | None = None
    """Once so many cells have failed, the run starts no more."""

    def check(self, lineage_audit: LineageAudit) -> None:
        """Raise UsageError if the options contradict each other, or name what the plan does not have."""
        for name in (*self.phases, *self.reruns):
            if name not in lineage_audit.plan.phases:
                hint = suggestion(name, lineage_audit.plan.phases)
                raise UsageError(f"Entry {lineage_audit.name} has no phase {name}. {hint}")
        if self.max_failures is not None and self.max_failures < 1:
            raise UsageError("--max-failures must be 1 or more.")
        if bool(self.reruns) != bool(self.reason.strip()):
            raise UsageError("--rerun and --reason go together: say which phase runs afresh, and why.")
        left_out = set(self.reruns) - set(self.phases)
        if self.phases and left_out:
            raise UsageError(f"--phase leaves out {listing(left_out)}, which --rerun names. Drop --phase.")
        if self.cell and not self.chosen(lineage_audit):
            raise UsageError(self._describe_no_match(lineage_audit))

    def _describe_no_match(self, lineage_audit: LineageAudit) -> str:
        asked = ",".join(f"{key}={text}" for key, text in self.cell.items())
        if lineage_audit.lineage.is_smoke:
            return f"No smoke cell matches {asked}. List it under the phase's `smoke.cells`."
        labels = []
        for name in self.phases or lineage_audit.plan.phases:
            labels += [label for label in lineage_audit.graph.cells(name) if label]
        return f"No cell matches {asked}. {suggestion(asked, labels)}"

    def chosen(self, lineage_audit: LineageAudit) -> dict[str, list[str]]:
        """Return the selected cells of each phase that has any, with the phases in running order."""
        chosen = {}
        for name in lineage_audit.graph.phase_order:
            if self.phases and name not in self.phases:
                continue
            cells = lineage_audit.graph.cells(name)
            labels = [label for label, cell in cells.items() if self.cell.items() <= cell.items()]
            if reproduces := lineage_audit.lineage.reproduces:
                labels = [label for label in labels if label in reproduces[1].again.get(name, ())]
            if labels:
                chosen[name] = labels
        return chosen

    def readiness(
        self, workspace: Workspace, lineage_audit: LineageAudit, name: str, label: str
    ) -> Readiness:
        """Return whether a cell may start in a run that has this selection."""
        exists = partial(has_table, workspace)
        return cell_readiness(lineage_audit, name, label, exists, is_rerun=name in self.reruns)


def has_table(workspace: Workspace, path: str) -> bool:
    """Return whether there is a file, or a folder of Parquet, at this path.

    A link that leads out of the study counts, so that it is refused when it is read, and not waited for.
    """
    return bool(table_files(workspace.root, path))


def check_unrivalled(lineage_audit: LineageAudit) -> None:
    """Raise UsageError if amendments from different branches compete to be the plan."""
    entry = lineage_audit.name
    if rivals := listing(lineage_audit.replay.competing(lineage_audit.lineage)):
        raise UsageError(
            f"Entries {rivals} amend entry {entry} on different branches. Settle on one plan with: "
            f'prereg add entry --amends {entry} --reason "..."'
        )


def check_settled(lineage_audit: LineageAudit) -> None:
    """Raise UsageError unless there is one plan to go by: none competes with it, and it was not stopped."""
    check_unrivalled(lineage_audit)
    real_lineage = lineage_audit.lineage.original or lineage_audit.lineage
    if real_lineage.stops and not lineage_audit.lineage.reproduces:
        raise UsageError(
            f"Entry {lineage_audit.name} was stopped. "
            "A new plan can take over its finished cells with `adopt`."
        )
