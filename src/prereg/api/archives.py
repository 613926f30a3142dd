"""One file with a study's ledger and tables, which can be checked without git."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from prereg.api.commits import open_page, render_sections
from prereg.audit.replay import Replay
from prereg.errors import IntegrityError, UsageError
from prereg.ledger.chain import read_chain
from prereg.ledger.checkpoints import blinded, checkpoint_of
from prereg.ledger.disk import read_plain, write_whole
from prereg.ledger.git.artifacts import shared_path
from prereg.ledger.git.attributes import MARKER, RULES
from prereg.ledger.manifest import MANIFEST, Manifest, read_manifest
from prereg.ledger.record import whole_lines
from prereg.verify.assurance import NO_TRUST
from prereg.verify.verification import verify
from prereg.workspace.entries.seals import checkpoint_to_publish
from prereg.workspace.location import PathLike, find_root
from prereg.workspace.page import HEADER, PAGE
from prereg.workspace.workspace import Workspace

if TYPE_CHECKING:
    from prereg.submission.mask import Mask

_README = b"""\
This is an archive of a study: its pre-registration ledger, and the tables behind its estimates.
PREREG.md shows the plans and their verdicts. To check them, install prereg (the distribution is
prereg-ledger) and run these in this folder. They need no git, and run none of the study's code.

    prereg verify --recompute
    prereg audit
    prereg report
"""


class Archived(Struct):
    """An archive that has been written."""

    file: Path
    checkpoint: str
    """The checkpoint of the records in it, to print in the paper."""
    records: int
    artifacts: int
    absent_tables: list[str]
    """The phases whose tables an estimate reads, and that it lacks. Those cannot be recomputed from it."""
    left_out: dict[str, str]
    """The files that an anonymous archive lacks because they could identify the authors, each with why."""
    hidden: list[str]
    """The texts that an anonymous archive has stand-ins for."""


def root_of(place: PathLike) -> Path:
    """Return the root of the study that holds a folder, or of an archive once it is unpacked."""
    path = Path(place).expanduser()
    if path.is_dir() or not (path.is_file() or path.suffix == ".zip"):
        return find_root(path)
    from prereg.submission.archive_file import unpack

    return unpack(path)


def write_archive(workspace: Workspace, file: PathLike, mask: Mask | None) -> Archived:
    """Write an archive of a sound study. With a `mask`, it is of an anonymous copy."""
    from prereg.submission.archive_file import zipped

    target = Path(file).expanduser().absolute()
    if target.suffix.lower() != ".zip" or target.is_dir():
        raise UsageError(f"An archive is a zip file, and {target.name} would not be. End its name in .zip.")
    with workspace.ledger.lock():
        verification = verify(
            workspace, open_page(workspace), recompute=False, run_code=False, trust=NO_TRUST
        )
        if not verification:
            raise IntegrityError(
                "\n".join(["The study is damaged, so it was not archived:", *verification.problems])
            )
        original = checkpoint_to_publish(workspace)
        records = workspace.ledger.records()
        replay = workspace.replay()
        record_files = {record.path for record in records}
        files = {path: whole_lines(read_plain(workspace.root / path)) for path in record_files}
    if any(target.resolve() == workspace.root / path for path in replay.registered_files()):
        raise UsageError(f"{target.name} is part of the study's record. Write to another file.")

    earlier = read_manifest(workspace.root)
    copy_of = earlier.copy_of if earlier else None
    left_out: dict[str, str] = {}
    if mask:
        from prereg.submission import anonymous_copy

        left_out = anonymous_copy.files_to_leave_out(workspace, mask)
        files = anonymous_copy.copy_records(records, mask, left_out)
        anonymous_copy.require_same_findings(replay, files, mask)
        copy_of = copy_of or str(blinded(original))

    chain = read_chain(files)
    archived = Replay(chain.records)
    checkpoint = str(checkpoint_of(chain.records, chain.heads()))
    files |= _stored_files(workspace, archived)
    files[MARKER] = "\n".join([*RULES[MARKER], ""]).encode()
    files[MANIFEST] = msgspec.json.format(msgspec.json.encode(Manifest(checkpoint, copy_of))) + b"\n"
    files[PAGE] = (HEADER + render_sections(archived, archived.entries)).encode()
    files["README.txt"] = _README
    write_whole(target, zipped(files))
    names = _names_of_artifacts(replay)
    return Archived(
        file=target,
        checkpoint=checkpoint,
        records=len(chain.records),
        artifacts=len(archived.shared),
        absent_tables=_absent_tables(workspace, archived.shared),
        left_out={names.get(name, name): reason for name, reason in left_out.items()},
        hidden=mask.hidden if mask else [],
    )


def _stored_files(workspace: Workspace, replay: Replay) -> dict[str, bytes]:
    """Return the shared artifacts, and the code of custom statistics at the paths from which it is run."""
    from prereg.submission.archive_file import belongs_in_an_archive

    files = {shared_path(name): read_plain(workspace.root / shared_path(name)) for name in replay.shared}
    for lineage in replay.lineages.values():
        for pins in lineage.current.plan.function_pins.values():
            for path, name in pins.items():
                if name in replay.shared and belongs_in_an_archive(path):
                    files[path] = files[shared_path(name)]
    return files


def _absent_tables(workspace: Workspace, included: set[str]) -> list[str]:
    absent = []
    for audit in workspace.lineage_audits().values():
        for phase in audit.plan.phases:
            tables = audit.latest.tables(phase) if audit.plan.leaves_on(phase) else []
            if any(table.file not in included for table in tables):
                absent.append(f"{phase} in entry {audit.name}")
    return absent


def _names_of_artifacts(replay: Replay) -> dict[str, str]:
    """Return what a researcher would call each stored file."""
    names = {}
    for record, body in replay.entries.values():
        for path, name in body.attachments.items():
            names[name] = f"{path} of entry {replay.name(record)}"
    for lineage in replay.lineages.values():
        for version in lineage.versions:
            pins = {version.body.path: version.body.text, **version.body.all_pins()}
            for path, name in pins.items():
                names[name] = f"{path} of entry {replay.name(version.record)}"
        for attempt in lineage.all_attempts():
            if attempt.result and attempt.result.table:
                table = f"a table of {attempt.body.phase} in entry {replay.lineage_name(lineage)}"
                names[attempt.result.table.file] = table
    return names
