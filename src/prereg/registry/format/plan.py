"""A plan as the ledger stores it: every shorthand spelled out, and every file pinned.

These fields and their defaults are part of the ledger's format. What users write is in `planfile.schema`.
"""

from typing import Literal

from msgspec import Struct

from prereg.analyses.estimate import Estimate, matches_filter
from prereg.artifacts.columns import Label
from prereg.registry.format.cells import combinations, labels_agree
from prereg.registry.format.figure import Figure
from prereg.registry.format.held_out import HeldOut
from prereg.registry.format.phase import Phase, Pins
from prereg.registry.format.stages import Stages

NOT_OUTCOMES = ("pending", "untested", "undecidable", "mixed", "removed")
"""What prereg says of a hypothesis when none of its own outcomes is the answer."""


class Threshold(Struct, frozen=True, omit_defaults=True):
    """A named number that rules read. It has either a `value`, or a `fraction` and an `anchor`."""

    value: float | None = None
    """The number itself."""
    fraction: float | None = None
    """The number as a share of its anchor."""
    anchor: str | None = None
    """The estimate that shows the meter's span, and that is measured first."""
    unit: str | None = None
    """The unit that the plan gave, or else the anchor's."""
    basis: str | None = None
    """Where the number comes from, in the researcher's words."""


class Gate(Struct, frozen=True, omit_defaults=True):
    """A rule that must pass before later phases run."""

    rule: str
    """The rule, in its normalised spelling."""
    if_failed: Literal["stop", "exploratory", "drop"] = "stop"
    """Whether a failure stops later phases, lets them go on as exploratory, or drops just its group."""
    by: list[str] = []
    """The columns whose groups it is decided for, one by one."""
    conclusion: str = ""
    """What it would mean for it to fail."""


class Hypothesis(Struct, frozen=True, omit_defaults=True):
    """A claim, with the rules that decide its outcome."""

    claim: str
    """The prediction, in words."""
    outcomes: list[tuple[str, str]]
    """The name and the rule of each outcome, in the order in which they are tried."""
    gates: list[str] = []
    """The gates that it waits for."""
    phases: list[str] = []
    """The phases that it waits for, besides those that its rules read."""
    by: list[str] = []
    """The columns whose groups it is decided for, one by one."""
    conclusions: dict[str, str] = {}
    """What will be concluded from each outcome."""


class Adoption(Struct, frozen=True, omit_defaults=True):
    """A phase, an estimate or a gate that was taken from another lineage."""

    section: str
    """The section of the plan that it is in."""
    name: str
    """Its name, which is the same in both plans."""
    version: str
    """The hash of the plan entry that it was taken from."""


class Replication(Struct, frozen=True, omit_defaults=True):
    """The published study that a plan replicates."""

    paper: str
    """The paper, as the researcher cited it."""
    departures: list[str] = []
    """How this study knowingly differs from it."""


class Precursor(Struct, frozen=True, omit_defaults=True):
    """An earlier try of a plan's question."""

    entry: str
    """Its number, as the researcher wrote it."""
    reason: str = ""
    """Why the question is asked again."""


class Plan(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """One version of what a study will do, and of how it will decide."""

    title: str
    """What the study asks or claims."""
    prose: str = ""
    """The Markdown that was registered with the plan, or in place of one. No rule reads it."""
    reuses: list[str] = []
    """The entries whose results this plan knowingly decides on again, as the researcher wrote them."""
    follows: Precursor | None = None
    """The earlier try of the same question that this plan says it follows, if any."""
    adoptions: list[Adoption] = []
    """What was taken from other lineages."""
    replicates: Replication | None = None
    """The study that this one replicates, if any."""
    cross_checks: list[str] = []
    """The estimates that may weaken a gate's pass, and never make one."""
    held_out: dict[str, HeldOut] = {}
    """The sets that only the phases which open them may read, by name."""
    thresholds: dict[str, Threshold] = {}
    """The named numbers that rules read."""
    phases: dict[str, Phase] = {}
    """The steps of work, by name."""
    estimates: dict[str, Estimate] = {}
    """The statistics of the phases' tables, by name."""
    function_pins: dict[str, Pins] = {}
    """The code of each estimate that has a custom statistic."""
    gates: dict[str, Gate] = {}
    """The gates, by name."""
    hypotheses: dict[str, Hypothesis] = {}
    """The hypotheses, by name."""
    figures: dict[str, Figure] = {}
    """The figures that it promises, by name."""

    def all_pins(self) -> Pins:
        """Return the pins of every phase and custom statistic together."""
        pins: Pins = {}
        for phase in self.phases.values():
            pins.update(phase.all_pins())
        for function_pins in self.function_pins.values():
            pins.update(function_pins)
        return pins

    def revisions(self) -> dict[str, str]:
        """Return the commit of every model and dataset that a phase names."""
        commits = {}
        for phase in self.phases.values():
            commits.update(phase.revisions)
        return commits

    def stages(self) -> Stages | None:
        """Return the stages in which some of its phases run, or None if every phase runs whole."""
        return next((phase.stages for phase in self.phases.values() if phase.stages), None)

    def is_staged(self, estimate: Estimate) -> bool:
        """Return whether an estimate reads a phase that runs in stages."""
        return any(self._runs_in_stages(leaf.source) for leaf in estimate.leaves())

    def _runs_in_stages(self, phase: str) -> bool:
        return phase in self.phases and self.phases[phase].stages is not None

    def estimates_shown(self, figure: Figure) -> list[Estimate]:
        """Return the estimates of a figure or, for a distribution, one that reads the same rows."""
        return [self.estimates[name] for name in figure.estimates] or [figure.rows()]

    def leaves_on(self, phase: str) -> list[Estimate]:
        """Return the estimates, and the parts of estimates, that read a phase's table."""
        leaves = []
        for estimate in self.estimates.values():
            leaves += [leaf for leaf in estimate.leaves() if leaf.source == phase]
        return leaves

    def groups(self, estimate: Estimate) -> list[dict[str, Label]] | None:
        """Return the groups of an estimate's `by`, or None unless `expect` or the matrix lists them."""
        if estimate.versus:
            return estimate.contrast_groups([self.groups(leaf) for leaf in estimate.leaves()])
        phase = self.phases[estimate.source]
        listed = phase.listed_labels()
        if not estimate.by or not listed.keys() >= set(estimate.by):
            return None
        every_group = combinations({key: listed[key] for key in estimate.by})
        groups = [group for group in every_group if estimate.admits(group)]
        if not phase.listed:
            return groups
        # An excluded cell leaves no group behind, nor half of a contrast.
        cells = [phase.labels(cell) for cell in phase.listed]
        return [group for group in groups if _has_every_arm(estimate, group, cells)]


def _has_every_arm(estimate: Estimate, group: dict[str, Label], cells: list[dict[str, Label]]) -> bool:
    """Return whether each arm that the estimate compares has some cell in this group."""
    for arm in estimate.arms():
        if not any(labels_agree(cell, group) and matches_filter(cell, arm) for cell in cells):
            return False
    return True
