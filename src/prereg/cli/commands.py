"""One function for each command: call the API, and hand its answer to a view."""

from __future__ import annotations

import os
import shlex
from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec

from prereg import api
from prereg.api.reports import FIGURE_FORMATS
from prereg.authoring.scaffold import create_study
from prereg.cli import views
from prereg.cli.console import Console
from prereg.errors import Exit, UsageError
from prereg.report.summary.structs import AuditSummary
from prereg.report.terminal.screen import Screen
from prereg.words import listing, plural

if TYPE_CHECKING:
    from prereg.api.entries import Added
    from prereg.workspace.transfer import Artifact


def _study(console: Console) -> api.Study:
    return api.Study(".", console)


def init(options: Namespace, console: Console) -> None:
    created = create_study(options.dir, options.template, options.table, options.encoding, options.rows_at)
    console.result(
        created,
        lambda screen: views.created(screen, created, _cd(created.root), is_draft=bool(options.table)),
    )


def _cd(root: str) -> str:
    path = os.path.relpath(root)
    return "" if path == "." else f"cd {shlex.quote(root if path.startswith('..') else path)}"


def demo(options: Namespace, console: Console) -> None:
    study = api.demo(options.dir, console)
    audits = study.audits()
    console.result(audits, lambda screen: views.demo(screen, audits, _cd(str(study.root))))


def check(options: Namespace, console: Console) -> None:
    preview = _study(console).check(options.plan)
    for warning in preview.warnings:
        console.warning(warning)
    console.result(
        {"ok": True, **msgspec.structs.asdict(preview)}, lambda screen: views.checked(screen, preview)
    )


def power(options: Namespace, console: Console) -> None:
    from prereg.cli.power import run

    run(options, console)


def add_entry(options: Namespace, console: Console) -> Exit | None:
    study, filing = _study(console), _filing(options)
    draft = study.preview_entry(options.plan, **_given(options, "amends", "reason", "keep", "proof"))
    preview = draft.preview
    for warning in preview.warnings:
        console.warning(warning)
    if options.dry_run:
        console.result(preview, lambda screen: views.would_add(screen, preview))
        return None
    if preview.amends and not console.as_json:
        console.result(None, lambda screen: views.amendment(screen, preview))
        console.say("")
    is_flagged = any(change.flagged for change in preview.changes)
    if is_flagged and not options.yes and not console.confirm("Record this flagged change?"):
        raise UsageError("Nothing was recorded.")
    added = study.add_entry(draft, filing=filing)
    data = {**msgspec.structs.asdict(added), **msgspec.structs.asdict(preview), "flagged": is_flagged}
    console.result(data, lambda screen: views.registered(screen, added, preview))
    return None


def _added(console: Console, added: Added, remark: str = "") -> None:
    console.result(
        added, lambda screen: screen.line(f"Recorded entry {added.entry} ({added.kind}). {remark}")
    )


def _filing(options: Namespace) -> api.Filing:
    return api.Filing(options.series, options.attach, _sealing(options))


def _sealing(options: Namespace) -> api.Sealing:
    return api.Sealing(options.key, options.timestamp, options.sign)


def _trust(options: Namespace) -> api.Trust:
    return api.Trust(options.checkpoint, options.against, options.signers, options.authority)


def _given(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: _cell(options.cell) if name == "cell" else getattr(options, name) for name in names}


def add_note(options: Namespace, console: Console) -> None:
    _added(console, _study(console).add_note(options.text, entry=options.entry, filing=_filing(options)))


def add_override(options: Namespace, console: Console) -> None:
    given = _given(options, "entry", "gate", "reason", "cell")
    added = _study(console).add_override(**given, filing=_filing(options))
    _added(
        console,
        added,
        "The gate keeps its verdict, and what it lets through is flagged. Go on with: prereg run --entry "
        f"{added.lineage}",
    )


def add_deviation(options: Namespace, console: Console) -> None:
    given = _given(options, "entry", "reason", "minor", "shortfall")
    _added(console, _study(console).add_deviation(**given, filing=_filing(options)))


def add_void(options: Namespace, console: Console) -> None:
    added = _study(console).add_void(
        **_given(options, "entry", "phase", "reason", "cell"), filing=_filing(options)
    )
    _added(console, added, f"See the verdicts without those cells with: prereg audit --entry {added.lineage}")


def add_stop(options: Namespace, console: Console) -> None:
    _added(console, _study(console).add_stop(**_given(options, "entry", "reason"), filing=_filing(options)))


def _cell(texts: list[str]) -> dict[str, str]:
    cell: dict[str, str] = {}
    for pair in (pair for text in texts for pair in text.split(",")):
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not (key and equals) or key in cell:
            raise UsageError(f"Cannot read --cell at {pair!r}. Give each key once, like arm=warm,seed=0.")
        cell[key] = value.replace("%2C", ",").replace("%2F", "/").replace("%25", "%")
    return cell


def run(options: Namespace, console: Console) -> Exit | None:
    study = _study(console)
    asked = {"phases": options.phase, **_given(options, "cell", "rerun", "reason", "smoke")}
    if options.dry_run:
        steps = study.dry_run(options.entry, **asked)
        console.result(steps, lambda screen: views.steps(screen, steps))
        return None
    outcome = study.run(
        options.entry, **asked, **_given(options, "jobs", "executor"), sealing=_sealing(options)
    )
    console.say("" if outcome.attempts else "Nothing to run.")
    data = {**msgspec.structs.asdict(outcome.audit), "exit_code": outcome.exit_code, "ran": outcome.attempts}
    console.result(
        data, lambda screen: (views.smoked if options.smoke else views.outcome)(screen, outcome.audit)
    )
    return outcome.exit_code


def gate(options: Namespace, console: Console) -> Exit:
    answer = _study(console).gate(options.gate, **_given(options, "entry", "cell"))
    console.result(answer, answer.draw)
    return Exit.OK if answer.open else Exit.GATE


def _audits(
    options: Namespace, console: Console, view: Callable[[Screen, list[AuditSummary]], None], **asked: Any
) -> list[AuditSummary]:
    study = _study(console)
    found = [study.audit(options.entry, **asked)] if options.entry else list(study.audits(**asked))
    console.result(found[0] if options.entry else found, lambda screen: view(screen, found))
    return found


def status(options: Namespace, console: Console) -> None:
    _audits(options, console, views.status)


def audit(options: Namespace, console: Console) -> Exit | None:
    audits = _audits(options, console, views.audits, diagnostics=options.diagnostics, trust=_trust(options))
    return Exit.FLAGGED if options.strict and any(found.is_flagged for found in audits) else None


def report(options: Namespace, console: Console) -> None:
    study = _study(console)
    found = study.report(options.entry, **_given(options, "diagnostics", "with_text"), trust=_trust(options))
    files = []
    if options.out == "-" or (options.format not in (None, "html") and not options.out):
        console.document(found.render(options.format or "html"))
    elif options.out or options.format or not options.figures:
        files.append(found.save(options.out, options.format))
    if options.figures:
        files += found.save_figures(options.figures, options.figure_format or FIGURE_FORMATS)
    if files:
        console.say(f"Wrote {listing(map(os.path.relpath, files), 4)}.")
        console.result({"files": files}, lambda _: None)


def schema(options: Namespace, console: Console) -> None:
    console.document(msgspec.json.format(msgspec.json.encode(api.plan_schema())).decode() + "\n")


def log(options: Namespace, console: Console) -> None:
    rows = _study(console).log()
    console.result(rows, lambda screen: views.log(screen, rows))


def show(options: Namespace, console: Console) -> None:
    shown = _study(console).show(options.entry)
    data = {
        **shown.entry,
        **{key: value for key, value in msgspec.structs.asdict(shown).items() if key != "entry"},
    }
    console.result(data, lambda screen: views.shown(screen, shown))


def diff(options: Namespace, console: Console) -> None:
    found = _study(console).diff(options.before, options.after)
    console.result(found, lambda screen: views.diff(screen, found))


def verify(options: Namespace, console: Console) -> Exit:
    found = _study(console).verify(
        recompute=options.recompute, run_code=options.run_code, trust=_trust(options)
    )
    console.result(found, lambda screen: views.verification(screen, found))
    return Exit.OK if found.ok else Exit.INTEGRITY


def sql(options: Namespace, console: Console) -> None:
    found = _study(console).sql(options.query, entry=options.entry)
    if options.csv:
        console.document(found.to_csv())
    else:
        console.result(list(found) if options.json else None, lambda screen: views.query(screen, found))


def checkpoint(options: Namespace, console: Console) -> None:
    found = _study(console).checkpoint()
    console.result({"checkpoint": str(found), **found._asdict()}, lambda screen: screen.line(str(found)))


def seal(options: Namespace, console: Console) -> None:
    sealed = _study(console).seal(options.entries, _sealing(options))
    console.result({"sealed": sealed}, lambda screen: screen.line(f"Sealed {listing(sealed)}."))


def _artifacts(study: api.Study, options: Namespace) -> list[Artifact]:
    return study.artifacts(options.entry, phases=options.phase, cell=_cell(options.cell))


def artifacts_list(options: Namespace, console: Console) -> None:
    found = _artifacts(_study(console), options)
    console.result(found, lambda screen: views.artifacts(screen, found))


def artifacts_export(options: Namespace, console: Console) -> None:
    wanted = _artifacts(study := _study(console), options)
    _moved(console, "Exported", study.export_artifacts(wanted, options.dir), wanted)


def artifacts_import(options: Namespace, console: Console) -> None:
    wanted = _artifacts(study := _study(console), options)
    _moved(console, "Imported", study.import_artifacts(wanted, options.dir), wanted)


def _moved(console: Console, verb: str, moved: list[Artifact], wanted: list[Artifact]) -> None:
    absent = [artifact for artifact in wanted if not artifact.here]
    text = f"{verb} {plural(len(moved), 'artifact')}." + (
        f" Absent from this machine: {len(absent):,}." if absent else ""
    )
    console.result({"moved": moved, "absent": absent}, lambda screen: screen.line(text))


def completion(options: Namespace, console: Console) -> None:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["prereg"], shell=options.shell))
