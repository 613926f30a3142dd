"""Which cells a `run` was asked for. A selection narrows the work, and never lifts a gate."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from prereg.artifacts.folders import table_files
from prereg.audit.progress import (
    describe_holdups,
    holdups,
    is_held_only_by_its_void,
    lacking_input,
    reason_to_run,
)
from prereg.audit.story import Story
from prereg.errors import UsageError
from prereg.registry.plan import Cell
from prereg.registry.templates import fill
from prereg.runner.books import AbsentError, Books
from prereg.words import listing, suggestion


class Selection(Struct, frozen=True):
    phases: tuple[str, ...] = ()
    cell: Cell = {}
    reruns: tuple[str, ...] = ()
    reason: str = ""

    def check(self, story: Story) -> None:
        for name in (*self.phases, *self.reruns):
            if name not in story.plan.phases:
                hint = suggestion(name, story.plan.phases)
                raise UsageError(f"Entry {story.name} has no phase {name}. {hint}")
        if bool(self.reruns) != bool(self.reason.strip()):
            raise UsageError("--rerun and --reason go together: say which phase runs afresh, and why.")
        if left_out := self.phases and set(self.reruns) - set(self.phases):
            raise UsageError(f"--phase leaves out {listing(left_out)}, which --rerun names. Drop --phase.")
        if self.cell and not self.chosen(story):
            names = self.phases or story.plan.phases
            labels = [label for name in names for label in story.graph.cells(name) if label]
            asked = ",".join(f"{key}={text}" for key, text in self.cell.items())
            if story.lineage.real:
                raise UsageError(f"No smoke cell matches {asked}. List it under the phase's `smoke.cells`.")
            raise UsageError(f"No cell matches {asked}. {suggestion(asked, labels)}")

    def chosen(self, story: Story) -> dict[str, list[str]]:
        """The cells of each phase, with the phases in running order."""
        graph, asked = story.graph, self.cell.items()
        found = {
            name: [label for label, cell in graph.cells(name).items() if asked <= cell.items()]
            for name in graph.phase_order
            if name in self.phases or not self.phases
        }
        return {name: labels for name, labels in found.items() if labels}


def check_settled(story: Story) -> None:
    if names := listing(story.replay.competing(story.lineage)):
        raise UsageError(
            f"Entries {names} amend entry {story.name} on different branches. Settle on one plan with: "
            f'prereg add entry --amends {story.name} --reason "..."'
        )
    if (story.lineage.real or story.lineage).stops:
        raise UsageError(
            f"Entry {story.name} was stopped. A new plan can take over its finished cells with `adopt`."
        )


class Step(Struct):
    phase: str
    action: str
    """`run`, `reuse`, `wait` or `blocked`."""
    cells: list[str]
    why: str
    command: str
    cost: dict[str, int] = {}
    """The most that it can spend on paid calls, by unit, as far as its inputs exist."""


def preview(books: Books, story: Story, selection: Selection) -> Iterator[Step]:
    """What a run would do, and why. It writes nothing. A phase has a step for each way that its cells go."""
    running: set[tuple[str, str]] = set()
    for name, labels in selection.chosen(story).items():
        steps: dict[tuple[str, str], list[str]] = {}
        for label in labels:
            action, why = _step(books, story, name, label, running, afresh=name in selection.reruns)
            steps.setdefault((action, why), []).append(label)
            if action == "run":
                running.add((name, label))
        for (action, why), cells in steps.items():
            step = Step(name, action, cells, why, story.plan.phases[name].source)
            is_left = action != "reuse" and story.plan.phases[name].kind == "uses"
            yield _costed(books, story, step) if is_left else step


def _costed(books: Books, story: Story, step: Step) -> Step:
    from prereg.runner.costs import Costs
    from prereg.runner.inputs import find_output

    # A dry run writes nothing, so it reads each output where it lies.
    costs = Costs(books, lambda phase, digest: find_output(books, phase, digest).folder)
    with suppress(AbsentError):
        step.cost = costs.of(story, step.phase, step.cells)
        if step.action == "run" and (excess := costs.excess(story, step.phase, step.cells[0])):
            step.action, step.why = "blocked", excess
    return step


def _step(
    books: Books, story: Story, name: str, label: str, running: set[tuple[str, str]], *, afresh: bool
) -> tuple[str, str]:
    phase, latest = story.plan.phases[name], story.latest
    sources = [(other, cell) for other in phase.reads for cell in story.graph.chained(name, label, other)]
    after = listing(dict.fromkeys(other for other, cell in sources if (other, cell) in running))
    if label in phase.adopted and latest.result(name, label):
        return "reuse", "adopted"
    if latest.result(name, label) and not afresh:
        return ("wait", f"runs again if {after} gives other output") if after else ("reuse", "finished")
    held = holdups(story, name, label)
    if held and not (afresh and is_held_only_by_its_void(story, name, label)):
        if set(held.values()) == {"pending"}:
            return "wait", f"runs only if {listing(held)} passes"
        return "blocked", describe_holdups(held)
    if missing := [source[0] for source in sources if source not in running and not latest.result(*source)]:
        return "wait", f"waits for {listing(dict.fromkeys(missing))}"
    path = fill(phase.source, story.graph.cells(name)[label])
    if phase.kind == "file" and not table_files(books.root, path):
        return "wait", f"{path} is not there yet"
    if not after and (why := lacking_input(story, name, [label])):
        return "wait", why
    if (last := latest.last_try(name, label)) and last.status == "open" and story.is_running(last):
        return "wait", "is running now"
    if after and not afresh:
        return "run", f"after {after}"
    return "run", "--rerun asks for it" if afresh else reason_to_run(story, name, label)
