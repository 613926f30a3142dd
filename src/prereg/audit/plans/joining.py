"""Amendments from two branches, put in one line, so that nobody is held to have undone the other's change."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict, replace

from prereg.audit.lineage import Version
from prereg.ledger.order import CausalOrder
from prereg.registry.format.phase import Phase
from prereg.registry.format.plan import Plan
from prereg.registry.format.validation import check_stored


def in_line(versions: Sequence[Version], order: CausalOrder) -> list[Version]:
    """Return the versions, each with the changes of the earlier ones that its author had not seen.

    The entry that settles them keeps its own plan, so whatever it drops is a change like any other.
    Until there is one, the latest plan is in force as it was written, and nothing is joined.
    """
    plans = {version.record.hash: version.plan for version in versions}
    line: list[Version] = []
    tips: list[str] = []
    settled = 0
    for version in versions:
        digest = version.record.hash
        tips = [*(tip for tip in tips if not order.precedes(tip, digest)), digest]
        if len(tips) > 1:
            plan = _joined(plans[version.body.amends or ""], line[-1].plan, version.plan)
            line.append(Version(version.record, replace(version.body, plan=plan)))
        else:
            line.append(version)
            settled = len(line)
    return [*line[:settled], *versions[settled:]]


def _joined(base: Plan, ours: Plan, theirs: Plan) -> Plan:
    """Return a three-way merge of two plans, made item by item, and within a phase field by field.

    Where both changed the same thing, or the two do not fit together, theirs stands.
    """
    plan = Plan(**_merged(asdict(base), asdict(ours), asdict(theirs), depth=2))
    try:
        check_stored(plan, {})
    except ValueError:
        return theirs
    return plan


def _merged(base: Any, ours: Any, theirs: Any, depth: int) -> Any:
    """Merge two values that both come from `base`, going down through `depth` levels of mappings."""
    if theirs == base:
        return ours
    if all(isinstance(item, Phase) for item in (base, ours, theirs)):
        return Phase(**_merged(asdict(base), asdict(ours), asdict(theirs), depth=2))
    if not (depth and isinstance(theirs, dict)):
        return theirs
    items = {key: _merged(base.get(key), ours.get(key), theirs.get(key), depth - 1) for key in theirs | ours}
    return {key: item for key, item in items.items() if item is not None}
