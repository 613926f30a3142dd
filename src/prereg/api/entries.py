"""Adding entries: plans, amendments, overrides, deviations and notes."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from prereg.api.plans import choose_plan, publishable
from prereg.api.study import Study
from prereg.audit.replay import Replay
from prereg.audit.story import Story
from prereg.errors import UsageError
from prereg.ledger.record import Record
from prereg.registry.graph import HYPOTHESES
from prereg.registry.plan import Pins
from prereg.registry.records import KINDS, Body, Note, Override, PlanEntry, Reported
from prereg.report.summary import DeviationSummary, summarise_deviation
from prereg.runner.selection import Selection, Step, preview
from prereg.words import suggestion

if TYPE_CHECKING:
    from prereg.registry.past import Past
    from prereg.registry.registration import Checked

PathLike = str | os.PathLike[str]


class Added(Struct, kw_only=True):
    entry: str
    kind: str
    hash: str
    lineage: str | None = None


class Preview(Struct, kw_only=True):
    """What registering a plan would record."""

    path: str
    title: str
    pins: Pins
    warnings: list[str]
    amends: str | None = None
    changes: list[DeviationSummary] = []
    steps: list[Step] = []


class Draft(Struct):
    preview: Preview
    file: Path
    body: PlanEntry


def check(study: Study, plan: PathLike | None = None) -> Preview:
    """Run the pre-launch checks. Raises PlanError or TableError; writes nothing."""
    from prereg.registry.registration import prepare

    file = choose_plan(study, plan, registered_too=True)
    return _new_plan(study, file, prepare(study.books.store, file)).preview


def preview_entry(
    study: Study, plan: PathLike | None = None, *, amends: str | None = None, reason: str = ""
) -> Draft:
    """Check and pin a plan, and work out how an amendment would be classed. Writes nothing."""
    from prereg.registry.registration import prepare

    study.books.ledger.tip()  # a damaged ledger outranks a bad plan
    if amends is None:
        if reason:
            raise UsageError(
                "--reason goes with --amends. For a remark on a new plan, use `prereg add note`."
            )
        file = choose_plan(study, plan)
        draft = _new_plan(study, file, prepare(study.books.store, file))
        if earlier := study.page.plans().get(draft.body.path):
            study.watcher.warning(
                f"{draft.body.path} is already entry {earlier}. This starts again beside it, and the audit "
                "lists both. "
                f"To change that entry instead, use --amends {earlier}."
            )
        return draft
    replay = study.books.replay()
    lineage = replay.lineage(amends)
    file = Path(plan).absolute() if plan else study.root / lineage.current.body.path
    draft = _new_plan(study, file, prepare(study.books.store, file, _past(study, lineage.id)))
    draft.body = replace(
        draft.body,
        amends=lineage.current.record.hash,
        reason=_required(reason, "--amends needs --reason: say why the plan changes."),
    )
    _preview_amendment(study, draft, lineage.id)
    if not any(item.changes for item in draft.preview.changes) and not replay.rivals(lineage):
        raise UsageError(
            f"Nothing to amend: {draft.body.path} and its files are as entry "
            f"{replay.name(lineage.current.record)} registered them."
        )
    return draft


def _past(study: Study, lineage: str) -> Past:
    from prereg.registry.past import Past

    story = study.books.story(lineage)
    decided = {
        node.name
        for node in story.decisions(HYPOTHESES)
        if node in story.graph and story.current.evidence(node)
    }
    plans = [version.plan for version in story.lineage.versions]
    return Past(plans, story.lineage.arrived(), decided, study.books.is_side_effect)


def _new_plan(study: Study, file: Path, checked: Checked) -> Draft:
    plan = checked.plan
    body = PlanEntry(
        plan=plan,
        path=checked.path,
        text=study.books.store.hash_file(file),
        reused=[study.books.replay().lineage(name).id for name in plan.reuses],
        warnings=checked.warnings,
    )
    return Draft(
        Preview(path=checked.path, title=plan.title, pins=plan.all_pins(), warnings=checked.warnings),
        file,
        body,
    )


def _preview_amendment(study: Study, draft: Draft, lineage: str) -> None:
    """Replay the ledger as if the entry were in it, so that the preview cannot differ from the audit."""
    ledger = study.books.ledger
    with ledger.lock():
        record, _ = ledger.draft(KINDS[PlanEntry], draft.body, ledger.next_number())
        replay = Replay([*ledger.records(), record])
    story = Story(replay, replay.lineages[lineage])
    draft.preview.amends = story.name
    draft.preview.changes = [
        summarise_deviation(story, item) for item in story.departures if item.record is record
    ]
    draft.preview.steps = list(preview(study.books, story, Selection()))


def add_entry(
    study: Study,
    plan: PathLike | Draft | None = None,
    *,
    amends: str | None = None,
    reason: str = "",
    series: str = "",
) -> Added:
    """Register a plan, an amendment, or the draft that `preview_entry` made of one."""
    _check_series(series)
    draft = plan if isinstance(plan, Draft) else preview_entry(study, plan, amends=amends, reason=reason)
    books, body = study.books, draft.body
    with books.ledger.lock():
        books.ledger.tip()
        books.ledger.git.require_settled()
        lineage = books.replay().lineage_of(body.amends) if body.amends else None
        if lineage and lineage.current.record.hash != body.amends:
            raise UsageError(
                "Another amendment was added meanwhile. Look at it with `prereg log`, and try again."
            )
        shared, files = publishable(study, draft.file, body)
        body = replace(body, shared=shared, commit=books.ledger.git.resolve("HEAD"))
        return _add(study, body, series, body.reason or body.plan.title, files)


def add_note(study: Study, text: str, *, entry: str | None = None, series: str = "") -> Added:
    replay = study.books.replay() if entry else None
    about = replay.name(replay.entry(entry)) if replay and entry else None
    return _add(study, Note(text=_required(text, "A note needs some text."), about=about), series, "note")


def add_override(study: Study, *, entry: str | None, gate: str, reason: str, series: str = "") -> Added:
    """Let work go past one gate that has not passed. Its verdict stays, and all below it is flagged."""
    with study.books.ledger.lock():
        story = study.books.story(study.books.replay().lineage(entry).id)
        require_gate(story, gate)
        if story.current.is_open(gate):
            why = "has passed" if story.current.gate(gate) == "passed" else "already lets work go on"
            raise UsageError(f"{gate} {why}, so there is nothing to override.")
        reason = _required(reason, "An override needs --reason: say why work should go on.")
        body = Override(lineage=story.lineage.id, gate=gate, verdict=story.current.gate(gate), reason=reason)
        return _add(study, body, series, f"override {gate}")


def add_deviation(
    study: Study,
    *,
    entry: str | None,
    reason: str,
    minor: bool = False,
    shortfall: str | None = None,
    series: str = "",
) -> Added:
    """Report a departure that prereg cannot see, or explain the `shortfall` that it found in a phase."""
    with study.books.ledger.lock():
        lineage = study.books.replay().lineage(entry)
        short = {tally.phase for _, tally in lineage.tallies.values() if tally.gaps}
        if shortfall is not None and shortfall not in short:
            raise UsageError(
                f"No shortfall is on record for a phase {shortfall}. {suggestion(shortfall, short)}"
            )
        if shortfall and minor:
            raise UsageError("A reason does not lift a shortfall's flag. Drop --minor.")
        reason = _required(reason, "A deviation needs --reason: say what was done, and why.")
        return _add(
            study,
            Reported(lineage=lineage.id, reason=reason, minor=minor, shortfall=shortfall),
            series,
            "deviation",
        )


def require_gate(story: Story, gate: str) -> None:
    if gate not in story.plan.gates:
        raise UsageError(f"Entry {story.name} has no gate {gate}. {suggestion(gate, story.plan.gates)}")


def _required(text: str, complaint: str) -> str:
    if not text.strip():
        raise UsageError(complaint)
    return text.strip()


def _check_series(series: str) -> None:
    if not re.fullmatch(r"[A-Za-z]{0,16}", series):
        raise UsageError(f"A series is named by up to 16 letters, such as G, and {series!r} is not.")


def _add(study: Study, body: Body, series: str, summary: str, files: list[str] | None = None) -> Added:
    _check_series(series)
    books = study.books
    with books.ledger.lock():
        record: Record = books.append(body, entry=books.ledger.next_number(series), files=files or ())
        is_new_plan = isinstance(body, PlanEntry) and not body.amends
        if stands_alone := is_new_plan or isinstance(body, Note):
            study.page.extend(record)
        study.save(f"entry {record.entry}, {summary}")
        lineage = None if stands_alone else books.replay().lineage_of(record.hash)
        if lineage:  # verdicts may have changed
            books.rebuild_database()
    name = books.replay().lineage_name(lineage) if lineage else record.entry if is_new_plan else None
    return Added(entry=record.entry or "", kind=record.kind, hash=record.hash, lineage=name)
