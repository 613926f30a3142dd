"""The steps of `prereg verify`, numbered as under "Verifying" in docs/reference/format.md.

Damage is returned as a problem, and never raised. What could not be checked is returned as a note, so that it
is never taken for checked.
"""

from prereg.audit.replay import Replay
from prereg.errors import IntegrityError
from prereg.ledger.git.attributes import MARKER, has_marker
from prereg.ledger.inspection import Inspection
from prereg.verify.assurance import Trust, Verification
from prereg.verify.stored_files import check_artifacts, note_changed_pins
from prereg.verify.witnesses import Examination
from prereg.words import listing
from prereg.workspace.entries.edited_documents import describe_edited_documents
from prereg.workspace.page import PAGE, Page
from prereg.workspace.workspace import Workspace


def verify(
    workspace: Workspace, page: Page, *, recompute: bool, run_code: bool, trust: Trust
) -> Verification:
    """Check a study, and return what was found."""
    # 1. Each record matches its hash, and has all its parents.
    # 2. Each file begins with all that git remembers of it.
    # The ledger makes both checks in one pass, as it does for every command.
    chain = workspace.ledger.inspect()
    result = Verification(records=len(chain.records), heads=chain.heads())
    _report_chain(chain, result)
    _check_git_history(workspace, result)

    # 3. The ledger contains each state that the reader has a checkpoint or a git ref for.
    examination = Examination(workspace, chain.records, trust)

    # The other steps go by what the records say, which means nothing if they are damaged.
    if not result.problems:
        try:
            # 4. Each record has the body of its kind, and refers only to earlier records.
            replay = Replay(chain.records)

            # 5. Each seal is of the record that it names.
            _check_seals(examination, replay, result)

            # 6. Each artifact that is present matches its hash, and each that was committed is present.
            check_artifacts(workspace, replay, result)
            note_changed_pins(workspace, replay, result)
            result.notes += describe_edited_documents(workspace, replay.lineages.values())
            _note_uncommitted(workspace, result)

            # 7. Each estimate, match with known scores, shortfall and verdict follows from the stored tables.
            if recompute and not result.problems:
                _recompute(workspace, page, result, run_code=run_code)
        except IntegrityError as error:
            result.problems.append(str(error))

    # A ledger can be consistent in itself, and still not be the one that was witnessed or signed.
    result.consistent = not result.problems
    result.problems += examination.problems
    result.ok = not result.problems
    return result


def _report_chain(chain: Inspection, result: Verification) -> None:
    result.problems += [str(damage) for damage in chain.damage]
    for path in chain.torn:
        result.notes.append(
            f"{path} ends in a line that a crash cut short. It was never a record, and is ignored."
        )
    if chain.lacking:
        result.lacking = sorted(chain.lacking.files)
        result.notes.append(chain.lacking.notice())
    if chain.uncommitted:
        result.notes.append(
            f"Not in this branch's commits, as after a reset: {listing(chain.uncommitted, 3)}. "
            "The next `prereg run` or `prereg add` commits them again."
        )
    if chain.filtered:
        result.notes.append(
            f"Git's first copy of {listing(chain.filtered, 3)} cannot be read, as after a filter. "
            "So the removal of the last records there could not be ruled out."
        )


def _check_git_history(workspace: Workspace, result: Verification) -> None:
    """Check that git had a whole history to compare with, and that it keeps the ledger's bytes exactly."""
    repository = workspace.ledger.repository
    result.history = repository is not None and not (repository.common / "shallow").exists()
    if not result.history:
        result.notes.append(
            "Git's full history is not here, so the removal of the newest records could not be ruled out."
        )
    elif not has_marker(workspace.root):
        result.problems.append(
            f"{MARKER} was changed or deleted. To restore it: mkdir -p ledger && echo '* -text' > {MARKER}"
        )


def _check_seals(examination: Examination, replay: Replay, result: Verification) -> None:
    assurance = examination.check_seals(replay)
    result.entries = assurance.entries
    result.signed = assurance.signed
    result.unsigned_cells = assurance.unsigned_cells
    result.witnessed = assurance.witnessed
    result.notes += assurance.notes


def _note_uncommitted(workspace: Workspace, result: Verification) -> None:
    if not workspace.ledger.repository:
        return
    paths = workspace.ledger.uncommitted_files()
    if paths:
        result.notes.append(
            f"Not committed yet, by a run that is going on or was killed: {listing(paths, 3)}."
        )


def _recompute(workspace: Workspace, page: Page, result: Verification, *, run_code: bool) -> None:
    from prereg.verify.recomputation import Recomputation  # It loads the numerical libraries.

    recomputation = Recomputation(workspace, run_code)
    for lineage_audit in workspace.lineage_audits().values():
        recomputation.check_lineage(lineage_audit)
        for reproduction in lineage_audit.lineage.reproductions:
            recomputation.check_reproduction(reproduction)
    result.recomputed = recomputation.counts
    result.not_recomputed = list(dict.fromkeys(recomputation.skipped))
    result.problems += recomputation.problems
    result.notes += recomputation.notes
    if not page.matches_ledger():
        result.notes.append(
            f"{PAGE} is not what the ledger gives: it was edited, merged, or written by another version "
            "of prereg. Go by `prereg audit`. The next command that records something writes it again."
        )
