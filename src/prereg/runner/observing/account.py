"""Working out what a cell has read, and whether any of it was a changed file.

A cell has read a changed file if a tracer stopped it, if a file changed while Python had it open, or if
something that is not traced may have read one.
"""

import os
from functools import cached_property
from typing import NamedTuple

from prereg.registry.format.reads import Reads
from prereg.registry.pins.recording import VariableDigests, digest_variables, list_others, list_registered
from prereg.runner.observing.assumptions import Assumptions
from prereg.runner.observing.file_kinds import FileKind, is_incidental, kind_of
from prereg.runner.observing.launch import Launch
from prereg.runner.observing.open_watch import OpenWatch
from prereg.runner.observing.other_files import OtherFiles
from prereg.runner.observing.packages import package_versions
from prereg.runner.observing.referee import Referee
from prereg.runner.observing.startup.prereg_tracer import stamp_of
from prereg.runner.observing.trace import FileStamp, Trace
from prereg.runner.observing.working_tree import TreeState
from prereg.runner.observing.writers import Writer


class Findings(NamedTuple):
    """What a cell read, and what is wrong with that. Files are named as in `WorkingTree`."""

    reads: Reads
    changed: list[str]
    """The files that differ from the registered ones, and that it has or may have read."""
    touched: list[str]
    """The files that it may have read while they were being written, though they are as registered now."""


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
        self._started_at_ns = trace.started_at_ns()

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
            was_read = self._watch.was_read(path, only_since_change=False)
            if was_read and stamp_of(path) == self._launch.state.stamps[path]:
                return True
        return False

    def hash_other_files(self) -> None:
        """Hash the unregistered files that have been logged so far."""
        for folder in self._trace.whole_folders:
            if self._is_worth_recording(f"{folder}/") and folder not in self._registered_folders:
                self._other_files.add_folder(folder)
        for path, stamp in self._trace.unlisted.items():
            if path not in self._other_files.hashes and self._is_worth_recording(path):
                self._other_files.add_file(path, stamp)

    @cached_property
    def _registered_folders(self) -> set[str]:
        return {os.path.dirname(path) for path in self._launch.state.stamps}

    def _is_worth_recording(self, path: str) -> bool:
        """Return whether to hash an unregistered file, or a folder that is given with a final slash."""
        folder = os.path.dirname(path)
        is_hashed_whole = folder in self._trace.whole_folders and folder not in self._registered_folders
        if is_hashed_whole and not path.endswith("/"):
            return False
        return not (path.startswith(self._tree.own_folders) or is_incidental(path, self._tree.top))

    def settle(self) -> Findings:
        """Return the findings for a cell whose processes have all ended."""
        trace = self._trace
        now = self._tree.look()
        referee = Referee(self._rules, self._tree.files)
        changed, touched = self._changed_and_touched(now, referee)
        other_files = self._settle_other_files(referee)
        changed.update(self._new_files_among(other_files, referee))
        seen, assumed = self._registered_files_read(now)
        listing = list_registered(self._tree.files, [*seen, *assumed])
        variables = self._variables()
        reads = Reads(
            files=listing,
            assumed=[name for name in listing if name not in seen],
            other_files=list_others({name: other_files[name] for name in other_files.keys() - changed}),
            variables=variables.variables,
            variable_key=variables.key_name,
            packages=package_versions(trace.packages, trace.import_folders),
            unobserved=sorted(trace.programs.untraced),
            native_code=trace.has_native_code,
            pins_only=not self._tree.files.covers_repository,
        )
        return Findings(reads, sorted(changed), sorted(touched))

    def _variables(self) -> VariableDigests:
        """Digest the values that the cell inherited. What it sets itself follows from those and its files."""
        # A shell's own variables are mostly in lower case.
        mentioned_in_shell = {
            name for name in self._trace.programs.variables if name.isupper() or name in os.environ
        }
        values = {name: os.environ.get(name) for name in self._trace.variables | mentioned_in_shell}
        repository = self._tree.repository
        return digest_variables(repository, values) if repository else VariableDigests({}, "")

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
            elif stamp and stamp[:3] != (before.stamps[path] or ())[:3]:  # A new hard link changes no byte.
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
        return was_read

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
        return self._assumptions.is_assumed_read(name, path) or self._watch.has_seen_read(path)

    def _settle_other_files(self, referee: Referee) -> dict[str, str]:
        """Return the hashes of the files that are not held to the registration, less the run's own."""
        stamps = dict(self._trace.unlisted)
        for path in self._files_read_in_passing():
            if stamp := stamp_of(path):
                stamps.setdefault(path, stamp)
                self._other_files.add_file(path, stamps[path])
        self.hash_other_files()
        written_folders = {os.path.join(os.path.dirname(path), "") for path in self._trace.written}
        hashes = {}
        for path, digest in self._other_files.hashes.items():
            if path.endswith("/"):
                if path not in written_folders:
                    hashes[self._tree.name_of(path).rstrip("/") + "/"] = digest
            elif self._is_worth_recording(path) and not self._is_own_work(path, stamps[path], referee):
                hashes[self._tree.name_of(path)] = digest
        return hashes

    def _files_read_in_passing(self) -> list[str]:
        """Return the new files that a tracer let pass, and the others that an untraced program was given."""
        paths = [path for path in self._trace.opened if self._tree.names[path] not in self._tree.registered]
        if self._trace.has_blind_spots:
            for word in self._trace.programs.words:
                path = os.path.realpath(os.path.join(self._tree.root, word))
                is_held = path in self._tree.names and not self._rules.is_free(self._tree.names[path])
                if not is_held and os.path.isfile(path) and not os.access(path, os.X_OK):
                    paths.append(path)
        return [path for path in paths if self._is_worth_recording(path)]

    def _is_own_work(self, path: str, stamp_when_read: FileStamp, referee: Referee) -> bool:
        writer = referee.writers.writer_of(path)
        if writer is Writer.PERHAPS_CELL:
            return stamp_when_read[3] >= self._started_at_ns
        return writer is Writer.CELL

    def _new_files_among(self, other_files: dict[str, str], referee: Referee) -> list[str]:
        """Return the files that a person has added to the repository since the run began."""
        suspects = []
        for name in other_files:
            path = self._tree.path_of(name)
            if not (os.path.isabs(name) or name.endswith("/") or referee.allows(name, path)):
                suspects.append(name)
        return sorted(set(suspects) - self._tree.files.ignored(suspects)) if suspects else []
