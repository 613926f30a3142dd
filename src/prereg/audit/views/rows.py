"""The ledger as the rows of the database's tables."""

from collections.abc import Iterator, Mapping

from msgspec import to_builtins

from prereg.audit.lineage import Attempt
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.replay import Replay
from prereg.audit.tries import Try
from prereg.audit.views.looks import look_numbers
from prereg.audit.views.revised import awaited_cells
from prereg.audit.wording import describe_revision, entry_kind, entry_text, made_in, planned_and_done
from prereg.registry.format.graph import GATES, HYPOTHESES, Node

Row = dict[str, object]
_VALUE_FIELDS = ("value", "low", "high", "p", "p_adjusted", "n", "design", "note")


def entry_rows(replay: Replay, lineage_audits: Mapping[str, LineageAudit]) -> Iterator[Row]:
    """Yield a row for each entry. Only the first of a lineage has a standing."""
    for digest, (record, body) in replay.entries.items():
        lineage = replay.lineage_of(digest)
        yield {
            "entry": replay.name(record),
            "kind": entry_kind(record, body),
            "lineage": lineage and replay.lineage_name(lineage),
            "time": record.time,
            "author": record.author,
            "text": entry_text(body),
            "standing": lineage_audits[digest].entry_standing if digest in lineage_audits else None,
            "hash": digest,
        }


def run_rows(lineage_audit: LineageAudit) -> Iterator[Row]:
    """Yield one row for each attempt, however many jobs it has been kept for."""
    first: dict[str, Attempt] = {}
    for item in lineage_audit.lineage.all_attempts():
        first.setdefault(item.record.hash, item)
    for item in first.values():
        result = item.result
        yield {
            "entry": lineage_audit.name,
            "version": lineage_audit.replay.name(item.version.record),
            "phase": item.body.phase,
            "cell": item.label,
            "status": item.status,
            "exit_code": result and result.exit_code,
            "started": item.record.time,
            "seconds": result and result.seconds,
            "rows": item.table and item.table.rows,
            "output": result and result.output,
            "host": item.run and item.run.host,
            "commit": item.run and item.run.commit,
            "reason": item.body.reason,
            "hash": item.record.hash,
            "reads": to_builtins(item.reads),
        }


def evidence_keys(lineage_audit: LineageAudit, gate: str) -> dict[str, str]:
    """Return the key of each estimate that a gate reads, as a record of its verdict cites them."""
    keys = {}
    for name in lineage_audit.graph.estimates_read(Node(GATES, gate)):
        if computation := lineage_audit.current.computation(name):
            keys[name] = computation.key
    return keys


def verdict_record(lineage_audit: LineageAudit, gate: str) -> str | None:
    """Return the hash of the record that holds a gate's current verdict, if one has been written."""
    verdict = lineage_audit.current.verdict(Node(GATES, gate))
    if verdict.steps and gate in lineage_audit.lineage.decided:
        record, decided = lineage_audit.lineage.decided[gate][-1]
        now = verdict.verdict, verdict.working, evidence_keys(lineage_audit, gate)
        return record.hash if (decided.verdict, decided.working, decided.evidence) == now else None
    return None


def _decision_row(lineage_audit: LineageAudit, node: Node) -> Row:
    try_number, tries = lineage_audit.tries.number(Try(lineage_audit, node))
    return {
        "entry": lineage_audit.name,
        "current_entry": lineage_audit.current_name,
        "registered": lineage_audit.verdicts(node)[0].verdict,
        "standing": lineage_audit.standing(node),
        "try": try_number,
        "tries": tries,
        "attempts": lineage_audit.attempts(node),
        "awaiting": awaited_cells(lineage_audit, node),
        "waivers": lineage_audit.waivers(node),
        "looks": [look.describe() for look in look_numbers(lineage_audit, node)],
    }


def _estimate_rows(lineage_audit: LineageAudit) -> Iterator[Row]:
    for name, estimate in lineage_audit.plan.estimates.items():
        for value in lineage_audit.current.reported_values(name):
            row: Row = {
                "entry": lineage_audit.name,
                "estimate": name,
                "labels": value.group,
                "unit": estimate.unit,
            }
            yield row | {field: getattr(value, field) for field in _VALUE_FIELDS}


def _gate_rows(lineage_audit: LineageAudit) -> Iterator[Row]:
    for node in lineage_audit.decisions(GATES):
        verdict = lineage_audit.current.verdict(node)
        yield {
            **_decision_row(lineage_audit, node),
            "gate": node.name,
            "verdict": verdict.verdict,
            "open": node in lineage_audit.graph and lineage_audit.current.is_open(node.name),
            "rule": lineage_audit.plan.gates[node.name].rule if node in lineage_audit.graph else None,
            "working": verdict.working,
            "record": verdict_record(lineage_audit, node.name),
        }


def _hypothesis_rows(lineage_audit: LineageAudit) -> Iterator[Row]:
    for node in lineage_audit.decisions(HYPOTHESES):
        yield {
            **_decision_row(lineage_audit, node),
            "hypothesis": node.name,
            "outcome": lineage_audit.current.verdict(node).verdict,
            "claim": lineage_audit.plan.hypotheses[node.name].claim if node in lineage_audit.graph else None,
        }


def _deviation_rows(lineage_audit: LineageAudit) -> Iterator[Row]:
    for deviation in lineage_audit.deviations:
        planned, done = planned_and_done(deviation)
        yield {
            "entry": lineage_audit.name,
            "made_in": made_in(lineage_audit.replay, deviation),
            "kind": deviation.kind,
            "flagged": deviation.flagged,
            "time": deviation.record.time,
            "reason": deviation.reason,
            "planned": planned,
            "done": done,
            "affects": sorted(node.name for node in deviation.reached),
        }


def _revision_rows(lineage_audit: LineageAudit) -> Iterator[Row]:
    for node, revisions in lineage_audit.all_revisions().items():
        for revision in revisions:
            yield {
                "entry": lineage_audit.name,
                "decision": node.name,
                "kind": revision.kind,
                "name": revision.name,
                "text": describe_revision(revision),
            }


def database_rows(replay: Replay, lineage_audits: Mapping[str, LineageAudit]) -> dict[str, list[Row]]:
    """Return the rows of each of the database's tables, by the table's name."""
    makers = {
        "runs": run_rows,
        "estimates": _estimate_rows,
        "gates": _gate_rows,
        "hypotheses": _hypothesis_rows,
        "deviations": _deviation_rows,
        "revisions": _revision_rows,
    }
    rows = {"entries": list(entry_rows(replay, lineage_audits))}
    for name, make_rows in makers.items():
        rows[name] = []
        for lineage_audit in lineage_audits.values():
            rows[name] += make_rows(lineage_audit)
    return rows
