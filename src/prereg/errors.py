"""Exit codes, and the errors that lead to them. A failed gate is a result, not an error."""

from enum import IntEnum


class Exit(IntEnum):
    """The exit codes of the `prereg` command, on which users' scripts rely."""

    OK = 0
    PHASE = 1  # a phase failed, or is waiting
    USAGE = 2  # bad usage, plan or table
    GATE = 3  # a gate did not pass
    INTEGRITY = 4  # something is not what was recorded
    FLAGGED = 5  # `audit --strict` found a flagged deviation
    NOT_REPRODUCED = 6  # `reproduce` got another verdict
    INTERRUPTED = 130


class PreregError(Exception):
    """The base of prereg's own errors. Its message states the object, the mismatch and the next step."""

    exit_code = Exit.USAGE

    def _render_traceback_(self) -> list[str]:
        """Return what a notebook shows, in place of prereg's own frames."""
        return [f"{type(self).__name__}: {self}"]


class UsageError(PreregError):
    """A request that cannot be carried out as it was given."""


class PlanError(PreregError):
    """A plan that cannot be registered."""


class MissingExtraError(UsageError):
    """A file can be read only with a library that is not installed. The file itself may be sound."""


class TableError(PreregError):
    """A table that is not what its plan declares."""


class FileFault(TableError):
    """A fault in a table's file.

    Its message is the rest of a sentence, such as `is empty`. The reader puts the file's name in front.
    """


class PhaseError(PreregError):
    """Work that could not be started or finished."""

    exit_code = Exit.PHASE


class GateError(PreregError):
    """A gate that did not pass. It is raised only by `require_gate`, whose job is to stop a script."""

    exit_code = Exit.GATE


class IntegrityError(PreregError):
    """The ledger, an artifact or a pinned file is not what was recorded."""

    exit_code = Exit.INTEGRITY
