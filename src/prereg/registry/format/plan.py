"""A plan as the ledger stores it: every shorthand spelled out, every file pinned.

These fields and their defaults are part of the ledger's format. What users write is in `schema.py`.
"""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from prereg.analyses.estimate import Estimate, matches_filter
from prereg.artifacts.columns import Label
from prereg.registry.format.cells import Cell, combinations, common_and_own, labels_agree  # noqa: F401
from prereg.registry.format.phase import Outline, Phase, Pins  # noqa: F401

NOT_OUTCOMES = ("pending", "untested", "undecidable", "mixed", "removed")
"""What prereg says of a hypothesis when none of its own outcomes is the answer."""


class Threshold(Struct, frozen=True, omit_defaults=True):
    value: float | None = None
    fraction: float | None = None
    anchor: str | None = None
    unit: str | None = None
    basis: str | None = None


class Gate(Struct, frozen=True, omit_defaults=True):
    rule: str
    if_failed: Literal["stop", "exploratory"] = "stop"
    by: list[str] = []
    """The columns whose groups it is decided for, one by one."""
    conclusion: str = ""
    """What it would mean for it to fail."""


class Hypothesis(Struct, frozen=True, omit_defaults=True):
    claim: str
    outcomes: list[tuple[str, str]]
    """Names and rules, in the order in which they are tried."""
    gates: list[str] = []
    phases: list[str] = []
    by: list[str] = []
    conclusions: dict[str, str] = {}


class Adoption(Struct, frozen=True, omit_defaults=True):
    section: str
    name: str
    version: str
    """The plan entry that it was taken from."""


class Replication(Struct, frozen=True, omit_defaults=True):
    paper: str
    departures: list[str] = []


class Plan(Struct, frozen=True, omit_defaults=True, kw_only=True):
    title: str
    reuses: list[str] = []
    adoptions: list[Adoption] = []
    replicates: Replication | None = None
    cross_checks: list[str] = []
    thresholds: dict[str, Threshold] = {}
    phases: dict[str, Phase] = {}
    estimates: dict[str, Estimate] = {}
    function_pins: dict[str, Pins] = {}
    """The code of each estimate that has a custom statistic."""
    gates: dict[str, Gate] = {}
    hypotheses: dict[str, Hypothesis] = {}

    def all_pins(self) -> Pins:
        groups = (*(phase.all_pins() for phase in self.phases.values()), *self.function_pins.values())
        return {path: digest for pins in groups for path, digest in pins.items()}

    def revisions(self) -> dict[str, str]:
        return {name: commit for phase in self.phases.values() for name, commit in phase.revisions.items()}

    def groups(self, estimate: Estimate) -> list[dict[str, Label]] | None:
        """The groups of an estimate's `by`, if its phase lists them in `expect` or in its matrix."""
        if estimate.versus:
            return estimate.contrast_groups([self.groups(leaf) for leaf in estimate.leaves()])
        phase = self.phases[estimate.source]
        listed = phase.listed_labels()
        if not estimate.by or not listed.keys() >= set(estimate.by):
            return None
        groups = [
            group
            for group in combinations({key: listed[key] for key in estimate.by})
            if estimate.admits(group)
        ]
        if not phase.listed:
            return groups
        # An excluded cell leaves no group behind, nor half of a contrast.
        cells = [phase.labels(cell) for cell in phase.listed]
        return [
            group
            for group in groups
            if all(
                any(labels_agree(cell, group) and matches_filter(cell, arm) for cell in cells)
                for arm in estimate.arms()
            )
        ]
