"""Which held-out files a cell has read, or may have, although it does not open them.

A tracer stops Python before it reads one. What other programs and compiled code read is known only from
their arguments and from the kernel, which cannot say who the reader was.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from prereg.runner.observing.account.leads import Leads
from prereg.runner.observing.launch import Launch
from prereg.runner.observing.open_watch import OpenWatch
from prereg.runner.observing.referee import ReadRules
from prereg.runner.observing.startup.prereg_seals import Seals
from prereg.runner.observing.trace import Trace

_LAST_OPENED = "last-opened"


class SealedReads(NamedTuple):
    """Files are named as in `WorkingTree`."""

    stopped: dict[str, str]
    """The files that set the cell's output aside, each with the held-out file that it is or is a copy of."""
    perhaps: list[str]
    """The files that something read while the cell ran, and that its unobserved code had a way to."""


def mark_opening(rules: ReadRules) -> None:
    """Note that a cell which opens a set is running, so that its reads are not laid to other cells."""
    if rules.opens_a_set:
        with suppress(OSError):
            _marker(rules).touch()


def _marker(rules: ReadRules) -> Path:
    return Path(rules.traces).with_name(_LAST_OPENED)


def find_sealed_reads(launch: Launch, trace: Trace, watch: OpenWatch, leads: Leads) -> SealedReads:
    """Return the findings for a cell whose processes have all ended."""
    tree = launch.tree
    stopped = {tree.name_of(path): original for path, original in trace.sealed_at.items()}
    if not launch.rules.sealed or not (trace.programs.untraced or trace.has_native_reader):
        return SealedReads(stopped, [])

    seals = Seals(*launch.seal_tables)
    was_alone = not _ran_beside_an_opening(launch.rules, trace)
    for word in trace.programs.words if trace.programs.untraced else ():
        path = os.path.realpath(os.path.join(tree.root, word.replace("\0", "")))
        was_read = watch.was_read(path, only_since_change=False)
        # Unless the kernel can tell, a file that a program is given counts as read.
        if (was_read is None or (was_read and was_alone)) and (original := seals.original_of(path)):
            stopped[tree.name_of(path)] = original

    perhaps = []
    for path in sorted(watch.read) if was_alone else ():
        name = tree.name_of(path)
        if name not in stopped and seals.original_of(path) and leads.lead_to(name):
            perhaps.append(name)
    return SealedReads(stopped, perhaps)


def _ran_beside_an_opening(rules: ReadRules, trace: Trace) -> bool:
    try:
        return not rules.opens_a_set and _marker(rules).stat().st_mtime_ns >= trace.started_at_ns
    except FileNotFoundError:
        return False
