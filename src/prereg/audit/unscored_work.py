"""Runs of a plan's measuring code that another plan had made, with no table of scores.

The ledger holds no scores of such a run, so the search for known scores cannot find them. Yet whoever ran
twenty seeds that way could register the best three.

| A verdict's cells, in each of its arms     | Cost                               |
|--------------------------------------------|------------------------------------|
| Gave the very output that such a run gave  | Known scores; see `prior_results`  |
| Repeat the command and seed of such a run  | `revised`                          |
| Only share its code                        | None. The audit says that it ran   |
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from prereg.analyses.estimate import matches_filter
from prereg.audit.claims import CellId, Claim, Claims
from prereg.audit.definitions import turns_on
from prereg.audit.deviation import Cost, Deviation
from prereg.audit.lineage import Attempt
from prereg.audit.lineage_verdicts import LineageVerdicts
from prereg.audit.questions import Program, program_of, words_of
from prereg.audit.replay import Replay
from prereg.registry.format.cells import Cell
from prereg.registry.format.graph import ESTIMATES, PHASES, Graph, Node, names_of
from prereg.registry.format.paths import is_code_or_settings
from prereg.registry.format.phase import Phase
from prereg.registry.format.placeholders import fill
from prereg.registry.format.plan import Plan


class _Work(NamedTuple):
    """What sets a cell apart from others that run the same program. The phases that it reads count too."""

    seed: str
    words: frozenset[str]
    numbers: frozenset[str]
    data: frozenset[str]

    def repeats(self, earlier: _Work) -> bool:
        """An option may come or go, as `--out` would. A number that does may be a seed or a limit."""
        is_alike = self.words <= earlier.words or earlier.words <= self.words
        has_same_numbers = self.seed == earlier.seed and self.numbers == earlier.numbers
        return is_alike and has_same_numbers and self.data <= earlier.data


def _work_of(graph: Graph, name: str, label: str, cell: Cell) -> _Work:
    phases = graph.plan.phases
    commands = []
    pins: dict[str, str] = {}
    for other in names_of(PHASES, graph.reads(Node(PHASES, name))):
        phase = phases[other]
        commands.append(phase.source)
        commands += [f"{key}={value}" for key, value in phase.options.items() if key not in phase.incidental]
        pins |= phase.pins_of(label) if other == name else phase.pins
    words, numbers = words_of(fill(" ".join(commands), cell))
    data = frozenset(pin for path, pin in pins.items() if not is_code_or_settings(path))
    return _Work(cell.get("seed", str(phases[name].seed)), words.difference(pins), numbers, data)


def unscored_marks(replay: Replay) -> set[str]:
    """Return words for the code that ran with no table. A plan with that code shares `scoring_marks`."""
    return {mark for program in replay.derived(_UnscoredRuns).programs() for mark in _marks_of(program)}


def scoring_marks(plan: Plan) -> set[str]:
    """Return words for the code that a plan's commands make their tables with."""
    marks = set()
    for phase in plan.phases.values():
        if phase.table and (program := _program(phase)):
            marks |= _marks_of(program)
    return marks


def _marks_of(program: Program) -> set[str]:
    marks = {f"code {name}" for name in program.scripts | program.imports}
    return marks if program.scripts else marks | {"no script"}


class _UnscoredRuns:
    """The finished commands of a whole study that gave no scores, and led to none."""

    def __init__(self, replay: Replay) -> None:
        self._attempts: dict[Program, list[Attempt]] = {}
        self._of_program: dict[Program, list[Attempt]] = {}
        programs: dict[tuple[str, str], Program | None] = {}
        for attempt in replay.attempts.values():
            if attempt.is_real_output and not attempt.has_scores:
                key = (attempt.body.version, attempt.body.phase)
                if key not in programs:
                    is_read = attempt.body.phase in attempt.version.graph.evidence_phases
                    programs[key] = None if is_read else _program(attempt.planned)
                if program := programs[key]:
                    self._attempts.setdefault(program, []).append(attempt)

    def programs(self) -> list[Program]:
        return list(self._attempts)

    def attempts_like(self, phase: Phase) -> list[Attempt]:
        """Return the attempts that ran the same program as a phase does."""
        program = _program(phase) if self._attempts else None
        if program is None:
            return []
        if program not in self._of_program:
            found = self._of_program[program] = []
            for other, attempts in self._attempts.items():
                if program.is_same_as(other):
                    found += attempts
        return self._of_program[program]


def _program(phase: Phase) -> Program | None:
    return program_of(phase, set(phase.matrix)) if phase.kind == "run" else None


class UnscoredWork:
    """Holds one lineage's measuring commands against those that other lineages ran with no table."""

    def __init__(self, verdicts: LineageVerdicts) -> None:
        self._verdicts = verdicts
        self._replay = verdicts.replay

    def earlier_runs(self, claims: Claims, node: Node, moment: str) -> dict[str, list[Attempt]]:
        """Return, for each phase that makes a node's scores, the runs of its code before some record."""
        replay = self._replay
        runs: dict[str, list[Attempt]] = {}
        if len(replay.lineages) < 2:
            return runs
        own = self._verdicts.lineage.original or self._verdicts.lineage
        for name in names_of(PHASES, claims.graph.reads(node)):
            phase = claims.plan.phases[name]
            if not phase.table:
                continue
            for attempt in replay.derived(_UnscoredRuns).attempts_like(phase):
                is_earlier = not replay.order.precedes(moment, attempt.record.hash)
                if is_earlier and replay.maker_of(attempt) is not own:
                    runs.setdefault(name, []).append(attempt)
        return runs

    def behind(self, decision: Node) -> dict[str, list[Attempt]]:
        """Return the `earlier_runs` of a gate or a hypothesis, as of the entry that last registered it."""
        registrations = self._verdicts.amendments.registrations.get(decision)
        if not registrations:
            return {}
        return self.earlier_runs(self._verdicts.history.current, decision, registrations[-1].record.hash)

    def same_output(self, claims: Claims, estimate: str, moment: str) -> list[Attempt]:
        """Return the runs that gave the very output of some cell in each of an estimate's arms."""
        repeated = {}
        for phase, runs in self.earlier_runs(claims, Node(ESTIMATES, estimate), moment).items():
            by_output = {run.result.output: run for run in runs if run.result and run.result.output}
            for own in self._verdicts.history.lineage.attempts_of(phase):
                if own.result and own.result.output in by_output:
                    repeated[CellId(phase, own.label)] = by_output[own.result.output or ""]
        return _in_every_arm(claims, estimate, repeated)

    def retries(self, on_declared_data: set[Node]) -> Iterator[Deviation]:
        """Yield a retry for each decision whose cells repeat the commands and seeds of earlier runs."""
        claims = self._verdicts.history.current
        for decision in claims.graph.decisions:
            repeated: dict[CellId, Attempt] = {}
            for phase, runs in self.behind(decision).items():
                repeated |= _same_work(claims, phase, runs)
            if not repeated or decision in on_declared_data:
                continue
            estimates = {name for name in claims.plan.estimates if _in_every_arm(claims, name, repeated)}
            if turns_on(claims.graph, decision, estimates):
                yield self._retry(decision, next(iter(repeated.values())))

    def _retry(self, decision: Node, earlier: Attempt) -> Deviation:
        record = self._verdicts.amendments.registrations[decision][-1].record
        deviation = Deviation(kind="retry", record=record, planned="decide on work that had not been tried")
        entry = deviation.earlier_try = self._replay.name(earlier.version.record)
        deviation.done = f"{decision.name} reads cells that entry {entry} had run with the same seeds"
        deviation.charge(Claim(decision), Cost.REVISED)
        return deviation


def _same_work(claims: Claims, phase: str, runs: list[Attempt]) -> dict[CellId, Attempt]:
    """Return each cell of a phase that repeats one of these runs, with that run."""
    by_seed: dict[str, dict[_Work, Attempt]] = {}
    for run in runs:
        work = _work_of(run.version.graph, run.body.phase, run.label, run.body.cell)
        by_seed.setdefault(work.seed, {})[work] = run
    repeated = {}
    for label, cell in claims.graph.cells(phase).items():
        work = _work_of(claims.graph, phase, label, cell)
        for earlier, run in by_seed.get(work.seed, {}).items():
            if work.repeats(earlier):
                repeated[CellId(phase, label)] = run
                break
    return repeated


def _in_every_arm(claims: Claims, estimate: str, repeated: dict[CellId, Attempt]) -> list[Attempt]:
    """Return a repeated run for each arm of an estimate, if each has one. A baseline alone gives none."""
    if not repeated or estimate not in claims.plan.estimates:
        return []
    cells = sorted(claims.score_cells(Claim(Node(ESTIMATES, estimate))) & repeated.keys())
    labels = {cell: claims.graph.labels(cell.phase)[cell.label] for cell in cells}
    runs = []
    for leaf in claims.plan.estimates[estimate].leaves():
        of_leaf = []
        for arm in leaf.arms():
            in_arm = [cell for cell in cells if matches_filter(labels[cell], arm)]
            of_leaf += [repeated[cell] for cell in in_arm[:1]]
        if len(of_leaf) == len(leaf.arms()):
            runs += of_leaf
    return runs
