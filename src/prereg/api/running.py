"""Running a plan, and asking a gate on behalf of another pipeline."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from prereg.api.given import Entry, Labels, Names, as_cell, as_names
from prereg.api.remarks import gate_labels
from prereg.api.sealing import UNSEALED, Sealing, add_seals
from prereg.audit.lineage import SMOKE
from prereg.audit.progress import describe_holdups
from prereg.audit.story import Story
from prereg.errors import Exit, IntegrityError, UsageError
from prereg.ledger.secrets import refuse_secrets
from prereg.registry.graph import GATES, Node
from prereg.report.screen import Screen
from prereg.report.summarising import summarise
from prereg.report.summary import Audit, Decision
from prereg.report.terminal import show_decision
from prereg.runner.selection import Selection, Step, check_settled, preview

if TYPE_CHECKING:
    from prereg.api.study import Study
    from prereg.runner.executors import Executor

_MOST_JOBS = 128


class Outcome(Struct):
    """True only if the run would exit 0."""

    exit_code: Exit
    attempts: int
    """How many cells this run worked on."""
    audit: Audit

    def __bool__(self) -> bool:
        return self.exit_code == Exit.OK

    def __repr__(self) -> str:
        return repr(self.audit)

    def _repr_html_(self) -> str:
        return self.audit._repr_html_()


class GateAnswer(Struct):
    """True only if work may go on."""

    entry: str
    gate: str
    verdict: str
    open: bool
    why: str
    decision: Decision
    pending: bool
    """Whether work waits only for gates or anchors that are not decided yet."""

    def __bool__(self) -> bool:
        return self.open

    def draw(self, screen: Screen) -> None:
        show_decision(screen, self.gate, self.decision)
        screen.line("Work may go on." if self.open else f"Work may not go on: {self.why}.")

    def __repr__(self) -> str:
        self.draw(screen := Screen())
        return screen.text()


def _selection(phases: Names, cell: Labels | None, rerun: Names, reason: str) -> Selection:
    refuse_secrets(reason, "The reason")  # before the run records anything
    return Selection(as_names(phases), as_cell(cell), as_names(rerun), reason)


def _story(study: Study, entry: Entry | None, smoke: bool = False) -> Story:
    story = study.story(entry, smoke=smoke)
    body = story.lineage.current.body
    if study.exists(body.path) and study.books.store.hash_file(study.root / body.path) != body.text:
        study.watcher.warning(
            f"{body.path} has changed since entry {story.current_name}. Going by the plan as registered; "
            f'to register the change: prereg add entry --amends {story.name} --reason "..."'
        )
    return story


def run(
    study: Study,
    entry: Entry | None = None,
    *,
    phases: Names = (),
    cell: Labels | None = None,
    rerun: Names = (),
    reason: str = "",
    smoke: bool = False,
    jobs: int | None = None,
    executor: Literal["local", "slurm"] = "local",
    sealing: Sealing = UNSEALED,
) -> Outcome:
    """Do all that is left of a plan and that its gates allow. A failed gate or phase is in `exit_code`."""
    from prereg.runner.run import Runner

    story = _story(study, entry, smoke)
    study.books.ledger.git.require_settled()
    runner = Runner(
        study.books,
        story.lineage.id,
        _selection(phases, cell, rerun, reason),
        study.watcher,
        _executor(study, executor, jobs),
    )
    sealing = sealing.settled(study)

    def finish() -> None:
        try:
            if runner.last_record:
                add_seals(study, runner.last_record, sealing)
        finally:
            _save(study, story)

    try:
        code = runner.run()
    except BaseException:
        try:
            finish()
        except UsageError as error:
            study.watcher.warning(str(error))
        except (IntegrityError, OSError):  # the first error is the one to show
            pass
        raise
    finish()
    return Outcome(
        code,
        len(runner.attempted),
        summarise(study.books.story(story.lineage.id.removesuffix(SMOKE)), study.exists),
    )


def _executor(study: Study, name: str, jobs: int | None) -> Executor:
    from prereg.runner.executors import Parallel, Serial

    if jobs is not None and not 1 <= jobs <= _MOST_JOBS:
        raise UsageError(f"--jobs takes 1 to {_MOST_JOBS}.")
    if name == "slurm":
        from prereg.runner.slurm import Slurm

        return Slurm(study.watcher, jobs)
    return Parallel(study.watcher, jobs) if jobs and jobs > 1 else Serial(study.watcher)


def _save(study: Study, story: Story) -> None:
    study.save(f"{'smoke ' if story.lineage.real else ''}run entry {story.name}")
    study.books.rebuild_database(only_if_stale=True)


def dry_run(
    study: Study,
    entry: Entry | None = None,
    *,
    phases: Names = (),
    cell: Labels | None = None,
    rerun: Names = (),
    reason: str = "",
    smoke: bool = False,
) -> list[Step]:
    """What `run` would do, and why. Writes nothing."""
    from prereg.runner.run import check_ready

    story, selection = _story(study, entry, smoke), _selection(phases, cell, rerun, reason)
    check_ready(study.books, story, selection)
    return list(preview(study.books, story, selection))


def gate(study: Study, name: str, *, entry: Entry | None = None, cell: Labels | None = None) -> GateAnswer:
    """Whether work behind a gate may go on: it and every gate above it must be open."""
    from prereg.runner.deciding import Decider

    story = _story(study, entry)
    labels = gate_labels(story, name, cell)
    check_settled(story)
    view, names = story.current, [*story.graph.gates_above(Node(GATES, name)), name]
    shut = {other: found for other in names if (found := view.shut_as(other, labels))}
    shut.update(view.anchors_out_of_scale())
    decider = Decider(study.books, story.lineage.id, study.watcher, study.books.append)
    for other in names:
        decider.confirm(story, other)
    return GateAnswer(
        story.name,
        name,
        view.gate(name),
        not shut,
        describe_holdups(shut) if shut else "",
        summarise(story).gates[name],
        pending=set(shut.values()) == {"pending"},
    )
