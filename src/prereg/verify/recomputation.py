"""Deriving every recorded number and verdict again from the stored tables.

What cannot be derived on this machine is listed as skipped, and is never counted as checked.
"""

import math

from prereg.analyses.estimate import Value
from prereg.artifacts.tables.table import Table, fingerprint
from prereg.audit.lineage import Lineage
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.reproductions import reproduced_results
from prereg.audit.verdicts.evaluator import Evaluator
from prereg.audit.verdicts.evidence import Computation
from prereg.errors import PhaseError
from prereg.ledger.secrets.search import without_secrets
from prereg.registry.format.graph import GATES, Node
from prereg.registry.format.phase import Expect
from prereg.runner.decisions.estimates import measure
from prereg.runner.decisions.gaps import find_gaps, tally_key
from prereg.verify.choices import ChoicesCheck
from prereg.verify.comparisons import check_comparisons
from prereg.verify.known_scores import KnownScoresCheck
from prereg.words import figure, plural
from prereg.workspace.workspace import AbsentArtifactError, Workspace

_NUMBERS = ("value", "low", "high", "p", "n")

_DerivedValues = dict[str, list[Value]]
"""The values that were derived again, by the key of their computation."""


class Recomputation:
    """The recomputing of a study, one lineage at a time. Findings collect in the public attributes."""

    def __init__(self, workspace: Workspace, run_code: bool) -> None:
        self._workspace = workspace
        self._run_code = run_code
        self._checked_tables: set[tuple[str, str]] = set()
        self.counts = {"estimates": 0, "verdicts": 0}
        self.problems: list[str] = []
        self.skipped: list[str] = []
        self.notes: list[str] = []
        self._known_scores = KnownScoresCheck(workspace)

    def check_lineage(self, lineage_audit: LineageAudit) -> None:
        """Check a lineage's choices and estimates, then its shortfalls, and then its verdicts."""
        self._check_choices(lineage_audit)
        computations = _recorded_computations(lineage_audit)
        derived: _DerivedValues = {}
        for key, computation in computations.items():
            values = self._check_estimate(lineage_audit, computation)
            if values is not None:
                derived[key] = values

        for phase in lineage_audit.plan.phases:
            self._check_shortfall(lineage_audit, phase)

        problems, skipped = check_comparisons(self._workspace, lineage_audit)
        self.problems += problems
        self.skipped += skipped
        for label in dict.fromkeys(citation.label for _, citation in lineage_audit.lineage.citations):
            self.skipped.append(f"entry {lineage_audit.name}: how entry {label} ended, as its runs cite it")

        for node in lineage_audit.decisions():
            self._check_verdict(lineage_audit, lineage_audit.registered(node), node, "registered", derived)
            self._check_verdict(lineage_audit, lineage_audit.current, node, "current", derived)
        self._check_verdict_records(lineage_audit)

        superseded = len(lineage_audit.lineage.measured.keys() - computations.keys())
        if superseded:
            self.skipped.append(
                f"entry {lineage_audit.name}: {plural(superseded, 'estimate')} on output that was later "
                "replaced, and behind neither verdict"
            )

    def check_reproduction(self, lineage: Lineage) -> None:
        """Check a reproduction's counts of rows, and the estimates on which its verdicts rest."""
        lineage_audit = self._workspace.lineage_audit(lineage.id)
        for phase, old, new in reproduced_results(lineage):
            if new is None or new.table is None:
                continue
            subject = f"entry {lineage_audit.name}, a reproduction of {phase}"
            self._check_table(subject, new.table)
            same_rows = self._workspace.count_same_rows(old.table, new.table)
            if same_rows is None:
                self.skipped.append(f"{subject}: its table or the original is not on this machine")
            elif new.same_rows not in (None, same_rows):
                self.problems.append(
                    f"{subject}: {new.same_rows} rows agree by its record, but {same_rows} by the tables."
                )
        for name in lineage_audit.plan.estimates:
            computation = lineage_audit.current.computation(name)
            if computation and computation.key in lineage.measured:
                self._check_estimate(lineage_audit, computation)

    def _check_choices(self, lineage_audit: LineageAudit) -> None:
        check = ChoicesCheck(self._workspace, lineage_audit)
        self.problems += check.problems
        self.skipped += check.skipped
        if check.count:
            self.counts["choices"] = self.counts.get("choices", 0) + check.count

    def _check_estimate(self, lineage_audit: LineageAudit, computation: Computation) -> list[Value] | None:
        """Derive an estimate again and compare it with its record. Return its values, or None if skipped."""
        subject = f"entry {lineage_audit.name}, {computation.name}"
        if computation.estimate.function and not self._run_code:
            self.skipped.append(f"{subject}: it is the study's own code; allow that with --run-code")
            return None
        if not computation.can_run_under(lineage_audit.plan):
            self.skipped.append(f"{subject}: its custom statistic has since changed")
            return None
        if not all(self._has_file(path, pin) for path, pin in computation.pins.items()):
            self.skipped.append(f"{subject}: its code was not published, and is not on this machine")
            return None
        try:
            values = measure(self._workspace, lineage_audit, computation)
        except AbsentArtifactError:
            self.skipped.append(
                f"{subject}: its table is private, ignored or large, and is not on this machine"
            )
            return None
        except PhaseError as error:  # Its statistic may need a package that this machine lacks.
            self.skipped.append(f"{subject}: {without_secrets(str(error))}")
            return None
        self.counts["estimates"] += 1
        for tables in computation.tables.values():
            for table in tables:
                self._check_table(subject, table)
        _, recorded = lineage_audit.lineage.measured[computation.key]
        difference = _describe_difference(recorded.values, values)
        if difference:
            self.problems.append(f"{subject}: {difference}.")
        if lineage_audit.lineage.reproduces:  # Its scores are meant to be known, and it records no matches.
            return values
        findings = self._known_scores.check(lineage_audit, computation)
        self.problems += [f"{subject}: {problem}." for problem in findings.problems]
        self.skipped += [f"{subject}: {unchecked}" for unchecked in findings.unchecked]
        self.notes += [f"{subject}: {note}." for note in findings.notes]
        return values

    def _has_file(self, path: str, pin: str) -> bool:
        """Tell whether a pinned file is in the study or in its store. An archive may have left it out."""
        return (self._workspace.root / path).exists() or self._workspace.store.find(pin) is not None

    def _check_table(self, subject: str, table: Table) -> None:
        """Check that a table has the number of rows and the digest that its record gives."""
        path = self._workspace.store.find(table.file)
        if not path or (table.file, table.digest) in self._checked_tables:
            return
        self._checked_tables.add((table.file, table.digest))
        if fingerprint(self._workspace.engine, path, table.columns) != (table.rows, table.digest):
            self.problems.append(
                f"{subject}: the rows of {table.file} are not those that its record describes."
            )

    def _check_shortfall(self, lineage_audit: LineageAudit, phase: str) -> None:
        """Check that the record of what a phase failed to deliver is what its table shows."""
        evaluator = lineage_audit.current
        if lineage_audit.plan.phases[phase].expect == Expect() or not evaluator.is_settled(phase):
            return
        entry = f"entry {lineage_audit.name}"
        try:
            gaps = find_gaps(self._workspace, evaluator, phase)
        except AbsentArtifactError:
            self.skipped.append(f"{entry}, the cells of {phase}: its table is not on this machine")
            return
        recorded = lineage_audit.lineage.tallies.get(tally_key(evaluator, phase))
        if recorded:
            _, tally = recorded
            if [gap.cells for gap in tally.gaps] != [gap.cells for gap in gaps]:
                self.problems.append(
                    f"{entry}: the shortfalls on record for {phase} are not those of its table."
                )
        elif gaps:
            self.skipped.append(f"{entry}: {phase} has a shortfall that the next run will record")

    def _check_verdict(
        self,
        lineage_audit: LineageAudit,
        evaluator: Evaluator,
        node: Node,
        which: str,
        values: _DerivedValues,
    ) -> None:
        """Check that a gate or hypothesis comes out the same on the derived values as on the recorded."""
        recorded = evaluator.verdict(node)
        derived = evaluator.with_values(values).verdict(node)
        if recorded.steps and _reads_only(evaluator, node, values):
            self.counts["verdicts"] += 1
        if (recorded.verdict, recorded.groups) != (derived.verdict, derived.groups):
            self.problems.append(
                f"entry {lineage_audit.name}: {node.name} is {recorded.verdict} as {which}, "
                f"but its tables give {derived.verdict}."
            )

    def _check_verdict_records(self, lineage_audit: LineageAudit) -> None:
        """Check that each verdict record follows from the estimates and the plan that it cites."""
        for gate, records in lineage_audit.lineage.decided.items():
            for record, body in records:
                graph = lineage_audit.replay.version(body.version).graph
                evaluator = Evaluator.latest(lineage_audit.lineage, graph, lineage_audit.late_groups)
                derived = evaluator.citing(body.evidence).verdict(Node(GATES, gate)).verdict
                if derived != body.verdict:
                    self.problems.append(
                        f"{record.path} has {gate} as {body.verdict}, but its estimates give {derived}."
                    )


def _recorded_computations(lineage_audit: LineageAudit) -> dict[str, Computation]:
    """Return, by key, the recorded estimates behind the registered verdicts and each version of the plan."""
    lineage = lineage_audit.lineage
    earlier = [Evaluator.latest(lineage, version.graph) for version in lineage.versions[:-1]]
    computations: dict[str, Computation] = {}
    evaluators = [*lineage_audit.registered_evaluators.values(), lineage_audit.current, *earlier]
    for evaluator in list(evaluators):
        evaluators += map(evaluator.at_stage, range(1, evaluator.stage.number))
    for evaluator in evaluators:
        for name in evaluator.plan.estimates:
            computation = evaluator.computation(name)
            if computation and computation.key in lineage.measured:
                computations.setdefault(computation.key, computation)
    return computations


def _reads_only(evaluator: Evaluator, node: Node, values: _DerivedValues) -> bool:
    """Tell whether every estimate that a gate or hypothesis reads was derived again."""
    for name in evaluator.graph.estimates_read(node):
        computation = evaluator.computation(name)
        if computation is None or computation.key not in values:
            return False
    return True


def _describe_difference(recorded: list[Value], derived: list[Value]) -> str | None:
    """Describe the first way in which two lists of values differ, or return None if they agree."""
    if [value.group for value in recorded] != [value.group for value in derived]:
        return "the groups on record are not those of its table"
    for old, new in zip(recorded, derived, strict=True):
        for field in _NUMBERS:
            before = getattr(old, field)
            after = getattr(new, field)
            if not _is_close(before, after):
                return (
                    f"its {field} is on record as {figure(before, 8)}, but its table gives {figure(after, 8)}"
                )
    return None


def _is_close(first: float | None, second: float | None) -> bool:
    """Compare two numbers, allowing for other builds of the numerical libraries in the last few digits."""
    if first is None or second is None:
        return first is second
    return math.isclose(first, second, rel_tol=1e-7, abs_tol=1e-14)
