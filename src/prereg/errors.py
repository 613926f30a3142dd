"""Exit codes, and the errors that lead to them. A failed gate is a result, not an error."""

from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    PHASE = 1
    USAGE = 2
    GATE = 3
    INTEGRITY = 4
    FLAGGED = 5
    INTERRUPTED = 130


class PreregError(Exception):
    """Its message states the object, the mismatch and the next step."""

    exit_code = Exit.USAGE

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows, in place of prereg's own frames."""
        return [f"{type(self).__name__}: {self}"]


class UsageError(PreregError):
    """A request that cannot be carried out as it was given."""


class PlanError(PreregError):
    """A plan that cannot be registered."""


class TableError(PreregError):
    """A table that is not what its plan declares."""


class FileFault(TableError):
    """Its message goes on from the file's name, which the reader adds: `is empty`, `line 3: ...`."""


class PhaseError(PreregError):
    """Work that could not be started or finished."""

    exit_code = Exit.PHASE


class GateError(PreregError):
    """Raised only by `require_gate`, whose job is to stop a script."""

    exit_code = Exit.GATE


class IntegrityError(PreregError):
    """The ledger, an artifact or a pinned file is not what was recorded."""

    exit_code = Exit.INTEGRITY
