"""A plan as answers to the questions of an OSF or AsPredicted form, in Markdown.

The answers come from the plan as registered. What a plan does not say is left to the researcher.
"""

from collections.abc import Callable, Iterator

from prereg.audit.lineage_audit import LineageAudit
from prereg.report.documents.answers import FormAnswers
from prereg.report.documents.markdown import (
    bullets,
    deviation_blocks,
    document,
    entry_heading,
    opening_blocks,
)
from prereg.report.documents.prose import prose_blocks
from prereg.report.summary.structs import AuditSummary
from prereg.report.wording.deviations import HARMLESS_HEADING

_UNANSWERED = "*The plan does not say. Answer this yourself.*"
_PERHAPS_IN_PROSE = "*Answer this yourself, from the registered prose below if it says.*"

_Questions = dict[str, list[Callable[[FormAnswers], Iterator[str]]]]
"""Each question of a form, with the topics that answer it."""

_ASPREDICTED: _Questions = {
    "1. Have any data been collected already?": [FormAnswers.existing_data],
    "2. Hypotheses": [FormAnswers.claims],
    "3. Dependent variables": [FormAnswers.measures],
    "4. Conditions": [FormAnswers.conditions],
    "5. Analyses": [FormAnswers.estimates, FormAnswers.thresholds, FormAnswers.gates, FormAnswers.outcomes],
    "6. Outliers and exclusions": [FormAnswers.exclusions, FormAnswers.missing_values],
    "7. Sample size": [FormAnswers.sizes],
    "8. Anything else": [FormAnswers.procedure, FormAnswers.background],
}
_OSF: _Questions = {
    "Research questions or hypotheses": [FormAnswers.claims],
    "Foreknowledge of data or evidence": [FormAnswers.foreknowledge],
    "Explanation of foreknowledge and managing unintended influences": [FormAnswers.existing_data],
    "Study type": [],
    "Intention for causal interpretation": [],
    "Blinding of experimental treatments": [],
    "Additional blinding during research or analysis": [],
    "Study design": [FormAnswers.conditions],
    "Randomization": [FormAnswers.seeds],
    "Data collection procedures": [FormAnswers.procedure],
    "Sample size": [FormAnswers.sizes],
    "Sample size rationale": [],
    "Starting and stopping rules": [FormAnswers.gates],
    "Manipulated variables": [FormAnswers.conditions],
    "Measured variables": [FormAnswers.measures],
    "Indices": [],
    "Statistical models": [FormAnswers.estimates, FormAnswers.gates],
    "Transformations": [],
    "Inference criteria": [FormAnswers.thresholds, FormAnswers.outcomes],
    "Data inclusion and exclusion": [FormAnswers.exclusions],
    "Missing data": [FormAnswers.missing_values],
    "Other planned analysis": [FormAnswers.estimates_without_rules],
    "Context and additional information": [FormAnswers.background],
}
_FORMS = {"aspredicted": _ASPREDICTED, "osf": _OSF}


def form(
    kind: str, lineage_audit: LineageAudit, audit: AuditSummary, checkpoint: str, shown: Callable[[str], str]
) -> str:
    """Return one plan's answers to the form `osf` or `aspredicted`, and then what has become of it.

    The answers come from the plan and not from the audit, so each passes through `shown`, which may mask it.
    """
    answers = FormAnswers(lineage_audit, audit, checkpoint)
    blocks = [entry_heading(audit, "#")]
    unanswered = _PERHAPS_IN_PROSE if audit.prose else _UNANSWERED
    for question, topics in _FORMS[kind].items():
        lines: list[str] = []
        for topic in topics:
            lines.extend(map(shown, topic(answers)))
        distinct_lines = dict.fromkeys(lines)
        blocks += [f"## {question}", bullets(distinct_lines) or unanswered]
    blocks += prose_blocks(audit, "##")
    if audit.real_deviations:
        blocks += ["## Deviations since registration", *deviation_blocks(audit.real_deviations)]
    # The answers already hold the amendments, but not what was reworded or added after work had begun.
    late_changes = [deviation for deviation in audit.deviations if deviation.is_harmless]
    if late_changes:
        blocks += [f"## {HARMLESS_HEADING}", *deviation_blocks(late_changes)]
    blocks += ["## Where the study stands", *opening_blocks(audit)]
    return document(blocks)
