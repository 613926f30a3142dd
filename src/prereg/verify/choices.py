"""Deriving each recorded choice again from the tables that it was made from."""

import math
from copy import copy

from msgspec.structs import replace

from prereg.analyses.choices import Chosen, NoChoiceError
from prereg.audit.lineage import Attempt
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.verdicts.outputs import LatestOutputs
from prereg.runner.attempts.choices import Sources, derive_choice
from prereg.workspace.workspace import AbsentArtifactError, Workspace


class ChoicesCheck:
    """The check of one lineage's choices, those that were later replaced among them."""

    def __init__(self, workspace: Workspace, lineage_audit: LineageAudit) -> None:
        self._workspace = workspace
        self._lineage_audit = lineage_audit
        self.count = 0
        self.problems: list[str] = []
        self.skipped: list[str] = []
        for attempt in lineage_audit.lineage.all_attempts():
            is_own = attempt.since == attempt.record.hash and not attempt.is_kept
            if is_own and attempt.result and attempt.status == "done":
                self._check(attempt, attempt.result.chosen)

    def _check(self, attempt: Attempt, recorded: Chosen | None) -> None:
        subject = f"entry {self._lineage_audit.name}, {attempt.cell_name}"
        if (attempt.planned.choice is None) != (recorded is None):
            self.problems.append(f"{subject}: its plan and its record disagree on whether it is a choice.")
        if recorded is None or attempt.planned.choice is None:
            return
        sources = self._sources_of(attempt)
        if sources is None:
            self.skipped.append(f"{subject}: the results that it chose from cannot be told from the ledger")
            return
        try:
            derived = derive_choice(
                self._workspace, attempt.version.graph, attempt.body.phase, attempt.label, sources
            )
        except AbsentArtifactError:
            self.skipped.append(f"{subject}: the table that it chose from is not on this machine")
            return
        except NoChoiceError as error:
            self.problems.append(f"{subject}: {recorded.winner.name} is on record, but {error}")
            return
        self.count += 1
        if recorded.winner.values != derived.winner.values:
            self.problems.append(
                f"{subject}: {recorded.winner.name} is on record, but its table gives {derived.winner.name}."
            )
        elif not _has_same_candidates(recorded, derived):
            self.problems.append(f"{subject}: the candidates on record are not those of its table.")

    def _sources_of(self, attempt: Attempt) -> Sources | None:
        """Return the results that an attempt read, which are those that give the key of its job."""
        lineage = self._lineage_audit.lineage
        order = self._lineage_audit.replay.order
        as_it_was = copy(lineage)
        as_it_was.attempts = {}
        as_it_was.voided = set()
        for other in lineage.all_attempts():
            if order.precedes(other.since, attempt.record.hash):
                as_it_was.add(other)
        for candidate in (as_it_was, lineage):
            outputs = LatestOutputs(candidate, attempt.version.graph)
            if outputs.job(attempt.body.phase, attempt.label) == attempt.body.job:
                return outputs.sources(attempt.body.phase, attempt.label)
        return None


def _has_same_candidates(recorded: Chosen, derived: Chosen) -> bool:
    """Compare two accounts of a choice, allowing for other builds of DuckDB in a score's last digits."""
    if replace(recorded, ranking=[]) != replace(derived, ranking=[]):
        return False
    if len(recorded.ranking) != len(derived.ranking):
        return False
    for old, new in zip(recorded.ranking, derived.ranking, strict=True):
        if (old.values, old.rows) != (new.values, new.rows):
            return False
        if not math.isclose(old.score or 0.0, new.score or 0.0, rel_tol=1e-9):
            return False
    return True
