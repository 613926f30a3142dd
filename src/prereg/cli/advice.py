"""What to do next with a plan, as commands with a remark each."""

from collections.abc import Iterator

from prereg.report.summary.structs import AuditSummary
from prereg.words import listing


def advice(audit: AuditSummary) -> Iterator[tuple[str, str]]:
    if audit.stopped:
        return
    entry, states = f"--entry {audit.entry}", {phase.state for phase in audit.phases.values()}
    amend = f'prereg add entry --amends {audit.entry} --reason "..."'
    if audit.competing:
        yield amend, f"settle entries {listing(audit.competing)}, which come from different branches"
        return
    if any(item.verdict not in ("within", "pending") for item in audit.anchors):
        yield amend, "move the threshold; before other results, that is not flagged"
    for name, gate in audit.gates.items():
        if gate.current in ("failed", "undecidable") and gate.if_failed == "stop" and not gate.overridden:
            yield f"prereg audit {entry}", f"{name} did not pass, and that is a result to report"
            yield f'prereg add override {entry} --gate {name} --reason "..."', "or go on, flagged"
            return
    if "failed" in states:
        yield f"prereg show {audit.entry}", "find the log of each attempt"
        yield amend, "register a fix to the code"
    if states & {"failed", "waiting", "pending"} and "running" not in states:
        yield f"prereg run {entry}", "once what it waits for is there" if "waiting" in states else ""
    elif states == {"done"} and any(
        gate.current == "pending" for gate in (*audit.gates.values(), *audit.hypotheses.values())
    ):
        yield f"prereg run {entry}", "compute the estimates"
