"""Holding a record file against an earlier copy of it. This module uses no disk, clock or git.

A record file only grows, so it must still begin with every honest copy. The advice that is given here for
restoring one never discards a record.
"""

import os
import shlex
from typing import NamedTuple

from prereg.ledger.chain import read_file
from prereg.ledger.damage import Damage


class FileCopy(NamedTuple):
    """What a record file once held."""

    content: bytes
    command: str
    """A shell command that prints the content."""


def compare_with_copy(path: str, on_disk: bytes | None, copy: FileCopy) -> Damage | None:
    """Return how a file fails to begin with its copy, if it does. `on_disk` is None for an absent file."""
    if on_disk is None:
        problem = "was deleted"
    elif on_disk.startswith(copy.content):
        return None
    elif copy.content.startswith(on_disk):
        problem = "has had its tail cut off"
    else:
        problem = "is not what was recorded"
    return Damage(path, problem, advice_to_restore(path, on_disk, copy))


def advice_to_restore(path: str, on_disk: bytes | None, copy: FileCopy) -> str:
    """Return a sentence with the shell command that replaces a file with its copy."""
    steps = [f"mkdir -p {shlex.quote(os.path.dirname(path))}"]
    only_on_disk = _record_hashes(path, on_disk or b"") - _record_hashes(path, copy.content)
    if only_on_disk:  # these records may be nowhere else, so they are set aside first
        steps.append(f"cat {shlex.quote(path)} >> {shlex.quote(path + '.damaged')}")
    steps.append(f"{copy.command} > {shlex.quote(path)}")
    return f"To restore it: {' && '.join(steps)}"


def _record_hashes(path: str, data: bytes) -> set[str]:
    return {record.hash for record in read_file(path, data).records}
