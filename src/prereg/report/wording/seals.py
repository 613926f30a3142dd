"""Who signed a ledger and what witnessed it, in words."""

from typing import NamedTuple

from prereg.report.wording.entries import describe_time, name_entries
from prereg.verify.assurance import Assurance, Signer, Witness
from prereg.words import listing, plural

_NOT_WITNESSED = "Not witnessed: only a checkpoint or timestamp shows that history was not rewritten."


class SealLine(NamedTuple):
    """A sentence about a ledger's seals, and the state that marks it, such as `passed`."""

    state: str
    text: str


def seal_lines(assurance: Assurance) -> list[SealLine]:
    """Return a line for each signer and each witness, and one for what has neither."""
    lines = []
    for signer in assurance.signed:
        lines.append(SealLine("passed" if signer.name else "waiting", _describe_signer(signer)))
    unsigned = _unsigned_parts(assurance)
    if unsigned:
        text = f"Not signed: {listing(unsigned)}." if assurance.signed else "Not signed."
        lines.append(SealLine("pending", text))
    for witness in assurance.witnessed:
        lines.append(SealLine("passed", _describe_witness(witness)))
    if not assurance.witnessed:
        lines.append(SealLine("pending", _NOT_WITNESSED))
    return lines


def _unsigned_parts(assurance: Assurance) -> list[str]:
    signed_entries: set[str] = set()
    for signer in assurance.signed:
        signed_entries.update(signer.entries)
    unsigned_entries = assurance.entries - len(signed_entries)
    parts = []
    if unsigned_entries:
        parts.append(f"{unsigned_entries:,} of {plural(assurance.entries, 'entry', 'entries')}")
    if assurance.unsigned_cells:
        parts.append(f"{plural(assurance.unsigned_cells, 'cell')} in force")
    return parts


def _describe_signer(signer: Signer) -> str:
    parts = []
    if signer.entries:
        parts.append(name_entries(signer.entries))
    for entry, phases in signer.results.items():
        for phase, count in phases.items():
            parts.append(f"{plural(count, 'cell')} of {phase} in entry {entry}")
    if signer.replaced:
        parts.append(f"{plural(signer.replaced, 'cell')} no longer in force")
    signed = listing(parts) or "a run"
    if signer.name:
        return f"Signed by {signer.name} ({signer.key}): {signed}."
    return f"Signed by {signer.key}, which no --signers file vouches for: {signed}."


def _describe_witness(witness: Witness) -> str:
    extent = f"through entry {witness.entry}" if witness.entry else "in part"
    when = f" of {describe_time(witness.time)}" if witness.time else ""
    counts = f"{witness.records:,} of {plural(witness.of, 'record')}"
    return f"Witnessed {extent} by {witness.by}{when}: {counts}."
