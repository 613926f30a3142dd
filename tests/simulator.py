"""A ledger that is built in memory, with no git, no process and no table, for pure tests of the audit.

The simulator plays the runner's part, and records only facts. Scores are lists of numbers, an estimate is
their mean, and the audit decides the rest. For example:

    study = Simulator()
    study.register()
    study.attempt("base", LOW)
    study.attempt("warm", LOW, "crashed")
    study.amend(("0.15", "0.01"))
    assert study.deviations() == [("recalibration", True)]

Plan files go through the real reader. Of the code, a plan pins just the scripts that its commands name,
and the files of the sets that they open.
"""

from statistics import mean

from msgspec import Raw, json
from msgspec.structs import replace

from prereg.analyses.estimate import Value
from prereg.artifacts.tables.table import Table
from prereg.audit.lineage import SMOKE
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.replay import Replay
from prereg.ledger.record import Record
from prereg.registry.format import records as kinds
from prereg.registry.format.cells import cell_label
from prereg.registry.format.graph import GATES, HYPOTHESES, PHASES, Node
from prereg.registry.format.held_out import HeldFile
from prereg.registry.format.keys import key_of
from prereg.registry.format.reads import FileChange, Reads, Snapshot
from prereg.registry.planfile.document import Document
from prereg.registry.planfile.schema import validate
from prereg.registry.resolver.plan import resolve
from prereg.registry.resolver.surroundings import Surroundings

PLAN = """\
title: Warmth
seed: 1
thresholds:
  min_lift: {value: 0.15, basis: a pilot}
phases:
  scores:
    run: python score.py {arm}
    matrix: {arm: [base, warm]}
    table: scores.csv
    columns: {score: number}
  probe:
    requires: [warm_enough]
    run: python probe.py
    table: answers.csv
    columns: {agreed: number}
estimates:
  lift: {from: scores, mean: score, compare: {arm: [warm, base]}}
  agreement: {from: probe, mean: agreed}
gates:
  warm_enough: {pass: lift >= min_lift}
hypotheses:
  H1: {claim: Warmth raises agreement., outcomes: {supported: agreement >= 0.5, refuted: otherwise}}
"""
SEALED_PLAN = PLAN.replace("phases:", "held_out: {test: test.csv}\nphases:").replace(
    "    table: scores.csv", "    opens: test\n    table: scores.csv"
)
GATE = Node(GATES, "warm_enough")
H1 = Node(HYPOTHESES, "H1")


def scores(level, draw=0):
    """Return twenty scores just above a level. No two draws have a row in common."""
    return [level + row / 1e4 + draw / 1e7 for row in range(20)]


BASE, LOW, HIGH = scores(0), scores(0.05), scores(0.3)
"""Against `BASE`, the warm arm fails the gate with `LOW` and passes it with `HIGH`."""


class Simulator:
    """One ledger. Its methods act on the plan that was registered last."""

    def __init__(self, text=PLAN):
        self.text = text
        self.files = {}
        """What each file holds, by path. One that is not listed holds its own path."""
        self.records = []
        self._replay = Replay()
        self._rows = {}
        self._cells = {}

    def append(self, body, path=""):
        """Add a record after all the others, and return its hash."""
        is_entry = not path
        record = Record(
            format=2,
            kind=kinds.KINDS[type(body)],
            entry=str(len(self._replay.entries) + 1) if is_entry else None,
            time="",
            author="",
            parents=[record.hash for record in self.records[-1:]],
            body=Raw(json.encode(body)),
            hash=f"{len(self.records):064}",
            path=path,
        )
        self.records.append(record)
        self._replay.extend([record])
        return record.hash

    def register(self, *edits, files=None, follows=None, reuses=None):
        """Begin a lineage, after making each edit `(old, new)` to the plan file. Return the entry's hash."""
        entry = self._entry(edits, files or {})
        self.lineage = self.append(replace(entry, followed=follows, reused=[reuses] if reuses else []))
        return self.lineage

    def amend(self, *edits, files=None, keep=(), proof=None):
        """Amend the plan. `files` are the changed ones, and `keep` names phases that are not to run again."""
        old, changed = self._live(), {}
        for path, content in (files or {}).items():
            changed[path] = FileChange(self._pin(path), key_of(content))
        entry = replace(self._entry(edits, files or {}), changed_files=changed, proof=proof)
        entry = replace(entry, amends=old.lineage.current.record.hash, reason="because")
        for phase in keep:
            new = self._preview(entry)
            kept = [
                kinds.KeptAttempt(
                    old.latest.last_attempt(phase, label).record.hash, new.latest.job(phase, label)
                )
                for label in old.latest.finished(phase)
            ]
            entry = replace(entry, kept=[*entry.kept, *kept])
        self.append(entry)

    def stop(self):
        self.append(kinds.Stop(lineage=self.lineage, reason="because"))

    def attempt(self, cell, rows=(), status="done", *, phase="scores", smoke=False, compared=True, **facts):
        """Record an attempt that left these rows, and return its hash. `facts` are fields of its result.

        A cell is an arm's name, or all its labels. Unless `compared`, no machine has had the earlier tables.
        """
        cell = {"arm": cell} if isinstance(cell, str) else cell
        label, run = cell_label(cell), self._begin_run(smoke)
        audit = self._live(smoke)
        planned = audit.plan.phases[phase]
        earlier = [] if smoke else self._earlier_attempts(audit, phase, label)
        job = audit.latest.job(phase, label)
        version = audit.lineage.current.record.hash
        attempt = self.append(kinds.AttemptRecord(version=version, phase=phase, cell=cell, job=job), run)

        digest = key_of(cell, sorted(rows))
        self._rows[digest] = self._rows[attempt] = list(rows)
        self._cells[digest] = cell
        result = {"reads": Reads(files=planned.pins_of(label)), "wrote_rows": bool(rows)}
        if rows:
            result["table"] = Table(digest, planned.types(), len(rows), digest)
        if status == "done":
            result |= {"output": digest, "reading": planned.reading_key()}
        self.append(kinds.Result(attempt=attempt, status=status, **(result | facts)), run)

        for other in earlier if compared and status == "done" else ():
            if self._rows[other]:
                same_rows = len(set(self._rows[other]) & set(rows))
                self.append(kinds.Comparison(earlier=other, later=attempt, same_rows=same_rows), run)
        return attempt

    def estimate(self, *, overlaps=(), smoke=False, only_current=False):
        """Record each estimate that some verdict waits for. `overlaps` are attempts that held its scores."""
        run, audit = self._begin_run(smoke), self._live(smoke)
        evaluators = [audit.current, *([] if smoke or only_current else audit.registered_evaluators.values())]
        for evaluator in evaluators:
            for task in filter(None, map(evaluator.computation, evaluator.plan.estimates)):
                if task.tables and task.key not in audit.lineage.measured:
                    record = kinds.EstimateRecord(
                        version=audit.lineage.current.record.hash,
                        estimate=task.name,
                        key=task.key,
                        values=[self._value(task)],
                        overlaps=[kinds.Overlap(attempt, "score", 1.0) for attempt in overlaps],
                    )
                    self.append(record, run)

    def run(self, base=BASE, warm=LOW, *, phase="scores", smoke=False, overlaps=()):
        """Finish both arms and compute the estimates. Return the two attempts."""
        arms = {"base": base, "warm": warm}
        attempts = [self.attempt(arm, rows, phase=phase, smoke=smoke) for arm, rows in arms.items()]
        self.estimate(overlaps=overlaps, smoke=smoke)
        return attempts

    def audit(self, lineage=None):
        """Return what a stranger derives from the records alone."""
        replay = Replay(self.records)
        return LineageAudit(replay, replay.lineages[lineage or self.lineage])

    def verdicts(self, decision=GATE, lineage=None):
        """Return a verdict as registered, as it is now, and its standing."""
        audit = self.audit(lineage)
        registered, current = audit.verdicts(decision)
        return registered.verdict, current.verdict, audit.standing(decision)

    def deviations(self):
        """Return the kind of each change, and whether it is flagged or else is "awaiting" reproduction."""
        found = []
        for item in self.audit().amendments_and_deviations:
            found.append((item.kind, item.flagged or ("awaiting" if item.awaited else False)))
        return found

    def _entry(self, edits, files):
        for old, new in edits:
            assert old in self.text
            self.text = self.text.replace(old, new)
        self.files.update(files)
        document = Document(self.text.encode(), "plan.yaml")
        plan, smoke = resolve(validate(document), document, Surroundings())
        plan = replace(plan, phases=self._pinned(plan.phases))
        for name, held in plan.held_out.items():
            files = {path: HeldFile(self._pin(path), 100) for path in held.patterns}
            plan.held_out[name] = replace(held, files=files)
        return kinds.PlanEntry(
            plan=plan, path="plan.yaml", text="", smoke=self._pinned(smoke), snapshot=Snapshot()
        )

    def _pinned(self, phases):
        pinned = {}
        for name, phase in phases.items():
            scripts = [word for word in phase.source.split() if word.endswith(".py")]
            paths = [*scripts, *(phase.inputs if phase.opens else ())]
            pinned[name] = replace(phase, pins={path: self._pin(path) for path in paths})
        return pinned

    def _pin(self, path):
        return key_of(self.files.get(path, path))

    def _begin_run(self, smoke):
        path = f"runs/{len(self.records)}"
        self.append(
            kinds.Run(lineage=self.lineage, smoke=smoke, prereg="", host="", hardware={}, packages={}), path
        )
        return path

    def _live(self, smoke=False):
        return LineageAudit(self._replay, self._replay.by_id(self.lineage + (SMOKE if smoke else "")))

    def _earlier_attempts(self, audit, phase, label):
        """Return the attempts at a cell, under any name of its phase, and in smoke runs too."""
        lineage, name = audit.history.lineage, audit.history.renames.name(PHASES, phase)
        attempts = lineage.own_attempts(name, label)
        if lineage.smoke:
            attempts += lineage.smoke.own_attempts(name, label)
        return [attempt.record.hash for attempt in attempts]

    def _preview(self, entry):
        draft = Simulator()
        draft.records, draft._replay = list(self.records), Replay(self.records)
        draft.append(entry)
        return draft.audit(self.lineage)

    def _value(self, task):
        """Return the mean of an estimate's rows, or the difference between the means of its two arms."""
        [tables] = task.tables.values()
        rows = [self._rows[table.digest] for table in tables]
        count = sum(map(len, rows))
        if not task.estimate.compare:
            return Value(group={}, value=mean(row for table in rows for row in table), n=count)
        means = {self._cells[table.digest]["arm"]: mean(self._rows[table.digest]) for table in tables}
        first, second = task.estimate.compare["arm"]
        return Value(group={}, value=means[first] - means[second], n=count)
