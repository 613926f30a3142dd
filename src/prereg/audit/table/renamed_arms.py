"""An arm that may only have been given a new name. Its numbers will tell, once its cells have run."""

from prereg.analyses.estimate import Estimate
from prereg.audit.claims import CellId, Claim
from prereg.audit.table.step import Step


def cells_awaited_after_renaming(step: Step, claim: Claim) -> frozenset[CellId]:
    """Return the cells that have yet to show that a claim's new arms are its old ones, if they may be."""
    if claim.node not in step.old.graph or claim.node not in step.new.graph:
        return frozenset()
    old, new = step.old.graph.leaves(claim.node), step.new.graph.leaves(claim.node)
    if len(old) != len(new) or not _has_only_new_names(old, new):
        return frozenset()

    history = step.history
    cells = step.new.score_cells(claim)
    is_old_arm_kept = any(map(step.new.has_cell, step.old.score_cells(claim) - cells))
    if is_old_arm_kept or not all(map(history.current.has_cell, cells)):
        return frozenset()
    if history.numbers_before(claim, step.old_version, step.version) is None:
        return frozenset()
    return frozenset(cell for cell in cells if history.standing_attempt(cell, step.version) is None)


def _has_only_new_names(old: list[Estimate], new: list[Estimate]) -> bool:
    """Return whether some labels of `compare` or `where` gave way, one for one, to labels that are new."""
    has_new_name = False
    for before, after in zip(old, new, strict=True):
        for old_filter, new_filter in ((before.compare, after.compare), (before.where, after.where)):
            if old_filter.keys() != new_filter.keys():
                return False
            for key, old_labels in old_filter.items():
                if len(old_labels) != len(new_filter[key]):
                    return False
                for old_label, new_label in zip(old_labels, new_filter[key], strict=True):
                    if new_label != old_label and new_label in old_labels:
                        return False
                    has_new_name |= new_label != old_label
    return has_new_name
