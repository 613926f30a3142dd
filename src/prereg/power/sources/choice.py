"""Choosing the model for a pilot, from the way that its units are laid out."""

import numpy as np

from prereg.analyses.inference.design import are_crossed, joint_codes
from prereg.analyses.statistics import statistic_of
from prereg.power.sources.fitted import FittedPilot
from prereg.power.sources.layout import RowLayout
from prereg.power.sources.leaves import Leaves, measured_columns, reads_single_rows
from prereg.power.sources.pilot import ColumnRoles, PilotSource
from prereg.power.sources.pilot_file import PilotRows, read_pilot
from prereg.power.sources.resampled import ResampledPilot
from prereg.power.sources.score_ranges import column_ranges
from prereg.power.sources.whole_units import WholeUnitsPilot
from prereg.registry.format.phase import Phase


def pilot_source(phase: Phase, leaves: Leaves, units: list[str], file: str) -> PilotSource:
    """Read a pilot, and return its model. The models of averages are much the faster, where they will do."""
    rows = read_pilot(phase, leaves, units, file)
    roles = _column_roles(phase, leaves, rows)
    is_crossed = len(units) == 2 and are_crossed(*rows.layout.units.values())
    averaged = rows
    if len(units) == 2 and not is_crossed:
        # Items that are nested in a run vary with it, so the run's mean is all that a mean's interval sees.
        by_run = RowLayout(rows.layout.condition, {units[0]: rows.layout.units[units[0]]})
        averaged = rows._replace(layout=by_run)
    if not _averages_will_do(leaves, averaged):
        return WholeUnitsPilot(rows, roles)
    return FittedPilot(averaged, roles) if is_crossed else ResampledPilot(averaged, roles)


def _averages_will_do(leaves: Leaves, rows: PilotRows) -> bool:
    """Return whether every estimate can be computed from these units' averages, stretched or refitted."""
    units = rows.layout.units
    sizes = np.bincount(joint_codes(rows.layout.condition, *units.values())) if units else np.ones(1)
    for leaf in leaves.values():
        statistic = statistic_of(leaf)
        if leaf.covariates or statistic.optional_columns() or statistic.category_columns():
            return False
        if len(units) == 2 and not statistic.allows_averaging:
            return False
        if leaf.cluster and leaf.cluster[0] not in units:
            return False
        if leaf.cluster and leaf.cluster[-1] not in units and not statistic.is_mean:
            return False
        if sizes.max() > 1 and reads_single_rows(leaf):
            return False
        if statistic.weighs_rows and sizes.max() > sizes.min():
            return False
    return True


def _column_roles(phase: Phase, leaves: Leaves, rows: PilotRows) -> ColumnRoles:
    ranges = column_ranges(phase, leaves)
    yes_no = []
    for column, bounds in ranges.items():
        values = rows.columns[column]
        if np.isin(values[~np.isnan(values)], bounds).all():
            yes_no.append(column)
    ranked = measured_columns(leaves, lambda statistic: statistic.depends_on_ties)
    for leaf in leaves.values():
        if leaf.test == "wilcoxon":
            ranked.append(leaf.columns[0])
    return ColumnRoles(ranges, yes_no, ranked)
