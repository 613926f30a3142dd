"""The lineage in which a reproduction's attempts are kept, apart from the results."""

from collections.abc import Iterable, Mapping

from prereg.audit.lineage import Attempt, Lineage, Version
from prereg.ledger.record import Record
from prereg.registry.format.records import KeptAttempt, Reproduction


def reproduction_lineage(
    original: Lineage, version: Version, record: Record, body: Reproduction, attempts: Mapping[str, Attempt]
) -> Lineage:
    """Return the original as it now stands, less the cells that are to run again.

    Raises KeyError if the record names an attempt that is not among `attempts`.
    """
    for finished in body.again:
        if attempts[finished.attempt].status != "done":
            raise KeyError(finished.attempt)
    lineage = Lineage(version, original, f":{record.hash}")
    lineage.reproduces = record, body
    lineage.overrides = list(original.overrides)
    lineage.stops = list(original.stops)
    lineage.measured = dict(original.measured)  # The very same rows give the very same estimates.
    _let_stand(lineage, body.reused, attempts)
    return lineage


def _let_stand(lineage: Lineage, finished: Iterable[KeptAttempt], attempts: Mapping[str, Attempt]) -> None:
    for kept in finished:
        lineage.stand_in(attempts[kept.attempt], kept.job)
