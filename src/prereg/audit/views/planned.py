"""What a lineage can be said to have planned: its registered plan, less all that was added after results."""

from typing import TypeVar

from msgspec.structs import replace

from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.plans.changes import PLAN
from prereg.registry.format.graph import Node
from prereg.registry.format.plan import Plan

Part = TypeVar("Part")


def under_latest_names(lineage_audit: LineageAudit, section: str, parts: dict[str, Part]) -> dict[str, Part]:
    """Return some parts by the names that they have now. A registered plan keeps their first names."""
    renames = lineage_audit.history.renames
    return {renames.latest(section, name): part for name, part in parts.items()}


def additions(lineage_audit: LineageAudit) -> dict[Node, int]:
    """Return each part that was added or extended after results, with the index of its amendment."""
    indexes = {version.record.hash: index for index, version in enumerate(lineage_audit.lineage.versions)}
    found: dict[Node, int] = {}
    for deviation in lineage_audit.deviations:
        for change in deviation.changes:
            if change.node != PLAN and (change.adds_an_item or deviation.kind == "extension"):
                found.setdefault(change.node, indexes[deviation.record.hash])
    return found


def planned(lineage_audit: LineageAudit) -> Plan:
    """Return the registered plan, with each of the `additions` as it was before it was first made."""
    plan = lineage_audit.amendments.plans[0].graph.plan
    versions = lineage_audit.history.lineage.versions
    for (section, name), index in additions(lineage_audit).items():
        parts = dict(getattr(plan, section))
        earlier_parts = getattr(versions[index - 1].plan, section)
        if name in earlier_parts:
            parts[name] = earlier_parts[name]
        else:
            parts.pop(name, None)
        plan = replace(plan, **{section: parts})
    return plan
