"""What cells read, what differed between them, and where that could not be seen, in words."""

from prereg.audit.wording import describe_revision
from prereg.registry.format.reads import Reads
from prereg.report.summary.structs import AuditSummary, PhaseSummary
from prereg.words import listing, plural

_MOST_NAMES = 12
_MOST_REVISIONS = 12
_MOST_CELLS = 6


def revision_lines(audit: AuditSummary) -> list[str]:
    """Return a line for each difference between the attempts behind a verdict."""
    verdicts_by_text: dict[str, list[str]] = {}
    for name, revisions in audit.revisions.items():
        for revision in revisions:
            verdicts_by_text.setdefault(describe_revision(revision), []).append(name)
    lines = [f"Revised, behind {listing(names)}: {text}" for text, names in verdicts_by_text.items()]
    if len(lines) <= _MOST_REVISIONS:
        return lines
    rest = plural(len(lines) - _MOST_REVISIONS, "more difference")
    return [*lines[:_MOST_REVISIONS], f"Revised: {rest}, which `prereg audit --json` lists"]


def blind_spot_lines(audit: AuditSummary) -> list[str]:
    """Return a line for each way in which a difference could have gone unseen."""
    lines = []
    for name, phase in audit.phases.items():
        programs: set[str] = set()
        for reads in phase.reads.values():
            programs.update(reads.unobserved)
        if programs:
            lines.append(
                f"Not observed in {name}: what {listing(sorted(programs))} read. "
                "The registered code and settings were assumed to be read"
            )
        if any(reads.pins_only for reads in phase.reads.values()):
            lines.append(f"Held only to its pins, for want of a snapshot of the repository: {name}")
    if audit.uncompared_variables:
        names = listing(audit.uncompared_variables)
        lines.append(f"Set in different clones, so their values could not be compared: {names}")
    return lines


def _read_lines(phase: PhaseSummary) -> list[str]:
    """Return a line for what all a phase's cells read, and lines for what only some did."""
    names_by_cell = {label: _names(reads) for label, reads in phase.reads.items()}
    lines = []
    if names_by_cell:
        common = set.intersection(*names_by_cell.values())
        if common:
            lines.append(_describe_names(common))
        own = {label: names - common for label, names in names_by_cell.items() if names != common}
        for label in list(own)[:_MOST_CELLS]:
            lines.append(f"{label} also: {_describe_names(own[label])}")
        if len(own) > _MOST_CELLS:
            lines.append(f"and {plural(len(own) - _MOST_CELLS, 'more cell')}, which `prereg show` lists")
    if any(reads.native_code for reads in phase.reads.values()):
        lines.append("compiled code ran, and what it read outside the repository was not observed")
    if phase.unobserved_cells:
        lines.append(f"{plural(phase.unobserved_cells, 'cell')} not observed: the pins count as read")
    return lines


def read_rows(audit: AuditSummary) -> list[tuple[str, str]]:
    """Return what was read, as pairs of a phase's name and one line."""
    rows = []
    for name, phase in audit.phases.items():
        rows += [(name, line) for line in _read_lines(phase)]
    return rows


def phase_read_sentences(audit: AuditSummary) -> list[str]:
    """Return what was read, as lines that name their phase."""
    return [f"Read by {name}: {line}" for name, line in read_rows(audit)]


def describe_reads(reads: Reads) -> str:
    """Return all that one attempt read."""
    text = _describe_names(_names(reads))
    return f"{text}; not observed: {listing(reads.unobserved)}" if reads.unobserved else text


_Name = tuple[str, str]
"""The heading that something is listed under, and its name."""
_HEADINGS = ("files", "assumed", "unregistered files", "variables", "packages")


def _names(reads: Reads) -> set[_Name]:
    assumed = set(reads.assumed)
    names = {("assumed" if path in assumed else "files", path) for path in reads.files}
    names.update(("unregistered files", path) for path in reads.other_files)
    names.update(("variables", name) for name in reads.variables)
    names.update(("packages", f"{name} {version}") for name, version in reads.packages.items())
    return names


def _describe_names(names: set[_Name]) -> str:
    parts = []
    for heading in _HEADINGS:
        listed = sorted(name for kind, name in names if kind == heading)
        if listed:
            parts.append(f"{heading}: {listing(listed, _MOST_NAMES)}")
    return "; ".join(parts)
