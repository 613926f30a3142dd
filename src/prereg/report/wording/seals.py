"""Who signed a ledger and what witnessed it, in words."""

from collections.abc import Iterator

from prereg.report.wording import phrases
from prereg.verify.assurance import Assurance, Signer
from prereg.words import listing, plural


def seal_lines(found: Assurance) -> Iterator[tuple[str, str]]:
    """Each with a state, such as `passed`."""
    for signer in found.signed:
        yield "passed" if signer.name else "waiting", _signed(signer)
    unsigned = found.entries - len({entry for signer in found.signed for entry in signer.entries})
    parts = [f"{unsigned:,} of {plural(found.entries, 'entry', 'entries')}"] if unsigned else []
    parts += [f"{plural(found.unsigned_cells, 'cell')} in force"] if found.unsigned_cells else []
    if parts:
        yield "pending", f"Not signed: {listing(parts)}." if found.signed else "Not signed."
    for witness in found.witnessed:
        through = f"through entry {witness.entry}" if witness.entry else "in part"
        when = f" of {phrases.when(witness.time)}" if witness.time else ""
        counts = f"{witness.records:,} of {plural(witness.of, 'record')}"
        yield "passed", f"Witnessed {through} by {witness.by}{when}: {counts}."
    if not found.witnessed:
        yield "pending", "Not witnessed: only a checkpoint or timestamp shows that history was not rewritten."


def _signed(signer: Signer) -> str:
    parts = [phrases.entries(signer.entries)] if signer.entries else []
    parts += [
        f"{plural(count, 'cell')} of {phase} in entry {entry}"
        for entry, phases in signer.results.items()
        for phase, count in phases.items()
    ]
    parts += [f"{plural(signer.replaced, 'cell')} no longer in force"] if signer.replaced else []
    who = (
        f"{signer.name} ({signer.key})"
        if signer.name
        else f"{signer.key}, which no --signers file vouches for"
    )
    return f"Signed by {who}: {listing(parts) or 'a run'}."
