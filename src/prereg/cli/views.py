"""What each command prints for a person."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from prereg.cli.advice import advice
from prereg.report.terminal import audit as terminal
from prereg.report.terminal.marks import mark
from prereg.report.terminal.screen import Screen, TextPart
from prereg.report.wording.entries import describe_time
from prereg.report.wording.verdicts import describe_verdicts
from prereg.verify.assurance import Assurance
from prereg.words import listing, plural

if TYPE_CHECKING:
    from prereg.api.entries import Added
    from prereg.api.history import Diff, EntryDetails, Row
    from prereg.api.previews import Preview
    from prereg.api.queries import Rows
    from prereg.authoring.scaffold import CreatedStudy
    from prereg.report.summary.structs import AuditSummary
    from prereg.runner.dry_run import DryRunStep
    from prereg.verify.assurance import Verification
    from prereg.workspace.transfer import Artifact

_MOST_LISTED = 30
_NO_PLANS = "No plan is registered yet. Register one with: prereg add entry"
_ACTION_MARKS = {"run": "running", "reuse": "done", "wait": "waiting", "blocked": "blocked"}


def _next(screen: Screen, rows: Sequence[tuple[str, str]]) -> None:
    if rows := [row for row in rows if row[0]]:
        screen.heading("Next")
        screen.table([(command, (remark, "dim")) for command, remark in rows])


def created(screen: Screen, found: CreatedStudy, cd: str, *, is_draft: bool) -> None:
    if not found.files:
        screen.line(f"{found.root} is already a study.")
        return
    where = f"{found.root}, in a new git repository" if found.new_repository else found.root
    screen.line(f"Started a study in {where}." if "PREREG.md" in found.files else f"Added a plan to {where}.")
    plans = [path for path in found.files if path.startswith("analyses/")]
    steps = [
        ("prereg add entry", "once you have written plan.yaml"),
        ("prereg run", "run it behind its gates"),
    ]
    if is_draft:
        steps[:1] = [
            (f"$EDITOR {plans[0]}", "a draft: check its comparison, and set its threshold"),
            ("prereg add entry", "register it"),
        ]
    elif (small := "analyses/small.yaml") in plans:
        steps = [
            (
                f"prereg add entry {small}",
                "register the plan that suits a laptop; full.yaml is the whole study",
            ),
            ("prereg run", "run it, which takes the extra ml and a few minutes"),
        ]
    elif plans:
        steps[0] = ("prereg add entry", f"register {plans[0]}, a starter that runs as it is")
    _next(screen, [(cd, ""), *steps])


def demo(screen: Screen, found: list[AuditSummary], cd: str) -> None:
    audits(screen, found)
    _next(
        screen,
        [
            (cd, ""),
            ("prereg log", "the entries"),
            ("prereg diff 2 4", "what the amendment changed"),
            ("prereg report", "a page for reviewers"),
            ("prereg verify --recompute", "check it all"),
        ],
    )


def _pins(screen: Screen, preview: Preview) -> None:
    if preview.revisions:
        screen.heading("Fixed at a commit")
        screen.table(
            [(name.partition("/")[2], (commit, "dim")) for name, commit in preview.revisions.items()]
        )
    if preview.pins:
        screen.heading(f"Pinned: {plural(len(preview.pins), 'file')}")
        screen.table(
            [(path, (digest[:12], "dim")) for path, digest in list(preview.pins.items())[:_MOST_LISTED]]
        )
        if len(preview.pins) > _MOST_LISTED:
            screen.line(("and the rest, which --json lists", "dim"), indent=2)


def checked(screen: Screen, preview: Preview) -> None:
    warnings = f", with {plural(len(preview.warnings), 'warning')}" if preview.warnings else ""
    screen.line(mark("passed"), f" {preview.path} can be registered{warnings}.")
    _pins(screen, preview)


def amendment(screen: Screen, preview: Preview) -> None:
    terminal.show_deviations(screen, preview.changes, f"Changes to entry {preview.amends}")
    if preview.steps:
        screen.heading("The next run")
        steps(screen, preview.steps)


def would_add(screen: Screen, preview: Preview) -> None:
    (amendment if preview.amends else checked)(screen, preview)
    if preview.untracked:
        screen.heading("Not in git yet, and would be committed")
        screen.table([(path,) for path in preview.untracked])
    screen.gap()
    screen.line("Nothing was recorded.")


def registered(screen: Screen, added: Added, preview: Preview) -> None:
    what = f", amending {preview.amends}" if preview.amends else f": {preview.title}"
    screen.line("Registered ", (f"entry {added.entry}", "bold"), what, (f"  {added.hash[:12]}", "dim"))
    if not preview.amends:
        _pins(screen, preview)
    _next(screen, [(f"prereg run --entry {added.lineage}", "")])


def steps(screen: Screen, found: list[DryRunStep]) -> None:
    screen.table(
        [
            (
                mark(_ACTION_MARKS[step.action]),
                step.phase,
                step.action,
                "; up to ".join(
                    filter(None, (step.why, listing(f"{n:,} {unit}" for unit, n in step.cost.items())))
                ),
                (
                    f"{plural(len(step.cells), 'cell')}: {listing(step.cells, 4)}" if step.cells[0] else "",
                    "dim",
                ),
            )
            for step in found
        ]
    )


def outcome(screen: Screen, audit: AuditSummary) -> None:
    terminal.show_title(screen, audit)
    terminal.show_decisions(screen, audit)
    terminal.show_estimates(screen, audit)
    terminal.show_phases(screen, audit)
    terminal.show_deviations(
        screen, [item for item in audit.deviations if item.flagged], "Flagged deviations"
    )
    _next(screen, list(advice(audit)))


def smoked(screen: Screen, audit: AuditSummary) -> None:
    terminal.show_title(screen, audit)
    terminal.show_background(screen, audit)
    screen.gap()
    screen.line("A smoke run feeds no verdict, and opens no gate.")


def status(screen: Screen, found: list[AuditSummary]) -> None:
    for audit in found:
        terminal.show_title(screen, audit)
        rows: list[Sequence[TextPart]] = terminal.phase_rows(audit)
        for name, decision in (*audit.gates.items(), *audit.hypotheses.items()):
            first, current = describe_verdicts(decision)
            differ = first != current
            rows.append(
                (
                    mark(decision.registered),
                    f"{name} {'as registered: ' * differ}{first}",
                    f"current: {current}" * differ,
                )
            )
        if flags := sum(item.flagged for item in audit.deviations):
            rows.append((("⚑", "red"), plural(flags, "flagged deviation"), ""))
        screen.table(rows)
    if found:
        _next(screen, list(advice(found[-1])))
    else:
        screen.line(_NO_PLANS)


def audits(screen: Screen, found: list[AuditSummary]) -> None:
    for audit in found:
        terminal.show_audit(screen, audit)
    if found and isinstance(ledger := found[0].ledger, Assurance):
        screen.heading("Ledger")
        screen.line(mark("passed"), " Consistent: its records match their hashes.", indent=2)
        terminal.show_seals(screen, ledger, indent=2)
        for note in ledger.notes:
            screen.line((f"· {note}", "dim"), indent=2)
    if not found:
        screen.line(_NO_PLANS)


def log(screen: Screen, rows: list[Row]) -> None:
    if not rows:
        screen.line(_NO_PLANS)
    screen.table(
        [
            (
                (row["entry"], "bold"),
                (describe_time(row["time"]), "dim"),
                row["kind"] + (f" of {row['lineage']}" if row["lineage"] not in (None, row["entry"]) else ""),
                row["standing"] or "",
                " ".join(row["text"].split()),
            )
            for row in rows
        ],
        indent=0,
    )


def shown(screen: Screen, found: EntryDetails) -> None:
    row = found.entry
    screen.line(
        (f"Entry {row['entry']}: {row['kind']}", "bold"),
        f" of entry {row['lineage']}" if row["lineage"] not in (None, row["entry"]) else "",
    )
    screen.line((f"{describe_time(row['time'])}, {row['author']}", "dim"))
    screen.line((f"{found.path}  {row['hash']}", "dim"))
    screen.gap()
    screen.line(row["text"])
    terminal.show_deviations(screen, found.changes, "Recorded as")
    if found.plan_text is not None:
        screen.heading(found.body["path"])
        for line in found.plan_text.splitlines():
            screen.line(line, indent=2)
    if attachments := found.body.get("attachments"):
        screen.heading("Attached")
        screen.table([(name, (digest, "dim")) for name, digest in attachments.items()])
    if found.pins:
        screen.heading("Pinned")
        screen.table([(path, (digest, "dim")) for path, digest in found.pins.items()])
    if found.attempts:
        screen.heading("Attempts")
        screen.table(
            [
                (
                    item["phase"],
                    item["cell"],
                    item["status"],
                    f"entry {item['version']}",
                    (describe_time(item["started"]), "dim"),
                    item["log"] or "",
                    item["folder"] or "",
                )
                for item in found.attempts
            ]
        )


def diff(screen: Screen, found: Diff) -> None:
    screen.line(
        (f"Entry {found.before} → entry {found.after}", "bold"), "" if found.changes else ": no differences"
    )
    for change in found.changes:
        screen.line(change.text, indent=2)
        for line in change.lines or ():
            screen.line((line, {"+": "green", "-": "red"}.get(line[:1], "dim")), indent=6)
    terminal.show_deviations(screen, found.deviations, "Recorded as")
    for audit in found.audits:
        terminal.show_title(screen, audit)
        terminal.show_decisions(screen, audit)


def verification(screen: Screen, found: Verification) -> None:
    if found.consistent:
        against = "their hashes and git history" if found.history else "their hashes"
        screen.line(
            mark("passed"),
            f" Consistent: {plural(found.records, 'record')} and "
            f"{plural(found.artifacts, 'artifact')} match {against}.",
        )
    if not found.ok:
        screen.line(mark("failed"), f" Not what was recorded: {plural(len(found.problems), 'problem')}.")
    for problem in found.problems:
        screen.line(problem, indent=2)
    if found.ok:
        terminal.show_seals(screen, found)
    if found.ok and found.recomputed is not None:
        counts = (
            plural(found.recomputed["estimates"], "estimate"),
            plural(found.recomputed["verdicts"], "verdict"),
        )
        screen.line(
            mark("passed"), f" {' and '.join(counts)} were derived again from the stored tables, and agree."
        )
    for skipped in found.not_recomputed:
        screen.line(mark("waiting"), f" Not recomputed: {skipped}.")
    for note in found.notes:
        screen.line(("· " + note, "dim"))


def query(screen: Screen, found: Rows) -> None:
    screen.table([[(name, "bold") for name in found.columns], *found.texts()], indent=0)


def artifacts(screen: Screen, found: list[Artifact]) -> None:
    if not found:
        screen.line("There are none.")
    kinds = {"outputs": "folder", "files": "table"}
    screen.table(
        [
            (
                f"entry {item.entry}",
                item.phase,
                item.cell,
                kinds[item.kind],
                (item.name[:12], "dim"),
                f"{(item.size or 0) / 1e6:,.1f} MB" if item.here else "absent",
            )
            for item in found
        ],
        indent=0,
    )
