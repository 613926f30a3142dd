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
    """Each part that was added or extended after results, with the place of the version that first did so."""
    places = {version.record.hash: at for at, version in enumerate(lineage_audit.lineage.versions)}
    found: dict[Node, int] = {}
    for deviation in lineage_audit.deviations:
        for change in deviation.changes:
            if change.node != PLAN and (change.adds_an_item or deviation.kind == "extension"):
                found.setdefault(change.node, places[deviation.record.hash])
    return found


def planned(lineage_audit: LineageAudit) -> Plan:
    plan = next(iter(lineage_audit.registered_evaluators.values())).plan
    for (section, name), at in additions(lineage_audit).items():
        parts = dict(getattr(plan, section))
        if (
            before := getattr(lineage_audit.history.lineage.versions[at - 1].plan, section).get(name)
        ) is None:
            parts.pop(name, None)
        else:
            parts[name] = before
        plan = replace(plan, **{section: parts})
    return plan
