"""Working out what a cell has read, and whether any of it was a changed file.

A cell has read a changed file if a tracer stopped it, if a file changed while Python had it open, or if
something that is not traced may have read one.
"""

import os
from functools import cached_property
from typing import NamedTuple

from prereg.registry.format.reads import Reads
from prereg.registry.pins.recording import digest_variables, list_change_times, list_others, list_registered
from prereg.runner.observing.account.leads import Leads
from prereg.runner.observing.account.sealed_reads import find_sealed_reads
from prereg.runner.observing.account.variables import Variables
from prereg.runner.observing.assumptions import Assumptions
from prereg.runner.observing.file_kinds import FileKind, kind_of
from prereg.runner.observing.launch import Launch
from prereg.runner.observing.open_watch import OpenWatch
from prereg.runner.observing.other_files import OtherFiles
from prereg.runner.observing.packages import package_versions
from prereg.runner.observing.referee import Referee
from prereg.runner.observing.startup.prereg_tracer import CHANGED_NS, stamp_of
from prereg.runner.observing.trace import FileStamp, Trace
from prereg.runner.observing.working_tree import TreeState


class Findings(NamedTuple):
    """What a cell read, and what is wrong with that. Files are named as in `WorkingTree`."""

    reads: Reads
    changed: list[str]
    """The files that differ from the registered ones, and that it has or may have read."""
    touched: list[str]
    """The files that it may have read while they were being written, though they are as registered now."""
    sealed: dict[str, str]
    """The files that it was not to read, each with the held-out file that it is or is a copy of."""


class Account:
    """Brings together the trace, the watch on files and the working tree, for one cell."""

    def __init__(self, launch: Launch, trace: Trace, watch: OpenWatch, other_files: OtherFiles) -> None:
        self._launch = launch
        self._trace = trace
        self._watch = watch
        self._other_files = other_files
        self._tree = launch.tree
        self._rules = launch.rules
        self._assumptions = Assumptions(trace, launch.rules.pins)
        self._leads = Leads(trace, watch, launch.tree)

    @cached_property
    def _forbidden(self) -> list[str]:
        """The files that differed as the cell began, and that it is not allowed to read as they are."""
        referee = Referee(self._rules, self._tree.files)
        differing = self._launch.state.differing
        return [name for name in differing if not referee.allows(name, self._tree.path_of(name))]

    def has_read_held_file_unseen(self) -> bool:
        """Return whether a file that differed at the start, and is untouched since, has been read."""
        if not self._trace.has_blind_spots:
            return False
        for name in self._forbidden:
            path = self._tree.path_of(name)
            # A Python file may yet turn out to have been read by a tracer's process.
            if kind_of(name) is FileKind.PYTHON or not self._is_exposed(name, path):
                continue
            if not self._assumptions.is_assumed_read(name, path):
                continue
            was_read = self._watch.was_read(path, only_since_change=False)
            if was_read and stamp_of(path) == self._launch.state.stamps[path]:
                return True
        return False

    def settle(self) -> Findings:
        """Return the findings for a cell whose processes have all ended."""
        trace = self._trace
        sealed = find_sealed_reads(self._launch, trace, self._watch, self._leads)
        now = self._tree.look()
        referee = Referee(self._rules, self._tree.files)
        changed, touched = self._changed_and_touched(now, referee)
        others = self._other_files.settle(referee.writers)
        changed.update(self._new_files_among(others.hashes, referee))
        hashes = {name: digest for name, digest in others.hashes.items() if name not in changed}
        seen, assumed = self._registered_files_read(now)
        listing = list_registered(self._tree.files, [*seen, *assumed])
        variables = Variables(trace, referee.writers, self._tree.root)
        asked, mentioned = variables.asked_and_mentioned()
        values = {name: os.environ.get(name) for name in asked | mentioned}
        digests, key_name = digest_variables(self._tree.repository, values)
        reads = Reads(
            files=listing,
            assumed=[name for name in listing if name not in seen],
            other_files=list_others(hashes),
            changed_at=list_change_times(hashes, others.changed_ns),
            missing=others.missing,
            variables={name: digest for name, digest in digests.items() if name in asked},
            mentioned_variables={name: digest for name, digest in digests.items() if name in mentioned},
            places_to_write=variables.places_to_write(digests),
            variable_key=key_name,
            packages=package_versions(trace.packages, trace.import_folders),
            unobserved=sorted(trace.programs.untraced),
            native_code=trace.has_native_code,
            pins_only=not self._tree.files.covers_repository,
            perhaps_sealed=sealed.perhaps,
        )
        return Findings(reads, sorted(changed), sorted(touched), sealed.stopped)

    def _changed_and_touched(self, now: TreeState, referee: Referee) -> tuple[set[str], set[str]]:
        """Return the files that the cell may have read in another state: still changed, or put back."""
        before = self._launch.state
        changed = {self._tree.name_of(path) for path in self._trace.stopped_at}
        touched = set()
        for path, stamp in now.stamps.items():
            name = self._tree.names[path]
            has_moved = stamp != before.stamps[path]
            differed = name in before.differing
            if not (has_moved or differed) or path in self._trace.written:
                continue
            if not self._may_have_read(name, path, stamp, has_moved=has_moved):
                continue
            if differed or name in now.differing:
                if not referee.allows(name, path):
                    changed.add(name)
            elif stamp and _was_written(before.stamps[path], stamp):
                touched.add(name)
        return changed, touched

    def _may_have_read(self, name: str, path: str, stamp: FileStamp | None, *, has_moved: bool) -> bool:
        """Return whether the cell may have met a file in a state that no tracer had approved."""
        trace = self._trace
        if has_moved and trace.opened[path] > 0:
            return True
        if stamp is None and self._was_missed_in_listing(name, path):
            return True
        if os.path.dirname(path) in trace.whole_folders and kind_of(name) in (FileKind.TEXT, FileKind.DATA):
            return True
        if not self._is_exposed(name, path):
            return False
        differed = name in self._launch.state.differing
        was_read = self._watch.was_read(os.path.realpath(path), only_since_change=not differed)
        if was_read is None or (not was_read and trace.programs.reaches_other_machines):
            return self._assumptions.is_assumed_read(name, path)
        return was_read and (self._assumptions.is_assumed_read(name, path) or self._leads.lead_to(name))

    def _is_exposed(self, name: str, path: str) -> bool:
        """Return whether something that is not traced had the means to read a file."""
        if name == self._launch.replaced_script:
            return False
        # Unless a command names it, the plan's file is settings for prereg alone.
        if name == self._rules.registration.plan_file and name not in self._trace.programs.words:
            return False
        return self._assumptions.could_have_read(name, path)

    def _was_missed_in_listing(self, name: str, path: str) -> bool:
        """Return whether the cell went through the folder that a deleted file belongs in."""
        kind = kind_of(name)
        folder = os.path.dirname(path)
        if kind is FileKind.PROSE or name == self._rules.registration.plan_file:
            return False
        while folder not in self._trace.listings and not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        if folder not in self._trace.listings:
            return False
        # Many libraries list the folders that scripts lie in, and none of them runs what it finds there.
        is_folder_of_scripts = self._trace.listings[folder] or folder == self._tree.root
        return not (kind.is_code and is_folder_of_scripts)

    def _registered_files_read(self, now: TreeState) -> tuple[list[str], list[str]]:
        """Return the names of those that were seen to be read, and of those that are assumed to be."""
        trace = self._trace
        seen = {self._tree.name_of(path) for path in (*trace.opened, *trace.served)}
        if self._launch.replaced_script:
            seen.add(self._launch.replaced_script)
        assumed = set()
        if trace.has_blind_spots or trace.whole_folders:
            for path, name in self._tree.names.items():
                if os.path.dirname(path) in trace.whole_folders or self._is_taken_as_read(name, path):
                    assumed.add(name)
        registered = self._tree.registered
        # A file that differs and did not stop the cell was written by a cell, or was shown not to be read.
        seen -= {name for name in now.differing if self._is_run_made(name)}
        assumed = {name for name in assumed - seen - now.differing if not self._rules.is_free(name)}
        return sorted(seen & registered), sorted(assumed & registered)

    def _is_run_made(self, name: str) -> bool:
        return name in self._launch.state.differing and name not in self._forbidden

    def _is_taken_as_read(self, name: str, path: str) -> bool:
        if not self._is_exposed(name, path):
            return False
        if self._assumptions.is_assumed_read(name, path):
            return True
        return path in self._watch.read and self._leads.lead_to(name)

    def _new_files_among(self, other_files: dict[str, str], referee: Referee) -> list[str]:
        """Return the files that a person has added to the repository since the run began."""
        suspects = []
        for name in other_files:
            path = self._tree.path_of(name)
            if not (os.path.isabs(name) or name.endswith("/") or referee.allows(name, path)):
                suspects.append(name)
        return sorted(set(suspects) - self._tree.files.ignored(suspects)) if suspects else []


def _was_written(before: FileStamp | None, after: FileStamp) -> bool:
    """Return whether two stamps differ in more than the time that a new hard link moves too."""
    return before is None or before[:CHANGED_NS] != after[:CHANGED_NS]
