"""Observing one cell, from the start of its command to the account of what it read."""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType

from prereg.runner.observing.account.account import Account, Findings
from prereg.runner.observing.account.sealed_reads import mark_opening
from prereg.runner.observing.file_kinds import is_incidental
from prereg.runner.observing.launch import Launch
from prereg.runner.observing.open_watch import OpenWatch
from prereg.runner.observing.other_files import OtherFiles
from prereg.runner.observing.programs import Programs
from prereg.runner.observing.rewritten_tables import keep_rewritten_tables
from prereg.runner.observing.trace import Trace
from prereg.runner.observing.writers import keep_if_needed, mark_alive
from prereg.runner.repeating import repeating

_POLL_S = 0.1


class Observation:
    """A context in which to run `command` with `variables`, and then to call `finish`."""

    def __init__(self, launch: Launch) -> None:
        root = Path(launch.rules.root)
        folder = Path(launch.rules.traces, os.urandom(6).hex())
        folder.mkdir(parents=True)
        self._launch = launch
        self._trace = Trace(folder, Programs(root))
        self._watch = OpenWatch()
        self._other_files = OtherFiles(launch.rules, launch.tree, self._trace)
        self._following = ExitStack()
        self._process: subprocess.Popen[bytes] | None = None

        self.command = launch.traced_command()
        self.variables = launch.tracing_variables(folder)
        self._trace.note_command(launch.command)
        self._account = Account(launch, self._trace, self._watch, self._other_files)

    def __enter__(self) -> "Observation":
        mark_opening(self._launch.rules)
        sealed_paths, _, _ = self._launch.seal_tables
        self._watch.start([*self._launch.state.stamps, *sealed_paths])
        self._following.enter_context(repeating(self._follow, _POLL_S))
        return self

    def on_start(self, process: subprocess.Popen[bytes]) -> None:
        """Take the command's process, so as to end it as soon as its result can no longer count."""
        self._process = process

    def _follow(self) -> None:
        self._catch_up()
        was_stopped = self._trace.stopped_at or self._trace.sealed_at
        if self._process and (was_stopped or self._account.has_read_held_file_unseen()):
            self._process.kill()
        self._other_files.update()

    def _stop_following(self) -> None:
        self._following.close()
        self._catch_up()

    def _catch_up(self) -> None:
        mark_alive(self._trace)
        mark_opening(self._launch.rules)
        self._watch.update()
        self._trace.update()

    def finish(self) -> Findings:
        """Return what the cell read. Its processes must have ended."""
        self._stop_following()
        self._trace.note_silent_python()
        findings = self._account.settle()
        keep_rewritten_tables(self._launch, self._trace, findings.reads)
        return findings

    def wrote_nothing(self) -> bool:
        """Return whether the cell, which has ended, was seen to put nothing into any file but a cache."""
        if self._trace.programs.untraced or self._trace.has_native_reader:  # Their writes are not seen.
            return False
        for path in self._trace.written:
            has_content = os.path.isfile(path) and os.path.getsize(path) > 0
            if has_content and not is_incidental(path, self._launch.tree.top):
                return False
        return True

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._stop_following()
        self._watch.close()
        keep_if_needed(self._trace)
