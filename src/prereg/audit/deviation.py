"""A deviation from the plan, and what it costs the claims that it touches."""

from enum import IntEnum
from typing import Literal

from msgspec import Struct

from prereg.audit.claims import CellId, Claim
from prereg.audit.plans.changes import Change
from prereg.audit.waivers import Waiver
from prereg.ledger.record import Record
from prereg.registry.format.cells import Labels
from prereg.registry.format.graph import Node

Kind = Literal[
    "amendment",
    "wording",
    "extension",
    "repair",
    "method",
    "recalibration",
    "rerun",
    "override",
    "shortfall",
    "prior_results",
    "retry",
    "look",
    "reported",
]


class Cost(IntEnum):
    FREE = 0
    REVISED = 1
    """The claim gets the standing `revised`."""
    AWAITING = 2
    """The claim is `revised` for now. Once some cells have run again, the change is free or flagged."""
    FLAGGED = 3


class Judgement(Struct, frozen=True):
    """What one change costs one claim."""

    kind: Kind
    cost: Cost = Cost.FREE
    waiver: Waiver | None = None
    known: frozenset[str] = frozenset()
    """What had run by then, for messages."""
    awaited: frozenset[CellId] = frozenset()
    """The cells that have yet to show that they give the same rows."""
    replaced: frozenset[tuple[str, str]] = frozenset()
    """Each earlier attempt whose rows this judgement has weighed, with the attempt that replaced it."""
    remark: str = ""


class Deviation(Struct, kw_only=True):
    """One way in which a study left its plan. It also stands for an amendment, which is no deviation."""

    kind: Kind
    record: Record
    reason: str = ""
    flagged: bool = False
    marks: set[Claim] = set()
    """The claims that it flags. The flag goes on to all that wait for them."""
    revises: set[Claim] = set()
    """The claims that it gives the standing `revised`."""
    reached: set[Node] = set()
    """The gates and hypotheses that its flag reaches."""
    origins: list[tuple[str, Labels]] = []
    """The phases whose rows it concerns, each with those rows' labels."""
    awaited: set[CellId] = set()
    waivers: set[Waiver] = set()
    changes: list[Change] = []
    known: set[str] = set()
    """What had run when those changes were made."""
    follows_results: bool = False
    """Whether a cell had by then delivered scores of a claim that they bear on."""
    remarks: list[str] = []
    earlier_try: str = ""
    """The entry whose question a `retry` asks again."""
    planned: str = ""
    """With `done`, this describes a deviation that is no change to the plan."""
    done: str = ""

    def charge(self, claim: Claim, cost: Cost) -> None:
        """Note what this deviation costs one claim."""
        if cost is Cost.FLAGGED:
            self.flagged = True
            self.marks.add(claim)
        elif cost is not Cost.FREE:
            self.revises.add(claim)
