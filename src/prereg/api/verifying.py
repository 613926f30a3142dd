"""Checking a study as a stranger would: the records, git's memory of them, and the artifacts."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from msgspec import Struct

from prereg.api.page import PAGE
from prereg.api.witnessing import NO_TRUST, Examination, Trust
from prereg.audit.replay import Replay
from prereg.errors import IntegrityError
from prereg.ledger.git.attributes import MARKER, has_marker
from prereg.registry.pins.files import describe_mismatch
from prereg.verify.assurance import Assurance
from prereg.words import listing, plural
from prereg.workspace.workspace import Workspace

if TYPE_CHECKING:
    from prereg.api.study import Study


class Verification(Assurance, Struct, kw_only=True):
    consistent: bool = False
    ok: bool = False
    records: int = 0
    heads: list[str] = []
    history: bool = False
    """Whether git's whole history was there to check against."""
    artifacts: int = 0
    problems: list[str] = []
    recomputed: dict[str, int] | None = None
    not_recomputed: list[str] = []

    def __bool__(self) -> bool:
        return self.ok


def verify(
    study: Study, *, recompute: bool = False, run_code: bool = False, trust: Trust = NO_TRUST
) -> Verification:
    """Reports problems rather than raising. Runs none of the study's code unless `run_code` is given."""
    ledger = study.workspace.ledger
    chain = ledger.inspect()
    found = Verification(
        records=len(chain.records), heads=chain.heads(), problems=[str(item) for item in chain.damage]
    )
    found.notes += [
        f"{path} ends in a line that a crash cut short. It was never a record, and is ignored."
        for path in chain.torn
    ]
    if chain.uncommitted:
        found.notes.append(
            f"Not in this branch's commits, as after a reset: {listing(chain.uncommitted, 3)}. "
            "The next `prereg run` or `prereg add` commits them again."
        )
    if chain.filtered:
        found.notes.append(
            f"Git's first copy of {listing(chain.filtered, 3)} cannot be read, as after a filter. "
            "So the removal of the last records there could not be ruled out."
        )
    found.history = ledger.repository is not None and not (ledger.repository.common / "shallow").exists()
    if not found.history:
        found.notes.append(
            "Git's full history is not here, so the removal of the newest records could not be ruled out."
        )
    if found.history and not has_marker(study.root):
        found.problems.append(
            f"{MARKER} was changed or deleted. To restore it: mkdir -p ledger && echo '* -text' > {MARKER}"
        )
    examination = Examination(study, chain.records, trust)
    if not found.problems:
        try:
            replay = Replay(chain.records)
            assurance = examination.assurance(replay)
            found.signed, found.witnessed = assurance.signed, assurance.witnessed
            found.unsigned_cells = assurance.unsigned_cells
            found.notes += assurance.notes
            found.entries = len(replay.entries)
            _check_artifacts(study.workspace, replay, found)
            _note_working_files(study, replay, found)
            if recompute and not found.problems:
                _recompute(study, found, run_code)
        except IntegrityError as error:
            found.problems.append(str(error))
    found.consistent = not found.problems
    found.problems += examination.problems
    found.ok = not found.problems
    return found


def _check_artifacts(workspace: Workspace, replay: Replay, found: Verification) -> None:
    store = workspace.store
    results = [item.result for item in replay.attempts.values() if item.result]
    attached = (digest for _, body in replay.entries.values() for digest in body.attachments.values())
    files = replay.shared.union(attached, (result.table.file for result in results if result.table))
    absent = 0
    for name in files:
        try:
            path = store.find(name)
        except IntegrityError as error:
            found.problems.append(str(error))
            continue
        found.artifacts += path is not None
        if name in replay.shared and not os.path.exists(f"{store.root}/{store.shared_path(name)}"):
            found.problems.append(f"{store.shared_path(name)} was committed with the ledger, and is missing.")
        elif path is None:
            absent += 1
    for name in sorted({result.output for result in results if result.output}):
        try:
            output = store.find_output(name)
        except IntegrityError as error:
            found.problems.append(str(error))
            continue
        found.artifacts += output is not None
        absent += output is None
        if output and output.added:
            from prereg.runner.attempts.inputs import describe_added

            found.notes.append(describe_added(workspace, output))
    found.problems.sort()
    if absent:
        found.notes.append(
            "Not in git and not on this machine, so not checked: "
            f"{plural(absent, 'output or table', 'outputs and tables')}."
        )


def _note_working_files(study: Study, replay: Replay, found: Verification) -> None:
    """Code moves on after a study, so this is no damage: the ledger keeps the registered copy."""
    latest: dict[str, tuple[str, str]] = {}
    for lineage in replay.lineages.values():
        name = replay.name(lineage.current.record)
        latest.update({path: (digest, name) for path, digest in lineage.current.plan.all_pins().items()})
    for path, (digest, name) in latest.items():
        if study.exists(path) and (note := describe_mismatch(study.workspace.store, path, digest, name)):
            found.notes.append(f"{note} That entry will not run until it is restored or amended.")
    if study.workspace.ledger.repository and (paths := study.workspace.ledger.uncommitted_files()):
        found.notes.append(
            f"Not committed yet, by a run that is going on or was killed: {listing(paths, 3)}."
        )


def _recompute(study: Study, found: Verification, run_code: bool) -> None:
    from prereg.verify.recomputation import Recomputation

    check = Recomputation(study.workspace, run_code)
    for lineage_audit in study.workspace.lineage_audits().values():
        check.lineage(lineage_audit)
    found.recomputed, found.not_recomputed = check.counts, list(dict.fromkeys(check.skipped))
    found.problems += check.problems
    if study.page.content() != study.page.render():
        found.notes.append(
            f"{PAGE} is not what the ledger gives: it was edited or merged. Go by `prereg audit`."
        )
