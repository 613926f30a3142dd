"""How far a staged design has got. This follows from the recorded estimates, and no record states it."""

from collections.abc import Callable

from msgspec import Struct

from prereg.analyses.estimate import Value
from prereg.analyses.rules.ruling import decide
from prereg.registry.format.stages import Stages

Inputs = dict[str, float | list[Value] | None]
"""The value of each threshold and estimate that some rules name."""


class StageReached(Struct, frozen=True):
    """The stage whose cells may run, and whose rows the estimates read."""

    number: int
    is_last: bool
    """Whether no stage will follow. Until then, the estimates decide nothing but whether to go on."""
    reason: str = ""
    """The name of the rule that stopped the study early, if one did."""
    working: str = ""
    """That rule, with its values filled in."""


def stage_reached(stages: Stages, inputs_at: Callable[[int], Inputs | None]) -> StageReached:
    """Return the first stage that stopped the study, or that has yet to be measured, or else the last.

    `inputs_at` gives what the rules read at a stage, or None until that has been computed. A rule that is
    undecidable stops nothing.
    """
    for number in range(1, stages.count):
        inputs = inputs_at(number)
        if inputs is None:
            return StageReached(number, is_last=False)
        for reason, rule in stages.stop:
            ruling = decide(rule, inputs)
            if ruling.truth:
                return StageReached(number, is_last=True, reason=reason, working=ruling.working)
    return StageReached(stages.count, is_last=True)
