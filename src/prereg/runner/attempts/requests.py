"""What a worker is sent for one cell of a `uses` phase, and the check that its packages are installed."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from prereg.artifacts.tables.files.names import find_table
from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import UsageError
from prereg.registry.format.records import Result
from prereg.registry.phases.job import Input, Part, WorkRequest
from prereg.runner.attempts.choices import chosen_values
from prereg.runner.attempts.inputs import OutputFinder
from prereg.workspace.sharing import stays_local
from prereg.workspace.workspace import Workspace


def build_request(
    workspace: Workspace, folder_of: OutputFinder, lineage_audit: LineageAudit, name: str, label: str
) -> WorkRequest:
    """Return the request for a cell, with its inputs, but without the folders of its attempt."""
    from prereg.registry.phases.entry_points import address_of

    phase = lineage_audit.plan.phases[name]
    cell = lineage_audit.graph.cells(name)[label]
    sources = lineage_audit.latest.sources(name, label) or {}
    return WorkRequest(
        uses=phase.source,
        address=address_of(phase.source) if phase.python else "",
        options=settings_of(lineage_audit, name, label),
        cell=phase.labels(cell),
        seed=int(cell.get("seed", phase.seed or 0)),
        smoke=lineage_audit.lineage.is_smoke,
        inputs={other: _input_from(folder_of, lineage_audit, other, sources[other]) for other in sources},
        arms=_arm_columns(workspace, lineage_audit, name, sources),
        root=str(workspace.root),
        table=phase.table or "",
    )


def settings_of(lineage_audit: LineageAudit, name: str, label: str) -> dict[str, Any]:
    """Return one cell's settings, with the value of each choice that has been made."""
    options = lineage_audit.plan.phases[name].options_of(label)
    for key, text in chosen_values(lineage_audit.latest.sources(name, label) or {}).items():
        options = {setting: text if value == f"{{{key}}}" else value for setting, value in options.items()}
    return options


def awaits_a_choice(lineage_audit: LineageAudit, name: str, label: str) -> bool:
    """Return whether some of a cell's settings may not be known yet."""
    phases = lineage_audit.plan.phases
    reads_a_choice = any(phases[source].choice for source in phases[name].reads)
    return reads_a_choice and lineage_audit.latest.sources(name, label) is None


def _input_from(
    folder_of: OutputFinder, lineage_audit: LineageAudit, source: str, results: dict[str, Result]
) -> Input:
    """Describe the output of these cells of the phase `source`."""
    phase = lineage_audit.plan.phases[source]
    parts = []
    for label, result in results.items():
        cell = lineage_audit.graph.cells(source)[label]
        folder = folder_of(source, result.output)
        parts.append(Part(str(folder), find_table(folder, phase.table_of(cell)), phase.labels(cell)))
    return Input(phase.types(), parts)


def _arm_columns(
    workspace: Workspace, lineage_audit: LineageAudit, name: str, sources: Iterable[str]
) -> list[str]:
    """Return the columns by which a cell's facts may break down its counts.

    Facts go into git. So of a table that stays out of git, only columns whose labels the plan lists are used.
    """
    phases = lineage_audit.plan.phases
    keys = [] if stays_local(workspace, lineage_audit.graph, name) else ["arm"]
    for source in sources:
        keys += [*phases[source].matrix, *phases[source].expect.cells]
    phase = phases[name]
    return [key for key in dict.fromkeys(keys) if key in phase.columns and key not in phase.matrix]


def check_installed(root: Path, lineage_audit: LineageAudit, name: str, labels: Iterable[str]) -> None:
    """Raise UsageError, with the way to mend it, if these cells' environment is absent or lacks a package."""
    from prereg.registry.phases.entry_points import lacking_installs, restore_phase

    phase = lineage_audit.plan.phases[name]
    settings = []
    if phase.kind == "uses":
        known = [label for label in labels if not awaits_a_choice(lineage_audit, name, label)]
        every_options = [settings_of(lineage_audit, name, label) for label in known]
        distinct_options = {repr(options): options for options in every_options}
        settings = [restore_phase(phase.source, options) for options in distinct_options.values()]
    try:
        advice = lacking_installs(root, phase, settings)
    except UsageError as error:
        advice = [str(error)]
    if advice:
        raise UsageError("\n".join(f"{name}: {text}" for text in advice))
