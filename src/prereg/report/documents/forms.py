"""A plan as answers to the questions of an OSF or AsPredicted form, in Markdown.

The answers come from the plan as registered. What a plan does not say is left to the researcher.
"""

from collections.abc import Iterator

from prereg.analyses.description import describe_estimate
from prereg.analyses.estimate import Estimate
from prereg.analyses.statistics import statistic_of
from prereg.artifacts.columns import label_text
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.planned import planned
from prereg.audit.wording import describe_value
from prereg.registry.format.graph import Graph
from prereg.report.documents.markdown import deviations_table, paragraph, text
from prereg.report.summary.structs import AuditSummary
from prereg.report.wording import phrases
from prereg.words import listing

_YOURS = "*The plan does not say. Answer this yourself.*"
_FORMS = {
    "aspredicted": {
        "1. Have any data been collected already?": ("data",),
        "2. Hypotheses": ("claims",),
        "3. Dependent variables": ("measures",),
        "4. Conditions": ("conditions",),
        "5. Analyses": ("estimates", "thresholds", "gates", "outcomes"),
        "6. Outliers and exclusions": ("exclusions", "missing"),
        "7. Sample size": ("sizes",),
        "8. Anything else": ("procedure", "background"),
    },
    "osf": {
        "Research questions or hypotheses": ("claims",),
        "Foreknowledge of data or evidence": ("foreknowledge",),
        "Explanation of foreknowledge and managing unintended influences": ("data",),
        "Study type": (),
        "Intention for causal interpretation": (),
        "Blinding of experimental treatments": (),
        "Additional blinding during research or analysis": (),
        "Study design": ("conditions",),
        "Randomization": ("seeds",),
        "Data collection procedures": ("procedure",),
        "Sample size": ("sizes",),
        "Sample size rationale": (),
        "Starting and stopping rules": ("gates",),
        "Manipulated variables": ("conditions",),
        "Measured variables": ("measures",),
        "Indices": (),
        "Statistical models": ("estimates", "gates"),
        "Transformations": (),
        "Inference criteria": ("thresholds", "outcomes"),
        "Data inclusion and exclusion": ("exclusions",),
        "Missing data": ("missing",),
        "Other planned analysis": ("unruled",),
        "Context and additional information": ("background",),
    },
}


def form(kind: str, lineage_audit: LineageAudit, audit: AuditSummary, checkpoint: str) -> str:
    answers = _Answers(lineage_audit, audit, checkpoint)
    blocks = [f"# Entry {text(audit.entry)}: {text(audit.title)}"]
    for question, parts in _FORMS[kind].items():
        lines = dict.fromkeys(line for part in parts for line in getattr(answers, part)())
        blocks += [f"## {question}", "\n".join(f"- {paragraph(line)}" for line in lines) or _YOURS]
    if audit.deviations:
        blocks += ["## Deviations since registration", *deviations_table(audit.deviations)]
    return "\n\n".join(blocks) + "\n"


class _Answers:
    def __init__(self, lineage_audit: LineageAudit, audit: AuditSummary, checkpoint: str) -> None:
        self.lineage_audit, self.audit, self.checkpoint = lineage_audit, audit, checkpoint
        self.plan = planned(lineage_audit)
        self.graph = Graph(self.plan)
        self.leaves = [leaf for estimate in self.plan.estimates.values() for leaf in estimate.leaves()]

    def foreknowledge(self) -> Iterator[str]:
        """OSF offers a list of statements about what the authors have seen, which no ledger can know."""
        yield "Choose one of OSF's options yourself. The next answer gives what the ledger knows."

    def data(self) -> Iterator[str]:
        files = [
            phase.source for phase in self.plan.phases.values() if phase.kind == "file" and phase.all_pins()
        ]
        awaited = [
            phase.source
            for phase in self.plan.phases.values()
            if phase.kind == "file" and not phase.all_pins()
        ]
        if files:
            yield f"These tables existed at registration: {listing(files)}."
        if awaited:
            yield f"These tables are made elsewhere, so their age is unknown: {listing(awaited)}."
        if self.plan.reuses or self.plan.adoptions:
            yield "The plan builds on results of earlier entries."
        if any(flag.kind == "prior_results" for flag in self.lineage_audit.flags):
            yield "The ledger already held results that this plan decides on."
        if (smoke := self.audit.smoke) and smoke.counted:
            yield f"A smoke run on the real inputs has given values of {listing(smoke.counted)}."
        ran = [
            name
            for name in self.lineage_audit.lineage.attempts
            if any(item.gave_results for item in self.lineage_audit.lineage.attempts_of(name))
        ]
        since = f"Since it was registered, on {phrases.when(self.audit.time)}"
        if ran:
            yield f"{since}, these phases have given results: {listing(ran, 50)}."
        else:
            yield f"{since}, the plan's own run has given no results yet."

    def claims(self) -> Iterator[str]:
        return (
            f"{name}: {item.claim or 'no claim was written.'}" for name, item in self.plan.hypotheses.items()
        )

    def measures(self) -> Iterator[str]:
        for leaf in self.leaves:
            columns = self.plan.phases[leaf.source].columns if leaf.source in self.plan.phases else {}
            for name in leaf.columns:
                yield f"{name}, from the phase {leaf.source}: {describe_value(columns.get(name))}."

    def conditions(self) -> Iterator[str]:
        found: dict[str, dict[str, None]] = {}
        listed = [each for phase in self.plan.phases.values() for each in (phase.matrix, phase.expect.cells)]
        for choices in (*listed, *(leaf.compare for leaf in self.leaves)):
            for key, labels in choices.items():
                found.setdefault(key, {}).update(dict.fromkeys(map(label_text, labels)))
        return (f"{key}: {listing(labels, 50)}." for key, labels in found.items())

    def seeds(self) -> Iterator[str]:
        seeds = {phase.seed for phase in self.plan.phases.values() if phase.seed is not None}
        if seeds:
            yield f"Code is given the seed {listing(sorted(seeds))}, or its cell's own if the matrix has one."

    def procedure(self) -> Iterator[str]:
        for name, phase in self.plan.phases.items():
            needs = (
                f" It requires {listing(phase.gates + phase.reads)}." if phase.gates or phase.reads else ""
            )
            yield f"Phase {name} ({describe_value(phase)}).{needs}"

    def sizes(self) -> Iterator[str]:
        return (
            f"{name}: {phrases.promise(phase)}." for name, phase in self.plan.phases.items() if phase.table
        )

    def estimates(self) -> Iterator[str]:
        return (
            f"{name}: the {describe_estimate(item)}. {_inference(item)}"
            for name, item in self.plan.estimates.items()
        )

    def thresholds(self) -> Iterator[str]:
        for name, item in self.plan.thresholds.items():
            yield f"{name} is {describe_value(item)}." + (f" Basis: {item.basis}" if item.basis else "")

    def gates(self) -> Iterator[str]:
        for name, gate in self.plan.gates.items():
            then = (
                "the work behind it does not run"
                if gate.if_failed == "stop"
                else "what follows is exploratory"
            )
            yield f"The gate {name} passes if {gate.rule}. Otherwise {then}. {gate.conclusion}".strip()

    def outcomes(self) -> Iterator[str]:
        for name, item in self.plan.hypotheses.items():
            rules = (
                f"{outcome} {'' if rule == 'otherwise' else 'if '}{rule}" for outcome, rule in item.outcomes
            )
            waits = f" It is untested unless these pass: {listing(item.gates)}." if item.gates else ""
            yield f"{name} is the first of these that holds: {'; '.join(rules)}.{waits}"

    def exclusions(self) -> Iterator[str]:
        for name, item in self.plan.estimates.items():
            if item.where:
                yield f"{name} reads only the rows with {describe_value(item.where)}."
        for name, phase in self.plan.phases.items():
            if phase.expect.max_loss:
                yield f"{name} may lose {phase.expect.max_loss * 100:g}% of its rows."
        yield "The estimates drop no rows as outliers. What the phases drop is in their pinned code."

    def missing(self) -> Iterator[str]:
        allowed = {name: item.max_missing for name, item in self.plan.estimates.items() if item.max_missing}
        yield from (
            f"{name} leaves out missing values, up to {share * 100:g}%." for name, share in allowed.items()
        )
        start = "Beyond that, a" if allowed else "A"
        yield f"{start} missing value makes its estimate unknown, which never passes."

    def unruled(self) -> Iterator[str]:
        graph = self.graph
        read = {name for node in graph.decisions for name in graph.estimates_read(node)}
        if spare := [name for name in self.plan.estimates if name not in read]:
            yield f"These estimates decide nothing: {listing(spare, 50)}."

    def background(self) -> Iterator[str]:
        yield from phrases.background(self.audit)
        yield f"This is entry {self.audit.entry} of a prereg ledger, with the hash {self.audit.hash}."
        yield f"The ledger's checkpoint is {self.checkpoint}"


def _inference(estimate: Estimate) -> str:
    if estimate.cluster is None:
        return "It has no interval."
    units = f"given by the column {' and then '.join(estimate.cluster)}" if estimate.cluster else "its rows"
    test = f"{estimate.test or 'the one that its interval inverts'}, {estimate.alternative}"
    parts = [
        f"Its independent units are {units}. Interval: {estimate.level * 100:g}% ({estimate.interval}).",
        f"Test: {test}, against {statistic_of(estimate).null():g}.",
    ]
    parts += [f"P-values are adjusted by {estimate.adjust}."] if estimate.adjust else []
    return " ".join(parts)
