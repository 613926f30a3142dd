"""Checking the files that the records name.

An artifact that was kept out of git may be absent. One that is present must match its hash.
"""

import os

from prereg.audit.replay import Replay
from prereg.errors import IntegrityError
from prereg.registry.pins.differences import describe_mismatch
from prereg.verify.assurance import Verification
from prereg.words import plural
from prereg.workspace.location import has_file
from prereg.workspace.workspace import Workspace


def check_artifacts(workspace: Workspace, replay: Replay, result: Verification) -> None:
    """Check every stored file and output folder against its hash, and add what is found to `result`."""
    absent = _check_files(workspace, replay, result) + _check_outputs(workspace, replay, result)
    result.problems.sort()
    if absent:
        result.notes.append(
            "Not in git and not on this machine, so not checked: "
            f"{plural(absent, 'output or table', 'outputs and tables')}."
        )


def _check_files(workspace: Workspace, replay: Replay, result: Verification) -> int:
    """Check the tables, attachments and copies of pinned files. Return how many are rightly absent."""
    store = workspace.store
    absent = 0
    for name in _file_names(replay):
        try:
            path = store.find(name)
        except IntegrityError as error:
            result.problems.append(str(error))
            continue
        if path is not None:
            result.artifacts += 1
        # A copy on this machine does not make up for the one that every clone should have.
        if name in replay.shared and not os.path.exists(f"{store.root}/{store.shared_path(name)}"):
            result.problems.append(
                f"{store.shared_path(name)} was committed with the ledger, and is missing."
            )
        elif path is None:
            absent += 1
    return absent


def _file_names(replay: Replay) -> set[str]:
    names = set(replay.shared)
    for _, body in replay.entries.values():
        names.update(body.attachments.values())
    for attempt in replay.attempts.values():
        if attempt.result and attempt.result.table:
            names.add(attempt.result.table.file)
    return names


def _check_outputs(workspace: Workspace, replay: Replay, result: Verification) -> int:
    """Check the cells' output folders. Return how many are not on this machine."""
    names = set()
    for attempt in replay.attempts.values():
        if attempt.result and attempt.result.output:
            names.add(attempt.result.output)
    absent = 0
    for name in sorted(names):
        try:
            output = workspace.store.find_output(name)
        except IntegrityError as error:
            result.problems.append(str(error))
            continue
        if output is None:
            absent += 1
            continue
        result.artifacts += 1
        if output.added:
            from prereg.runner.attempts.inputs import describe_added

            result.notes.append(describe_added(workspace, output))
    return absent


def note_changed_pins(workspace: Workspace, replay: Replay, result: Verification) -> None:
    """Note each working file that differs from its latest pin.

    That is no damage: code moves on after a study, and the store has the copy that was registered.
    """
    latest_pins: dict[str, tuple[str, str]] = {}
    for lineage in replay.lineages.values():
        entry = replay.name(lineage.current.record)
        for path, digest in lineage.current.plan.all_pins().items():
            latest_pins[path] = (digest, entry)
    workspace.store.hash_ahead(latest_pins)
    for path, (digest, entry) in latest_pins.items():
        if not has_file(workspace, path):
            continue
        mismatch = describe_mismatch(workspace.store, path, digest, entry)
        if mismatch:
            result.notes.append(f"{mismatch} That entry will not run until it is restored or amended.")
