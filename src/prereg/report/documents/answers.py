"""What a registered plan says on each topic that a registry's form asks about, as plain sentences."""

from collections.abc import Iterator, Mapping, Sequence

from prereg.analyses.corrections import adjusts_intervals
from prereg.analyses.description import describe_estimate
from prereg.analyses.estimate import Estimate
from prereg.analyses.rules.syntax import OTHERWISE
from prereg.analyses.statistics import statistic_of
from prereg.artifacts.columns import Label, label_text
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.views.planned import planned
from prereg.audit.wording import describe_value
from prereg.registry.format.graph import Graph
from prereg.report.summary.structs import AuditSummary
from prereg.report.wording.entries import describe_time, replication_lines
from prereg.report.wording.phases import describe_promise
from prereg.report.wording.reads import phase_read_sentences
from prereg.words import listing

_MOST_LISTED = 50


class FormAnswers:
    """The answers for one plan. Each public method is a topic, and yields that topic's sentences."""

    def __init__(self, lineage_audit: LineageAudit, audit: AuditSummary, checkpoint: str) -> None:
        self._lineage_audit = lineage_audit
        self._audit = audit
        self._checkpoint = checkpoint
        self._plan = planned(lineage_audit)
        self._leaves: list[Estimate] = []
        for estimate in self._plan.estimates.values():
            self._leaves.extend(estimate.leaves())

    def foreknowledge(self) -> Iterator[str]:
        """OSF offers a list of statements about what the authors have seen, which no ledger can know."""
        yield "Choose one of OSF's options yourself. The next answer gives what the ledger knows."

    def existing_data(self) -> Iterator[str]:
        """Say which data existed at registration, and which have been made since."""
        if not self._plan.phases:
            return  # Prose alone says nothing to the ledger about its data.
        yield from self._tables_from_files()
        if self._plan.reuses or self._plan.adoptions:
            yield "The plan builds on results of earlier entries."
        if any(flag.kind == "prior_results" for flag in self._lineage_audit.flags):
            yield "The ledger already held results that this plan decides on."
        smoke = self._audit.smoke
        if smoke and smoke.counted:
            yield f"A smoke run on the real inputs has given values of {listing(smoke.counted)}."
        yield self._results_since_registration()

    def _tables_from_files(self) -> Iterator[str]:
        file_phases = [phase for phase in self._plan.phases.values() if phase.kind == "file"]
        pinned = [phase.source for phase in file_phases if phase.all_pins()]
        awaited = [phase.source for phase in file_phases if not phase.all_pins()]
        if pinned:
            yield f"These tables existed at registration: {listing(pinned)}."
        if awaited:
            yield f"These tables are made elsewhere, so their age is unknown: {listing(awaited)}."

    def _results_since_registration(self) -> str:
        lineage = self._lineage_audit.lineage
        phases = []
        for name in lineage.attempts:
            if any(attempt.rows or attempt.status == "done" for attempt in lineage.attempts_of(name)):
                phases.append(name)
        since = f"Since it was registered, on {describe_time(self._audit.time)}"
        if phases:
            return f"{since}, these phases have given results: {listing(phases, _MOST_LISTED)}."
        return f"{since}, the plan's own run has given no results yet."

    def claims(self) -> Iterator[str]:
        for name, hypothesis in self._plan.hypotheses.items():
            yield f"{name}: {hypothesis.claim or 'no claim was written.'}"

    def measures(self) -> Iterator[str]:
        """Describe each column that an estimate reads."""
        for leaf in self._leaves:
            phase = self._plan.phases.get(leaf.source)
            columns = phase.columns if phase else {}
            for name in leaf.columns:
                yield f"{name}, from the phase {leaf.source}: {describe_value(columns.get(name))}."

    def conditions(self) -> Iterator[str]:
        """List the labels of each key that a matrix, an expectation or a comparison names."""
        listings: list[Mapping[str, Sequence[Label]]] = []
        for phase in self._plan.phases.values():
            listings += [phase.matrix, phase.expect.cells]
        listings += [leaf.compare for leaf in self._leaves]
        labels_by_key: dict[str, list[str]] = {}
        for choices in listings:
            for key, labels in choices.items():
                labels_by_key.setdefault(key, []).extend(map(label_text, labels))
        for key, texts in labels_by_key.items():
            yield f"{key}: {listing(dict.fromkeys(texts), _MOST_LISTED)}."

    def seeds(self) -> Iterator[str]:
        seeds = {phase.seed for phase in self._plan.phases.values() if phase.seed is not None}
        if seeds:
            yield f"Code is given the seed {listing(sorted(seeds))}, or its cell's own if the matrix has one."

    def procedure(self) -> Iterator[str]:
        for name, phase in self._plan.phases.items():
            text = f"Phase {name} ({describe_value(phase)})."
            if phase.gates or phase.reads:
                text += f" It requires {listing(phase.gates + phase.reads)}."
            yield text

    def sizes(self) -> Iterator[str]:
        for name, phase in self._plan.phases.items():
            if phase.table:
                yield f"{name}: {describe_promise(phase)}."

    def estimates(self) -> Iterator[str]:
        for name, estimate in self._plan.estimates.items():
            yield f"{name}: the {describe_estimate(estimate)}. {_describe_inference(estimate)}"

    def thresholds(self) -> Iterator[str]:
        for name, threshold in self._plan.thresholds.items():
            text = f"{name} is {describe_value(threshold)}."
            if threshold.basis:
                text += f" Basis: {threshold.basis}"
            yield text

    def gates(self) -> Iterator[str]:
        for name, gate in self._plan.gates.items():
            if gate.if_failed == "stop":
                otherwise = "Otherwise the work behind it does not run."
            elif gate.if_failed == "drop":
                otherwise = "A group that fails does not run, and leaves the claims that pool the groups."
            else:
                otherwise = "Otherwise what follows is exploratory."
            yield f"The gate {name} passes if {gate.rule}. {otherwise} {gate.conclusion}".strip()
        if stages := self._plan.stages():
            yield f"The study runs in {describe_value(stages)}."

    def outcomes(self) -> Iterator[str]:
        for name, hypothesis in self._plan.hypotheses.items():
            rules = []
            for outcome, rule in hypothesis.outcomes:
                rules.append(f"{outcome} {rule}" if rule == OTHERWISE else f"{outcome} if {rule}")
            text = f"{name} is the first of these that holds: {'; '.join(rules)}."
            if hypothesis.gates:
                text += f" It is untested unless these pass: {listing(hypothesis.gates)}."
            yield text

    def exclusions(self) -> Iterator[str]:
        for name, estimate in self._plan.estimates.items():
            if estimate.where:
                yield f"{name} reads only the rows with {describe_value(estimate.where)}."
        for name, phase in self._plan.phases.items():
            if phase.expect.max_loss:
                yield f"{name} may lose {phase.expect.max_loss * 100:g}% of its rows."
        yield "The estimates drop no rows as outliers. What the phases drop is in their pinned code."

    def missing_values(self) -> Iterator[str]:
        start = "A"
        for name, estimate in self._plan.estimates.items():
            if estimate.max_missing:
                yield f"{name} leaves out missing values, up to {estimate.max_missing * 100:g}%."
                start = "Beyond that, a"
        yield f"{start} missing value makes its estimate unknown, which never passes."

    def estimates_without_rules(self) -> Iterator[str]:
        graph = Graph(self._plan)
        deciding: set[str] = set()
        for node in graph.decisions:
            deciding.update(graph.estimates_read(node))
        others = [name for name in self._plan.estimates if name not in deciding]
        if others:
            yield f"These estimates decide nothing: {listing(others, _MOST_LISTED)}."

    def background(self) -> Iterator[str]:
        yield from replication_lines(self._audit)
        yield from phase_read_sentences(self._audit)
        for version in self._lineage_audit.lineage.versions:
            entry = self._lineage_audit.replay.name(version.record)
            for name, digest in version.body.attachments.items():
                yield f"{name} is attached to entry {entry}, with the SHA-256 {digest}."
        yield f"This is entry {self._audit.entry} of a prereg ledger, with the hash {self._audit.hash}."
        yield f"The ledger's checkpoint is {self._checkpoint}"


def _describe_inference(estimate: Estimate) -> str:
    if estimate.cluster is None:
        return "It has no interval."
    units = f"given by the column {' and then '.join(estimate.cluster)}" if estimate.cluster else "its rows"
    test = estimate.test or "the one that its interval inverts"
    sentences = [
        f"Its independent units are {units}.",
        f"Interval: {estimate.level * 100:g}% ({estimate.interval}).",
        f"Test: {test}, {estimate.alternative}, against {statistic_of(estimate).null():g}.",
    ]
    if estimate.adjust:
        intervals = ", and intervals by Bonferroni's method" if adjusts_intervals(estimate) else ""
        sentences.append(f"P-values are adjusted by {estimate.adjust}{intervals}.")
    return " ".join(sentences)
