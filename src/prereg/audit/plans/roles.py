"""What each stored field of a plan is: a decision, work, a promise, wording or incidental.

The role chooses the row of the table of deviations. A test fails on a field that is not listed here.
"""

from enum import Enum

from prereg.analyses.estimate import Estimate
from prereg.artifacts.columns import Column
from prereg.registry.format.figure import Figure
from prereg.registry.format.phase import Expect, Phase
from prereg.registry.format.plan import Gate, Hypothesis, Plan, Threshold


class Role(Enum):
    DECISION = "how scores become a verdict"
    WORK = "how scores are made"
    PROMISE = "which numbers a figure shows"
    WORDING = "what people read, and no rule does"
    INCIDENTAL = "what can move neither a score nor a verdict"
    PARTS = "a collection, whose parts have roles of their own"
    DERIVED = "what follows from other fields, and so changes only with them"


def _fields(role: Role, names: str) -> dict[str, Role]:
    return dict.fromkeys(names.split(), role)


ROLES: dict[type, dict[str, Role]] = {
    Plan: {
        **_fields(Role.DECISION, "replicates"),
        **_fields(Role.WORDING, "title prose"),
        # These are declarations, which count from the moment at which they are made.
        **_fields(Role.INCIDENTAL, "reuses follows cross_checks"),
        # What a set's files do to the pins is a change of its own, and `held_out/` counts the looks.
        **_fields(Role.INCIDENTAL, "held_out"),
        **_fields(Role.PARTS, "thresholds phases estimates function_pins gates hypotheses figures"),
        **_fields(Role.DERIVED, "adoptions"),
    },
    Threshold: {
        **_fields(Role.DECISION, "value fraction anchor"),
        **_fields(Role.WORDING, "unit basis"),
    },
    Phase: {
        **_fields(Role.DECISION, "gates stages"),
        **_fields(Role.WORK, "kind source options reads matrix listed settings adopted"),
        **_fields(Role.WORK, "hub unpinned writes seed table pins packages choice"),
        # What `inputs` does to the pins is a change of its own.
        **_fields(Role.INCIDENTAL, "inputs opens resources python private smoke_cells stand_in"),
        **_fields(Role.PARTS, "columns expect"),
        # The settings and pins of single cells are compared together with `options` and `pins`.
        **_fields(Role.DERIVED, "cell_options cell_pins cell_inputs job_pins"),
        **_fields(Role.DERIVED, "incidental outline elicits revisions"),
    },
    Column: {
        **_fields(Role.WORK, "type field layout"),
        **_fields(Role.WORDING, "unit"),
    },
    Expect: _fields(Role.DECISION, "cells rows_per_cell rows rows_from max_loss files"),
    Estimate: {
        **_fields(Role.DECISION, "source statistic columns quantile where compare versus contrast by"),
        **_fields(Role.DECISION, "cluster weight interval auto_version level resamples"),
        **_fields(Role.DECISION, "test alternative margin adjust max_missing function family parts"),
        **_fields(Role.DECISION, "k distance covariates categories score_range others_in_family"),
        **_fields(Role.DECISION, "has_runs fixed fixed_arm unpaired folds row_key"),
        **_fields(Role.WORK, "seed"),
        **_fields(Role.WORDING, "unit"),
    },
    Gate: {
        **_fields(Role.DECISION, "rule if_failed by"),
        **_fields(Role.WORDING, "conclusion"),
    },
    Hypothesis: {
        **_fields(Role.DECISION, "outcomes gates phases by"),
        **_fields(Role.WORDING, "claim conclusions"),
    },
    Figure: {
        **_fields(Role.PROMISE, "estimates source column by where"),
        **_fields(Role.WORDING, "kind over log color labels caption"),
    },
}


def role_of(item: object, field: str) -> Role:
    """Return the role of a field of some part of a plan. One that is not listed gets the strictest."""
    return ROLES[type(item)].get(field, Role.DECISION)
