"""Simulating a staged design: which rows each stage has, and where a simulated study stops.

A study's table is drawn whole, and each stage reads its first units. So later stages hold the earlier ones.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from functools import cache
from statistics import fmean, pstdev

from prereg.analyses.estimate import Estimate
from prereg.audit.verdicts.stages import StageReached, stage_reached
from prereg.power.assumptions import cannot_simulate
from prereg.power.results import Chance, StagePower, Stopping
from prereg.power.sources.estimator import Portion
from prereg.power.verdicts import EstimateValues, SimulatedEvaluator
from prereg.registry.format.graph import Graph
from prereg.registry.format.stages import Stages


def portion_at(stages: Stages, stage: int, name: str, leaf: Estimate, units: list[str]) -> Portion:
    """Return the part of a table that an estimate reads at one stage. `units` are the table's levels.

    Stages add units of their own key if that is a level, and otherwise batches of the innermost units.
    """
    if stages.key in (*leaf.by, *leaf.where):
        raise cannot_simulate(name, f"it tells the values of {stages.key} apart, and those come in stages")
    innermost = units[-1] if units else None
    share = len(stages.labels_through(stage)) / len(stages.labels_through(stages.count))
    return Portion(stages.key if stages.key in units else innermost, share)


def run_in_stages(
    graph: Graph, values_at: Callable[[int], EstimateValues]
) -> tuple[StageReached, EstimateValues]:
    """Return the stage at which a study ends, and its estimates there."""
    stages = graph.plan.stages()
    if stages is None:
        return StageReached(1, is_last=True), values_at(1)
    values_at = cache(values_at)
    reached = stage_reached(
        stages, lambda stage: SimulatedEvaluator(graph, values_at(stage)).inputs(stages.names())
    )
    if not reached.is_last:  # What the rules read is not simulated, so nothing stops the study.
        reached = StageReached(stages.count, is_last=True)
    return reached, values_at(reached.number)


def stage_power(
    graph: Graph, with_effect: list[StageReached], without_effect: list[StageReached]
) -> StagePower | None:
    """Return where these simulated studies ended and what they saved, or None if the plan has no stages."""
    stages = graph.plan.stages()
    if stages is None:
        return None
    return StagePower(_stopping(graph, stages, with_effect), _stopping(graph, stages, without_effect))


def _stopping(graph: Graph, stages: Stages, ends: list[StageReached]) -> Stopping:
    counts = Counter((end.number, end.reason) for end in ends)
    chances = {}
    for stage in range(1, stages.count):
        for reason, _ in stages.stop:
            chances[f"stage {stage}, {reason}"] = Chance.from_counts(counts[stage, reason], len(ends))
    chances[f"stage {stages.count}"] = Chance.from_counts(counts[stages.count, ""], len(ends))

    saved_at = {stage: 1 - _share_of_cells(graph, stage) for stage, _ in counts}
    savings = [saved_at[end.number] for end in ends]
    return Stopping(chances, Chance(fmean(savings), pstdev(savings) / math.sqrt(len(savings))))


def _share_of_cells(graph: Graph, stage: int) -> float:
    """Return the share of the staged phases' cells that have run by the end of a stage."""
    stages_of_cells = []
    for name, phase in graph.plan.phases.items():
        if stages := phase.stages:
            stages_of_cells += [stages.stage_of(labels[stages.key]) for labels in graph.labels(name).values()]
    return sum(number <= stage for number in stages_of_cells) / len(stages_of_cells)
