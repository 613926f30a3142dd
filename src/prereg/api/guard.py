"""One line that keeps a script of the user's own from going past a gate."""

from prereg.api.given import Entry, LabelsLike, PathLike
from prereg.api.running import GateAnswer
from prereg.api.study import Study
from prereg.errors import GateError


def require_gate(
    name: str, *, entry: Entry | None = None, cell: LabelsLike | None = None, study: PathLike = "."
) -> GateAnswer:
    """Raises GateError unless work behind this gate may go on, as `prereg gate` would exit 3."""
    answer = Study(study).gate(name, entry=entry, cell=cell)
    if not answer.open:
        advice = "run" if answer.pending else "audit"
        raise GateError(f"{answer}\nNext: prereg {advice} --entry {answer.entry}")
    return answer
