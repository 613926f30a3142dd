"""Choosing the model for a pilot, from the way that its units are laid out."""

from prereg.analyses.inference.design import are_crossed
from prereg.analyses.statistics import statistic_of
from prereg.power.assumptions import cannot_simulate
from prereg.power.sources.fitted import FittedPilot
from prereg.power.sources.layout import RowLayout
from prereg.power.sources.leaves import Leaves, measured_columns
from prereg.power.sources.pilot import PilotSource
from prereg.power.sources.pilot_file import PilotRows, read_pilot
from prereg.power.sources.resampled import ColumnRoles, ResampledPilot
from prereg.registry.format.phase import Phase


def pilot_source(phase: Phase, leaves: Leaves, units: list[str], file: str) -> PilotSource:
    """Read a pilot, and return its model. Raise UsageError if some estimate cannot be simulated from it."""
    rows = read_pilot(phase, leaves, units, file)
    if len(units) < 2:
        return ResampledPilot(rows, _column_roles(phase, leaves))
    if are_crossed(*rows.layout.units.values()):
        return _crossed_source(rows, leaves)
    return _nested_source(rows, phase, leaves, outer_unit=units[0])


def _crossed_source(rows: PilotRows, leaves: Leaves) -> FittedPilot:
    source = FittedPilot(rows)
    for name, leaf in leaves.items():
        if not statistic_of(leaf).allows_averaging:
            raise cannot_simulate(name, "categories over crossed units have no normal fit")
    return source


def _nested_source(rows: PilotRows, phase: Phase, leaves: Leaves, outer_unit: str) -> ResampledPilot:
    """Items that are nested in a run vary with it, so the run's mean is all that an interval sees."""
    by_outer_unit = RowLayout(rows.layout.condition, {outer_unit: rows.layout.units[outer_unit]})
    source = ResampledPilot(rows._replace(layout=by_outer_unit), _column_roles(phase, leaves))
    for name, leaf in leaves.items():
        is_by_outer_unit = not leaf.cluster or leaf.cluster[0] == outer_unit
        if not statistic_of(leaf).is_mean or not is_by_outer_unit:
            raise cannot_simulate(name, "of nested units, only means by the outer one can be")
    return source


def _column_roles(phase: Phase, leaves: Leaves) -> ColumnRoles:
    yes_no = [column for column in measured_columns(leaves) if phase.types()[column] == "boolean"]
    ranked = measured_columns(leaves, lambda statistic: statistic.depends_on_ties)
    for leaf in leaves.values():
        if leaf.test == "wilcoxon":
            ranked.append(leaf.columns[0])
    rates = measured_columns(leaves, lambda statistic: statistic.is_rate)
    return ColumnRoles(rates + yes_no, yes_no, ranked)
