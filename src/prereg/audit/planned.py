"""What a lineage can be said to have planned: its registered plan, less all that was added after results."""

from msgspec.structs import replace

from prereg.audit.changes import PLAN
from prereg.audit.story import Story
from prereg.registry.graph import Node
from prereg.registry.plan import Plan


def additions(story: Story) -> dict[Node, int]:
    """Each part that was added or extended after results, with the place of the version that first did so."""
    places = {version.record.hash: at for at, version in enumerate(story.lineage.versions)}
    found: dict[Node, int] = {}
    for deviation in story.deviations:
        for change in deviation.changes:
            is_new = not change.field and change.before is None
            if change.node != PLAN and (is_new or deviation.kind == "extension"):
                found.setdefault(change.node, places[deviation.record.hash])
    return found


def planned(story: Story) -> Plan:
    plan = next(iter(story.registered_views.values())).plan
    for (section, name), at in additions(story).items():
        parts = dict(getattr(plan, section))
        if (before := getattr(story.lineage.versions[at - 1].plan, section).get(name)) is None:
            parts.pop(name, None)
        else:
            parts[name] = before
        plan = replace(plan, **{section: parts})
    return plan
