"""The structs of an audit's summary. They are what `--json` prints, and what every view shows.

A field that is UNSET is left out of the JSON.
"""

from msgspec import UNSET, Struct, UnsetType, field

from prereg.analyses.choices import Choice, Chosen
from prereg.analyses.diagnostics import Diagnosis
from prereg.analyses.estimate import Value
from prereg.artifacts.columns import Label
from prereg.audit.reproductions import ReproductionSummary
from prereg.audit.revisions import Revision
from prereg.audit.verdicts.evidence import Anchoring
from prereg.audit.verdicts.stages import StageReached
from prereg.audit.views.looks import LookNumber
from prereg.registry.format.plan import Replication
from prereg.registry.format.reads import Reads
from prereg.registry.format.stages import Stages
from prereg.verify.assurance import Assurance

GATE_OUTCOME = "pass"
"""The outcome of a gate's only rule. Views show such a rule without naming its outcome."""


class RuleStep(Struct):
    """One outcome of a gate or a hypothesis, with its rule and how that rule came out."""

    outcome: str
    rule: str
    working: str = ""
    """The rule with its values filled in."""
    holds: bool | None = None
    tallies: tuple[tuple[int, int], ...] = ()
    """For each count over groups in the rule, in how many groups it holds, out of how many."""
    words: str = ""
    """The rule in English, with its thresholds filled in."""

    @property
    def has_working(self) -> bool:
        """Whether the working says more than the rule does."""
        return self.working not in ("", self.rule)


class GroupVerdicts(Struct):
    """The verdicts of one group, in a gate or a hypothesis that is decided by group."""

    group: dict[str, Label]
    registered: str
    current: str
    standing: str
    registered_behind: dict[str, str] = {}
    """The gates that keep it untested as registered, each with its verdict for this group."""
    current_behind: dict[str, str] = {}


class Outcome(Struct):
    """A verdict, with that of each group by its name."""

    verdict: str
    groups: dict[str, str] = {}


class Turn(Struct):
    """Two outcomes of one gate or hypothesis. They may be the same."""

    before: Outcome
    after: Outcome


class Reading(Struct):
    """The values of one estimate that a verdict was decided on."""

    estimate: str
    definition: str
    unit: str | None
    level: float
    is_adjusted: bool
    """Whether its intervals are wider than `level`, to allow for stages or for other comparisons."""
    values: list[Value]


class OtherTry(Struct):
    """How another plan that asked the same question ended."""

    entry: str
    name: str
    registered: str
    current: str
    turn: Turn | None = None
    """Both verdicts with their groups, if it was decided by group."""
    values: list[Value] | UnsetType = UNSET
    """What its estimate gave, if no rule read that."""


class EstimateTries(Struct):
    """The tries of an estimate that no rule reads. The fields are as in a `Decision`."""

    try_number: int = field(name="try")
    tries: int
    other_tries: list[OtherTry]


class LookSummary(Struct):
    """One look at a held-out set."""

    entry: str
    time: str
    phases: list[str]
    openings: int
    """How many attempts it was made of."""
    declared: bool
    """False if the phases read the set without `opens`, as they could before it was sealed."""


class HeldOutSummary(Struct):
    """A held-out set's budget, and the looks that any plan has taken at it."""

    budget: int
    looks: list[LookSummary]


class OddCells(Struct):
    """Cells of one phase that gave a verdict no evidence of their own."""

    kind: str
    """They are `empty`, all the `same`, the `same_as` another phase, or what a winner was `chosen_by`."""
    phase: str
    cells: list[list[str]]
    """Their labels. For `same`, there is a list for each output."""
    other: str = ""
    """For `same_as` and `chosen_by`, the other phase."""


class Doubt(Struct):
    """A fact about a verdict that its numbers do not show."""

    kind: str
    """An estimate's scores were `copied` or its arms `tie`; a phase ran `unscored` or has a `cross_check`."""
    subject: str
    """The estimate or the phase."""
    names: list[str]
    """The files, the arms, the entries or the columns, in that order of kinds."""


class Decision(Struct, kw_only=True):
    """A gate or a hypothesis, with its verdict as registered and its verdict now."""

    registered: str
    current: str
    standing: str
    attempts: int
    """The most attempts that any one cell behind it has had."""
    try_number: int = field(name="try")
    """Which try of its question this is, in the order of registration."""
    tries: int
    other_tries: list[OtherTry]
    """The latest ten of the others."""
    held_out: list[LookNumber] = []
    """The latest look behind it at each held-out set."""
    waivers: list[str]
    """The waivers that it owes its standing to."""
    awaiting: list[str]
    """The cells that must give the same rows again, or else it is flagged."""
    diffs: list[tuple[str, str]]
    """The pairs of entries between which the changes were made that revise it."""
    claim: str | UnsetType = UNSET
    current_claim: str | UnsetType = UNSET
    """This is set only if the claim was reworded after results."""
    if_failed: str | UnsetType = UNSET
    overridden: bool | UnsetType = UNSET
    conclusions: dict[str, str]
    """What was written beforehand about each registered verdict that it has."""
    registered_steps: list[RuleStep]
    unreached: list[RuleStep]
    """The registered outcomes that come after the one that held."""
    current_steps: list[RuleStep]
    registered_behind: list[str]
    """The gates that keep the registered verdict untested or pending."""
    current_behind: list[str]
    groups: list[GroupVerdicts] | UnsetType = UNSET
    registered_readings: list[Reading] = []
    current_readings: list[Reading] = []
    data: str = "confirmatory"
    """`existing_data` or `external_data` if its data were not made under the plan, whatever its standing."""
    phases: list[str] = []
    """The phases that it reads, directly or not."""
    is_staged: bool = False
    guards: list[str] = []
    """The phases and hypotheses that wait for a gate."""
    shut_gates: list[str] = []
    """The gates above it that were decided against it, as registered."""
    dropped: dict[str, list[str]] = {}
    """The groups that its estimates leave out, by the gate that they failed."""
    odd_cells: list[OddCells] = []
    """What is odd about the cells behind either verdict."""
    doubts: list[Doubt] = []


class PhaseSummary(Struct):
    """How far a phase has got, and what it has delivered."""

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
    reads: dict[str, Reads]
    """What each finished cell read, if it was observed."""
    unobserved_cells: int
    """How many finished cells ran code unobserved, not counting those that were recorded in format 1."""
    logs: dict[str, str] = {}
    """The log of each cell that is running on this machine, as a path from the study's root."""


class ChoiceSummary(Struct):
    """What one cell of a choice chose, and from what."""

    phase: str
    cell: str
    rule: Choice
    sources: list[str]
    """The phases that it chose from."""
    chosen: Chosen
    earlier: list[Chosen]
    """The other choices that the cell has made, as before its sweep was widened."""


class StagesSummary(Struct):
    """A staged design, and how far it has got."""

    design: Stages
    reached: StageReached
    cells: int
    cells_done: int


class SmokeSummary(Struct):
    """What a plan's smoke runs did."""

    attempts: int
    phases: dict[str, str]
    estimates: dict[str, list[Value]]
    counted: list[str]
    """The estimates that were computed on the real inputs, which makes later changes to them deviations."""
    fixed: list[str]
    """The gates and hypotheses whose real inputs it has touched, so that changing their rules is flagged."""


class ChangeSummary(Struct):
    """One difference between two versions of a plan."""

    subject: str
    before: str
    after: str
    direction: str
    text: str
    words: str
    """What was done, as it would follow someone's name: `edited score.py`."""


class Effect(Struct):
    """A gate or a hypothesis with its two verdicts, for a place that has no room for its rules."""

    name: str
    registered: str
    current: str
    turn: Turn | None
    """In a deviation, the verdict without it and with it, or None if it is of a kind that turns none.

    Elsewhere it is the verdict as registered and now.
    """


class DeviationSummary(Struct):
    """A deviation from the plan, or an amendment that cost nothing."""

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
    """What had run when the change was made."""
    follows_results: bool
    """Whether a cell had by then delivered scores that the change bears on."""
    flagged_estimates: list[str]
    """The estimates that it flags, which are claims by themselves."""
    revises: list[str]
    """The gates and hypotheses that it gives the standing `revised`."""
    awaiting: list[str]
    """The cells that must give the same rows again, or else the change is flagged."""
    waivers: list[str]
    remarks: list[str]

    @property
    def is_harmless(self) -> bool:
        """Whether it is of a kind that alters no verdict. Views list those apart from the deviations."""
        return self.kind in ("amendment", "wording", "extension")


class ThresholdSummary(Struct):
    """A threshold as it was registered and as it is now."""

    registered: str
    current: str
    basis: str | None
    current_basis: str | None
    """This is None unless it differs from `basis`."""


class Related(Struct):
    """Another lineage that shares code or data with this one."""

    entry: str
    title: str
    shares: list[str]
    verdicts: list[Effect]


class AuditSummary(Struct, kw_only=True):
    """All that is shown of one plan with its amendments."""

    entry: str
    current_entry: str
    title: str
    """The title as registered."""
    current_title: str
    prose: str
    """The prose as registered, which is empty if the plan has none."""
    prose_entry: str
    """The entry that registered that prose."""
    prose_edits: list[str]
    """A unified diff from that prose to the latest."""
    standing: str
    time: str
    author: str
    hash: str
    stopped: str | None
    """Why the lineage was ended, or None if it was not."""
    competing: list[str]
    """Amendments from different branches that no entry has settled."""
    replicates: Replication | None
    cross_checks: list[str]
    smoke: SmokeSummary | None
    reproductions: list[ReproductionSummary]
    held_out: dict[str, HeldOutSummary]
    sealed_stops: dict[str, list[str]]
    """The held-out files at which each phase was stopped."""
    phases: dict[str, PhaseSummary]
    choices: list[ChoiceSummary]
    stages: StagesSummary | None
    thresholds: dict[str, ThresholdSummary]
    anchors: list[Anchoring]
    estimates: dict[str, list[Value]]
    registered_estimates: dict[str, list[Value]]
    """The values as registered, wherever they are not the current ones."""
    readings: list[Reading]
    """The estimates that no rule reads, if they are claims by themselves or are not as registered."""
    registered_readings: list[Reading]
    """The same under the registered plan, wherever that gives a value."""
    late_estimates: list[str]
    """The estimates that were added or changed at no cost after work had begun."""
    estimate_tries: dict[str, EstimateTries]
    """The estimates that no rule reads, and that other plans have tried too."""
    units: dict[str, str]
    tests: list[str]
    """The estimates whose p-values answer a question of the plan. Any other's only compares it with zero."""
    gates: dict[str, Decision]
    hypotheses: dict[str, Decision]
    deviations: list[DeviationSummary]
    amendments: list[DeviationSummary]
    revisions: dict[str, list[Revision]]
    """What differed between the attempts behind each gate and hypothesis, where anything did."""
    uncompared_variables: list[str]
    """The variables that attempts found set in different clones, whose values cannot be compared."""
    warnings: list[str]
    changed_files: dict[str, str]
    """Files that are not pinned and had changed since registration when work ran."""
    touched_pins: list[str]
    """Pinned files that were written to while a cell ran, and were unchanged at its end."""
    lost_attempts: int
    """Attempts that were followed by another without ever being closed, so their output is unknown."""
    diagnostics: list[Diagnosis] | UnsetType = UNSET
    """These are computed from the tables on this machine, and are never recorded."""
    ledger: Assurance | UnsetType = UNSET
    related: list[Related] = []
    related_count: int = 0

    @property
    def decisions(self) -> list[tuple[str, Decision]]:
        """The hypotheses and then the gates, each with its name."""
        return [*self.hypotheses.items(), *self.gates.items()]

    @property
    def changed_readings(self) -> list[Reading]:
        """The `readings` that the registered plan gives other values, or none."""
        registered = {reading.estimate: reading.values for reading in self.registered_readings}
        return [reading for reading in self.readings if reading.values != registered.get(reading.estimate)]

    @property
    def most_tries(self) -> int:
        """The most plans that have put the question of any verdict or, if there is none, of any estimate."""
        counts = [decision.tries for _, decision in self.decisions]
        return max(counts or [tried.tries for tried in self.estimate_tries.values()], default=1)

    @property
    def real_deviations(self) -> list[DeviationSummary]:
        """The deviations, less rewordings and extensions."""
        return [deviation for deviation in self.deviations if not deviation.is_harmless]

    @property
    def harmless_changes(self) -> list[DeviationSummary]:
        """The amendments, and then the rewordings and extensions."""
        return [*self.amendments, *(deviation for deviation in self.deviations if deviation.is_harmless)]

    @property
    def is_flagged(self) -> bool:
        """Whether any deviation could change a verdict."""
        return any(deviation.flagged for deviation in self.deviations)
