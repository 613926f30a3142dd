"""The ledger as the rows of the database's tables."""

from collections.abc import Iterator, Mapping

from prereg.audit.lineage import Try
from prereg.audit.replay import Replay
from prereg.audit.story import Story
from prereg.audit.wording import entry_kind, entry_text, made_in, planned_and_done
from prereg.registry.graph import GATES, HYPOTHESES, Node

Row = dict[str, object]
_VALUE_FIELDS = ("value", "low", "high", "p", "p_adjusted", "n", "design", "note")


def entry_rows(replay: Replay, stories: Mapping[str, Story]) -> Iterator[Row]:
    for digest, (record, body) in replay.entries.items():
        lineage = replay.lineage_of(digest)
        yield {
            "entry": replay.name(record),
            "kind": entry_kind(record, body),
            "lineage": lineage and replay.lineage_name(lineage),
            "time": record.time,
            "author": record.author,
            "text": entry_text(body),
            "standing": stories[digest].entry_standing if digest in stories else None,
            "hash": digest,
        }


def run_rows(story: Story) -> Iterator[Row]:
    """One for each attempt, however many jobs it has been kept for."""
    first: dict[str, Try] = {}
    for item in story.lineage.all_tries():
        first.setdefault(item.record.hash, item)
    for item in first.values():
        result = item.result
        yield {
            "entry": story.name,
            "version": story.replay.name(item.version.record),
            "phase": item.attempt.phase,
            "cell": item.label,
            "status": item.status,
            "exit_code": result and result.exit_code,
            "started": item.record.time,
            "seconds": result and result.seconds,
            "rows": item.table and item.table.rows,
            "output": result and result.output,
            "host": item.run and item.run.host,
            "commit": item.run and item.run.commit,
            "reason": item.attempt.reason,
            "hash": item.record.hash,
        }


def evidence_keys(story: Story, gate: str) -> dict[str, str]:
    tasks = (story.current.task(name) for name in story.graph.estimates_read(Node(GATES, gate)))
    return {task.name: task.key for task in tasks if task}


def verdict_record(story: Story, gate: str) -> str | None:
    """The hash of the record that holds a gate's current verdict, if one has been written."""
    verdict = story.current.verdict(Node(GATES, gate))
    if verdict.steps and gate in story.lineage.decided:
        record, decided = story.lineage.decided[gate][-1]
        now = verdict.verdict, verdict.working, evidence_keys(story, gate)
        return record.hash if (decided.verdict, decided.working, decided.evidence) == now else None
    return None


def _decision_row(story: Story, node: Node) -> Row:
    return {
        "entry": story.name,
        "current_entry": story.current_name,
        "registered": story.verdicts(node)[0].verdict,
        "standing": story.standing(node),
    }


def _estimate_rows(story: Story) -> Iterator[Row]:
    for name, estimate in story.plan.estimates.items():
        for value in story.current.reported_values(name):
            row: Row = {"entry": story.name, "estimate": name, "labels": value.group, "unit": estimate.unit}
            yield row | {field: getattr(value, field) for field in _VALUE_FIELDS}


def _gate_rows(story: Story) -> Iterator[Row]:
    for node in story.decisions(GATES):
        verdict = story.current.verdict(node)
        yield {
            **_decision_row(story, node),
            "gate": node.name,
            "verdict": verdict.verdict,
            "open": node in story.graph and story.current.is_open(node.name),
            "rule": story.plan.gates[node.name].rule if node in story.graph else None,
            "working": verdict.working,
            "record": verdict_record(story, node.name),
        }


def _hypothesis_rows(story: Story) -> Iterator[Row]:
    for node in story.decisions(HYPOTHESES):
        yield {
            **_decision_row(story, node),
            "hypothesis": node.name,
            "outcome": story.current.verdict(node).verdict,
            "claim": story.plan.hypotheses[node.name].claim if node in story.graph else None,
        }


def _deviation_rows(story: Story) -> Iterator[Row]:
    for deviation in story.deviations:
        planned, done = planned_and_done(deviation)
        yield {
            "entry": story.name,
            "made_in": made_in(story.replay, deviation),
            "kind": deviation.kind,
            "flagged": deviation.flagged,
            "time": deviation.record.time,
            "reason": deviation.reason,
            "planned": planned,
            "done": done,
            "affects": sorted(node.name for node in deviation.reached),
        }


def database_rows(replay: Replay, stories: Mapping[str, Story]) -> dict[str, list[Row]]:
    makers = {
        "runs": run_rows,
        "estimates": _estimate_rows,
        "gates": _gate_rows,
        "hypotheses": _hypothesis_rows,
        "deviations": _deviation_rows,
    }
    rows = {name: [row for story in stories.values() for row in make(story)] for name, make in makers.items()}
    return {"entries": list(entry_rows(replay, stories)), **rows}
