"""Running every pre-launch check on a plan, and sorting what they find into errors and warnings."""

from pathlib import Path

from prereg.registry.checks.coverage import check_coverage
from prereg.registry.checks.designs import check_designs
from prereg.registry.checks.file_tables import FileTables
from prereg.registry.checks.findings import Finding
from prereg.registry.checks.labels import check_labels
from prereg.registry.checks.loose_ends import check_loose_ends
from prereg.registry.checks.plan_rules import facts_of
from prereg.registry.checks.reachability import check_reachability
from prereg.registry.checks.same_arms import check_same_arms
from prereg.registry.checks.too_few_units import check_enough_units
from prereg.registry.checks.units import check_units
from prereg.registry.checks.winners import check_winners
from prereg.registry.format.plan import Plan
from prereg.registry.planfile.document import Document


def check_plan(
    plan: Plan, document: Document, root: Path | None = None, previous: Plan | None = None
) -> list[str]:
    """Report errors to `document`, and return the warnings. `root` is where `file` tables are found.

    An error that the `previous` version has too is only a warning. A late table may turn out to be small,
    and mending something else must not then force a change to a registered rule.
    """
    findings = _run_checks(plan, root)
    already_registered = set()
    if previous and any(finding.is_error for finding in findings):
        already_registered = set(_run_checks(previous, root))
    warnings = []
    for finding in findings:
        if finding.is_error and finding not in already_registered:
            document.problem(finding.place, finding.message)
        else:
            warnings.append(document.describe(finding.place, finding.message))
    return warnings


def _run_checks(plan: Plan, root: Path | None) -> list[Finding]:
    facts = facts_of(plan)
    with FileTables(plan, root) as tables:
        findings = [
            *check_loose_ends(plan),
            *check_winners(plan),
            *check_coverage(plan),
            *check_same_arms(plan, root),
            *check_labels(plan, tables),
            *check_designs(plan, tables),
            *check_units(plan, facts),
            *check_reachability(plan, facts),
            *check_enough_units(plan, facts, tables),
        ]
    return list(dict.fromkeys(findings))
