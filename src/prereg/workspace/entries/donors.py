"""The other lineages from which a plan adopts finished cells.

What a lineage has adopted stays as it was through its amendments, whatever happens to the donor meanwhile.
"""

from collections.abc import Iterator
from functools import partial

from prereg.audit.lineage import Lineage, Version
from prereg.audit.replay import Replay
from prereg.audit.verdicts.outputs import LatestOutputs
from prereg.errors import UsageError
from prereg.registry.format.graph import Node
from prereg.registry.format.plan import Plan
from prereg.registry.resolver.adoption import Donor, Donors
from prereg.workspace.sharing import stays_local
from prereg.workspace.workspace import Workspace


def donors_for(workspace: Workspace, amended: Lineage | None) -> Donors:
    """Return the function with which the resolver looks up donors, for a new plan or an amendment."""
    return partial(_find_donor, workspace, amended)


def _find_donor(workspace: Workspace, amended: Lineage | None, entry: str, node: Node) -> Donor:
    replay = workspace.replay()
    lineage = replay.lineage(entry)
    if lineage is amended:
        raise UsageError(
            "a plan cannot adopt from its own lineage. To keep cells through a change, use --keep."
        )
    previous_plan = amended.current.plan if amended else None
    adopted_version = _adopted_version(replay, previous_plan, lineage, node) if previous_plan else None
    version = adopted_version or lineage.current
    latest = LatestOutputs(lineage, version.graph)

    def finished_attempts(phase: str) -> dict[str, str]:
        attempts = {}
        for label in latest.finished(phase):
            attempt = latest.last_attempt(phase, label)
            if attempt:
                attempts[label] = attempt.record.hash
        if adopted_version and previous_plan and phase in previous_plan.phases:
            attempts.update(previous_plan.phases[phase].adopted)
        return attempts

    is_local = partial(stays_local, workspace, version.graph)
    history = list(_plans_behind(replay, lineage, seen=set()))
    return Donor(version.record.hash, version.graph, finished_attempts, is_local, history)


def _adopted_version(replay: Replay, plan: Plan, donor: Lineage, node: Node) -> Version | None:
    """Return the donor's version from which a plan has adopted this item, or None if it has not."""
    for adoption in plan.adoptions:
        if (adoption.section, adoption.name) == node:
            version = replay.version(adoption.version)
            if version in donor.versions:
                return version
    return None


def _plans_behind(replay: Replay, lineage: Lineage | None, seen: set[str]) -> Iterator[Plan]:
    """Yield every version of a lineage, and of each lineage from which it has adopted in turn."""
    if lineage is None or lineage.id in seen:
        return
    seen.add(lineage.id)
    for version in lineage.versions:
        yield version.plan
        for adoption in version.plan.adoptions:
            yield from _plans_behind(replay, replay.lineage_of(adoption.version), seen)
