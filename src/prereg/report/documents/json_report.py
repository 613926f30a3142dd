"""The report for a program to read: each plan's audit, with the sentences that open every other format."""

from collections.abc import Sequence

import msgspec

from prereg.report.summary.structs import AuditSummary
from prereg.report.wording.opening import build_opening


def as_json(audits: Sequence[AuditSummary], checkpoint: str) -> str:
    """Return the checkpoint, and under `plans` the fields of `audit --json` with an `opening`."""
    plans = []
    for audit in audits:
        plans.append({"opening": build_opening(audit).paragraphs(), **msgspec.to_builtins(audit)})
    encoded = msgspec.json.encode({"checkpoint": checkpoint, "plans": plans})
    return msgspec.json.format(encoded, indent=2).decode() + "\n"
