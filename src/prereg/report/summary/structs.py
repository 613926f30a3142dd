"""An audit as plain data. It is what `--json` prints, and what every view shows."""

from msgspec import UNSET, Struct, UnsetType

from prereg.analyses.diagnostics import Diagnosis
from prereg.analyses.estimate import Value
from prereg.artifacts.columns import Label
from prereg.audit.evidence import Anchoring
from prereg.registry.format.plan import Replication
from prereg.verify.assurance import Assurance


class Step(Struct):
    outcome: str
    rule: str
    working: str = ""
    """The rule with its values filled in."""
    holds: bool | None = None
    tallies: tuple[tuple[int, int], ...] = ()
    """For each count over groups in the rule, in how many it holds, out of how many."""


class GroupVerdicts(Struct):
    group: dict[str, Label]
    registered: str
    current: str
    standing: str


class Decision(Struct, kw_only=True):
    """A gate or a hypothesis."""

    registered: str
    current: str
    standing: str
    attempts: int
    """The most that any one cell behind it has had."""
    claim: str | UnsetType = UNSET
    current_claim: str | UnsetType = UNSET
    """Only if it was reworded after results."""
    if_failed: str | UnsetType = UNSET
    overridden: bool | UnsetType = UNSET
    conclusions: dict[str, str]
    """What was written beforehand about each registered verdict that it has."""
    registered_steps: list[Step]
    unreached: list[Step]
    """The registered outcomes that come after the one that held."""
    current_steps: list[Step]
    registered_behind: list[str]
    current_behind: list[str]
    groups: list[GroupVerdicts] | UnsetType = UNSET


class PhaseSummary(Struct):
    state: str
    attempts: int
    why: str
    cells: int
    cells_done: int
    rows: int | None
    rows_read: int | None
    made_by: dict[str, str]
    """The entry whose code made each cell that was kept or adopted."""
    facts: dict[str, dict[str, str]]
    """What a `uses` phase recorded of each finished cell."""
    logs: dict[str, str] = {}
    """The log of each cell that is running on this machine, from the study's root."""


class SmokeSummary(Struct):
    attempts: int
    phases: dict[str, str]
    estimates: dict[str, list[Value]]
    counted: list[str]
    """The estimates that were computed on the real inputs, which makes later changes to them deviations."""


class ChangeSummary(Struct):
    subject: str
    before: str
    after: str
    direction: str
    text: str


class Effect(Struct):
    name: str
    registered: str
    current: str


class DeviationSummary(Struct):
    kind: str
    flagged: bool
    reason: str
    entry: str | None
    time: str
    author: str
    planned: str
    done: str
    changes: list[ChangeSummary]
    effects: list[Effect]
    known: list[str]
    """For a flagged change, the phases whose results already existed."""
    remarks: list[str]


class ThresholdSummary(Struct):
    registered: str
    current: str
    basis: str | None
    current_basis: str | None
    """Only if it differs."""


class Related(Struct):
    entry: str
    title: str
    shares: list[str]
    verdicts: list[Effect]


class AuditSummary(Struct, kw_only=True):
    entry: str
    current_entry: str
    title: str
    standing: str
    time: str
    author: str
    hash: str
    stopped: str | None
    """Why the lineage was ended."""
    competing: list[str]
    """Amendments from different branches that no entry has settled."""
    replicates: Replication | None
    cross_checks: list[str]
    smoke: SmokeSummary | None
    phases: dict[str, PhaseSummary]
    thresholds: dict[str, ThresholdSummary]
    anchors: list[Anchoring]
    estimates: dict[str, list[Value]]
    units: dict[str, str]
    gates: dict[str, Decision]
    hypotheses: dict[str, Decision]
    deviations: list[DeviationSummary]
    amendments: list[DeviationSummary]
    warnings: list[str]
    changed_files: dict[str, str]
    """Files that are not pinned and had changed since registration when work ran."""
    touched_pins: list[str]
    lost_attempts: int
    """Attempts that were followed by another without ever being closed, so their output is unknown."""
    diagnostics: list[Diagnosis] | UnsetType = UNSET
    """Computed from the tables on this machine, and never recorded."""
    ledger: Assurance | UnsetType = UNSET
    related: list[Related] = []
    related_count: int = 0

    @property
    def is_flagged(self) -> bool:
        return any(deviation.flagged for deviation in self.deviations)
