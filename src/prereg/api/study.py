"""A study, with a method for each command."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from prereg.api import (
    archives,
    gates,
    history,
    previews,
    queries,
    registration,
    remarks,
    reports,
    reproductions,
    runs,
)
from prereg.api import entries as ledger_entries
from prereg.api.anonymity import open_mask
from prereg.api.arguments import Entry, LabelsLike, Names, as_labels, as_names, entry_names, find_lineage
from prereg.api.audits import audit, audit_all
from prereg.api.commits import open_page
from prereg.api.entries import DEFAULT_FILING, Added, Filing
from prereg.api.logs import LoggingWatcher
from prereg.errors import UsageError
from prereg.ledger.checkpoints import Checkpoint
from prereg.report.audits import Audit, Audits
from prereg.runner.dry_run import DryRunStep
from prereg.runner.executors import DEFAULT_EXECUTOR
from prereg.verify.assurance import NO_TRUST, Trust, Verification
from prereg.verify.verification import verify
from prereg.verify.witnesses import require_assurance
from prereg.workspace import transfer
from prereg.workspace.entries.seals import UNSEALED, Sealing, checkpoint_to_publish
from prereg.workspace.location import PathLike, find_root
from prereg.workspace.transfer import Artifact
from prereg.workspace.watcher import Watcher
from prereg.workspace.workspace import Workspace


class Study:
    """A study, with a method for each command.

    An `entry` is a number, a name such as "G1", or what `add_entry` returned. It can be left out if the study
    has one plan. Each call reads the study afresh, so one that is open follows a `git pull`.
    """

    def __init__(self, folder: PathLike = ".", watcher: Watcher | None = None) -> None:
        """Open the study that holds `folder`, or a zip file from `archive`, which can only be read.

        With no `watcher`, it reports to the logger `prereg`.
        """
        self.root = archives.root_of(folder)
        self.watcher = LoggingWatcher() if watcher is None else watcher

    def __repr__(self) -> str:
        return f"Study({str(self.root)!r})"

    @cached_property
    def workspace(self) -> Workspace:
        """The study's ledger and store, opened once, for code that works below the commands."""
        return self._open()

    def _open(self) -> Workspace:
        """Open the study as a new command would, since git may have changed it after the last call."""
        return Workspace(find_root(self.root), self.watcher)

    # Adding entries

    def check(self, plan: PathLike | None = None) -> previews.Preview:
        """Run the pre-launch checks. Raises PlanError or TableError; writes nothing, and contacts no hub."""
        return previews.check(self._open(), plan)

    def preview_entry(
        self,
        plan: PathLike | None = None,
        *,
        amends: Entry | None = None,
        reason: str = "",
        keep: Names = (),
        proof: str | None = None,
    ) -> previews.DraftEntry:
        """Check and pin a plan, and work out how an amendment would be classed. Writes nothing."""
        return previews.preview_entry(self._open(), plan, amends, reason, as_names(keep or ()), proof)

    def add_entry(
        self,
        plan: PathLike | Mapping[str, Any] | previews.DraftEntry | None = None,
        *,
        amends: Entry | None = None,
        reason: str = "",
        filing: Filing = DEFAULT_FILING,
    ) -> Added:
        """Register a plan or an amendment: a file, a dict, or the draft that `preview_entry` made."""
        return registration.add_entry(self._open(), plan, amends, reason, filing)

    def add_note(self, text: str, *, entry: Entry | None = None, filing: Filing = DEFAULT_FILING) -> Added:
        """Record some text, about one entry or about the study. It changes no verdict."""
        return remarks.add_note(self._open(), text, entry, filing)

    def add_override(
        self,
        *,
        entry: Entry | None = None,
        gate: str | None = None,
        held_out: str | None = None,
        reason: str,
        cell: LabelsLike | None = None,
        filing: Filing = DEFAULT_FILING,
    ) -> Added:
        """Let work go past a gate that has not passed, or take one more look at a set. Either is flagged."""
        if held_out and not (gate or cell):
            return remarks.add_look_override(self._open(), entry, held_out, reason, filing)
        if held_out or not gate:
            raise UsageError("An override names either a gate, perhaps with a cell, or a held-out set.")
        return remarks.add_override(self._open(), entry, gate, reason, as_labels(cell), filing)

    def add_deviation(
        self,
        *,
        entry: Entry | None = None,
        reason: str,
        minor: bool = False,
        shortfall: str | None = None,
        filing: Filing = DEFAULT_FILING,
    ) -> Added:
        """Report a deviation that prereg cannot see, or explain the `shortfall` that it found in a phase."""
        return remarks.add_deviation(self._open(), entry, reason, minor, shortfall, filing)

    def add_void(
        self,
        *,
        entry: Entry | None = None,
        phase: str,
        reason: str,
        cell: LabelsLike | None = None,
        filing: Filing = DEFAULT_FILING,
    ) -> Added:
        """Withdraw finished cells from the current verdicts, for a defect. The registered verdicts stay."""
        return remarks.add_void(self._open(), entry, phase, reason, as_labels(cell), filing)

    def add_stop(self, *, entry: Entry | None = None, reason: str, filing: Filing = DEFAULT_FILING) -> Added:
        """End a lineage for good. It keeps its verdicts, and what it had not reached is untested."""
        return remarks.add_stop(self._open(), entry, reason, filing)

    # Running

    def run(
        self,
        entry: Entry | None = None,
        *,
        phases: Names = (),
        cell: LabelsLike | None = None,
        rerun: Names = (),
        reason: str = "",
        smoke: bool = False,
        as_registered: bool = False,
        max_failures: int | None = None,
        jobs: int | None = None,
        executor: str = DEFAULT_EXECUTOR,
        sealing: Sealing = UNSEALED,
    ) -> runs.Outcome:
        """Do all that is left of a plan and that its gates allow.

        A failed gate or phase raises nothing. It shows in the outcome's `exit_code`.
        """
        selection = runs.select(
            phases, cell, rerun, reason, as_registered=as_registered, max_failures=max_failures
        )
        return runs.run(
            self._open(), entry, selection, smoke=smoke, jobs=jobs, executor=executor, sealing=sealing
        )

    def dry_run(
        self,
        entry: Entry | None = None,
        *,
        phases: Names = (),
        cell: LabelsLike | None = None,
        rerun: Names = (),
        reason: str = "",
        smoke: bool = False,
        as_registered: bool = False,
    ) -> list[DryRunStep]:
        """Return what `run` would do, and why. Writes nothing."""
        selection = runs.select(phases, cell, rerun, reason, as_registered=as_registered)
        return runs.dry_run(self._open(), entry, selection, smoke=smoke)

    def reproduce(
        self,
        entry: Entry | None = None,
        *,
        phases: Names = (),
        cell: LabelsLike | None = None,
        jobs: int | None = None,
        executor: str = DEFAULT_EXECUTOR,
        sealing: Sealing = UNSEALED,
    ) -> reproductions.Reproduced:
        """Run finished cells again, and record how far they agree. No verdict or standing changes."""
        selection = runs.select(phases, cell, (), "", as_registered=True)
        return reproductions.reproduce(
            self._open(), entry, selection, jobs=jobs, executor=executor, sealing=sealing
        )

    def gate(
        self, name: str, *, entry: Entry | None = None, cell: LabelsLike | None = None
    ) -> gates.GateAnswer:
        """Tell whether work behind a gate may go on. That gate and every gate above it must be open."""
        return gates.ask_gate(self._open(), name, entry, as_labels(cell))

    # Reading

    def audit(
        self, entry: Entry | None = None, *, diagnostics: bool | None = False, trust: Trust = NO_TRUST
    ) -> Audit:
        """Audit one plan with its amendments. With None, `diagnostics` are added if its tables are small."""
        return audit(self._open(), entry, diagnostics, trust)

    def audits(self, *, diagnostics: bool | None = False, trust: Trust = NO_TRUST) -> Audits:
        """Audit every plan. With None, `diagnostics` are added if there is one plan, with small tables."""
        return audit_all(self._open(), diagnostics, trust)

    def report(
        self,
        entry: Entry | None = None,
        *,
        diagnostics: bool | None = None,
        with_text: bool = False,
        trust: Trust = NO_TRUST,
        anonymous: bool = False,
        hide: Names = (),
        keep: Names = (),
    ) -> reports.Report:
        """Return the report of one plan, or of all.

        It shows no row or code that is kept out of git, and shows scored texts only `with_text`. An
        `anonymous` one names no author. `hide` and `keep` change what counts as a name.
        """
        workspace = self._open()
        assurance = require_assurance(workspace, trust)
        mask = open_mask(workspace, anonymous, hide, keep, assurance.signed)
        return reports.report(workspace, entry, diagnostics, with_text, assurance, mask)

    def log(self) -> list[history.JsonFields]:
        """Return the entries, oldest first."""
        return history.log(self._open())

    def show(self, entry: Entry) -> history.EntryDetails:
        """Return one entry in full. A plan comes with its pins and attempts."""
        return history.show(self._open(), entry)

    def diff(self, before: Entry, after: Entry | None = None) -> history.Diff:
        """Compare two plan entries, or one with the latest version of its lineage."""
        return history.diff(self._open(), before, after)

    def table(self, name: str, *, entry: Entry | None = None) -> queries.Rows:
        """Return the declared columns of a phase's finished cells, or one of the database's tables."""
        return queries.table(self._open(), name, entry)

    def sql(self, query: str, *, entry: Entry | None = None) -> queries.Rows:
        """Query the database's tables, built afresh from the ledger, and those of one entry's phases."""
        return queries.sql(self._open(), query, entry)

    def outputs(self, phase: str, *, entry: Entry | None = None) -> dict[str, Path]:
        """Return each finished cell's folder, by a label such as `arm=warm`, or "" if there is no matrix."""
        return queries.outputs(self._open(), phase, entry)

    # Evidence

    def verify(
        self, *, recompute: bool = False, run_code: bool = False, trust: Trust = NO_TRUST
    ) -> Verification:
        """Check the study, and return its problems. It runs the study's own code only with `run_code`."""
        workspace = Workspace(find_root(self.root), self.watcher, on_disk_only=True)
        return verify(workspace, open_page(workspace), recompute=recompute, run_code=run_code, trust=trust)

    def checkpoint(self) -> Checkpoint:
        """Return one line that stands for the whole ledger, to keep where the author cannot change it."""
        return checkpoint_to_publish(self._open())

    def archive(
        self, file: PathLike, *, anonymous: bool = False, hide: Names = (), keep: Names = ()
    ) -> archives.Archived:
        """Write the ledger and the artifacts that are in git as one zip file, which `Study` can open.

        An `anonymous` one is a copy with hashes of its own. `hide` and `keep` change what counts as a name.
        """
        workspace = self._open()
        return archives.write_archive(workspace, file, open_mask(workspace, anonymous, hide, keep))

    def seal(self, entries: Entry | Sequence[Entry] = (), sealing: Sealing = UNSEALED) -> list[str]:
        """Sign or timestamp these entries and run files, or else your own latest. Returns their files."""
        return ledger_entries.seal(self._open(), entry_names(entries), sealing)

    # Artifacts that are not in git

    def artifacts(
        self, entry: Entry | None = None, *, phases: Names = (), cell: LabelsLike | None = None
    ) -> list[Artifact]:
        """List the artifacts of every attempt, in one lineage or in all."""
        workspace = self._open()
        lineages = list(workspace.replay().lineages.values())
        if entry is not None:
            lineages = [find_lineage(workspace, entry)]
        return transfer.list_artifacts(workspace, lineages, as_names(phases), as_labels(cell))

    def export_artifacts(self, wanted: list[Artifact], folder: PathLike) -> list[Artifact]:
        """Copy the wanted artifacts that are on this machine into a folder, and return them."""
        return transfer.export_artifacts(self._open().store, wanted, folder)

    def import_artifacts(self, wanted: list[Artifact], folder: PathLike) -> list[Artifact]:
        """Bring artifacts from an export or another copy of the study, and return those that came."""
        return transfer.import_artifacts(self._open().store, wanted, folder)
