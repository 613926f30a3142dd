"""What to do next, as commands with a remark each."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from prereg.report.terminal.screen import Screen, dim
from prereg.words import listing

if TYPE_CHECKING:
    from prereg.report.summary.structs import AuditSummary, Decision


class NextStep(NamedTuple):
    """A command to type, and what it is for."""

    command: str
    remark: str = ""


def show_next_steps(screen: Screen, steps: Sequence[NextStep]) -> None:
    """Show the steps under a heading, if there are any."""
    if steps:
        screen.heading("Next")
        screen.table([[step.command, dim(step.remark)] for step in steps])


def enter_folder(folder: str) -> list[NextStep]:
    """Return the step of going to a folder, or no step if it is the working directory."""
    relative = os.path.relpath(folder)
    if relative == ".":
        return []
    path = folder if relative.startswith("..") else relative
    return [NextStep(f"cd {shlex.quote(path)}")]


def advise(audit: AuditSummary) -> list[NextStep]:
    """Return what to do next with a plan."""
    if audit.stopped:
        return []
    amend = f'prereg add entry --amends {audit.entry} --reason "..."'
    if audit.competing:
        entries = listing(audit.competing)
        return [NextStep(amend, f"settle entries {entries}, which come from different branches")]
    steps = []
    if any(anchoring.verdict not in ("within", "pending") for anchoring in audit.anchors):
        steps.append(NextStep(amend, "move the threshold; before other attempts, that is not flagged"))
    for name, gate in audit.gates.items():
        if _stops_work(gate):
            return steps + _steps_at_failed_gate(audit.entry, name)
    if any(phase.state == "failed" for phase in audit.phases.values()):
        steps.append(NextStep(f"prereg show {audit.entry}", "find the log of each attempt"))
        steps.append(NextStep(amend, "register a fix to the code"))
    return steps + _steps_to_run(audit)


def _stops_work(gate: Decision) -> bool:
    return gate.current in ("failed", "undecidable") and gate.if_failed == "stop" and not gate.overridden


def _steps_at_failed_gate(entry: str, gate: str) -> list[NextStep]:
    return [
        NextStep(f"prereg audit --entry {entry}", f"{gate} did not pass, and that is a result to report"),
        NextStep(f'prereg add override --entry {entry} --gate {gate} --reason "..."', "or go on, flagged"),
    ]


def _steps_to_run(audit: AuditSummary) -> list[NextStep]:
    run = f"prereg run --entry {audit.entry}"
    states = {phase.state for phase in audit.phases.values()}
    if "running" in states:
        return []
    if "waiting" in states:
        return [NextStep(run, "once what it waits for is there")]
    if states & {"failed", "pending"}:
        return [NextStep(run)]
    decisions = [*audit.gates.values(), *audit.hypotheses.values()]
    if states == {"done"} and any(decision.current == "pending" for decision in decisions):
        return [NextStep(run, "compute the estimates")]
    return []
