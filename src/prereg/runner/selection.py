"""Which cells a `run` was asked for. A selection narrows the work, and never lifts a gate."""

from collections.abc import Iterator

from msgspec import Struct

from prereg.audit.progress import describe_holdups, holdups, progress, reason_to_run
from prereg.audit.story import Story
from prereg.errors import UsageError
from prereg.registry.plan import Cell
from prereg.runner.books import Books
from prereg.words import listing, suggestion


class Selection(Struct, frozen=True):
    phases: tuple[str, ...] = ()
    cell: Cell = {}
    reruns: tuple[str, ...] = ()
    reason: str = ""

    def check(self, story: Story) -> None:
        for name in (*self.phases, *self.reruns):
            if name not in story.plan.phases:
                raise UsageError(
                    f"Entry {story.name} has no phase {name}. {suggestion(name, story.plan.phases)}"
                )
        if bool(self.reruns) != bool(self.reason.strip()):
            raise UsageError("--rerun and --reason go together: say which phase runs afresh, and why.")
        if left_out := self.phases and set(self.reruns) - set(self.phases):
            raise UsageError(f"--phase leaves out {listing(left_out)}, which --rerun names. Drop --phase.")
        if self.cell and not self.chosen(story):
            labels = [
                label
                for name in self.phases or story.plan.phases
                for label in story.graph.cells(name)
                if label
            ]
            asked = ",".join(f"{key}={text}" for key, text in self.cell.items())
            raise UsageError(f"No cell matches {asked}. {suggestion(asked, labels)}")

    def chosen(self, story: Story) -> dict[str, list[str]]:
        """The cells of each phase, with the phases in running order."""
        found = {
            name: [
                label for label, cell in story.graph.cells(name).items() if self.cell.items() <= cell.items()
            ]
            for name in story.graph.phase_order
            if name in self.phases or not self.phases
        }
        return {name: labels for name, labels in found.items() if labels}


class Step(Struct):
    phase: str
    action: str
    """`run`, `reuse`, `wait` or `blocked`."""
    cells: list[str]
    why: str
    command: str


def preview(books: Books, story: Story, selection: Selection) -> Iterator[Step]:
    """What a run would do, and why. It writes nothing."""
    running: set[str] = set()
    for name, labels in selection.chosen(story).items():
        phase, finished = story.plan.phases[name], story.latest.finished(name)
        state = progress(story, name, lambda path: (books.root / path).is_file())
        left = labels if name in selection.reruns else [label for label in labels if label not in finished]
        held, after = holdups(story, name), [other for other in phase.reads if other in running]
        if not left and after:
            action, left, why = "wait", labels, f"runs again if {listing(after)} gives other output"
        elif not left:
            action, left, why = "reuse", labels, "finished"
        elif held and set(held.values()) != {"pending"}:
            action, why = "blocked", describe_holdups(held)
        elif held:
            action, why = "wait", f"runs only if {listing(held)} passes"
        elif state.state in ("waiting", "running"):
            action, why = "wait", state.why or "is running now"
        elif not all(map(story.latest.is_done, phase.reads)):
            ready = all(other in running or story.latest.is_done(other) for other in phase.reads)
            action, why = ("run", f"after {listing(after)}") if ready else ("wait", state.why)
        else:
            action, why = (
                "run",
                "--rerun asks for it" if name in selection.reruns else reason_to_run(story, name, left[0]),
            )
        if action == "run":
            running.add(name)
        yield Step(name, action, left, why, phase.source)
