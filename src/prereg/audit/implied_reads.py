"""Filling in what a file or variable was for the attempts that did not read it, so far as the records tell.

Otherwise whatever only the last arm reads could be changed freely once the other arms were known.
"""

from msgspec.structs import replace

from prereg.audit.lineage import Attempt
from prereg.registry.format.reads import UNSET, Reads

_MISSING = "missing"
_AS_IT_WAS = "as it was before its last change"


def implied_reads(attempts: list[Attempt]) -> list[Reads]:
    """Return the reads of each of these observed attempts, with its side of what only the others read."""
    all_reads = [attempt.reads or Reads() for attempt in attempts]
    asked: set[str] = set()
    found: set[str] = set()
    for reads in all_reads:
        asked.update(reads.variables)
        found.update(reads.other_files)
    compared = asked & _settings_among_variables(all_reads)
    late_files = _late_files(attempts)

    completed = []
    for attempt, reads in zip(attempts, all_reads, strict=True):
        named = reads.mentioned_variables | reads.variables
        variables = {name: digest for name, digest in named.items() if name in compared}
        files = dict.fromkeys(found.intersection(reads.missing), _MISSING)
        for path, (changed_at, digest) in late_files.items():
            if attempt.record.time < changed_at and path not in reads.files:
                names, colon, _ = digest.rpartition(":")  # Folders are compared only under the same names.
                files[path] = names + colon + _AS_IT_WAS
        completed.append(replace(reads, variables=variables, other_files=files | reads.other_files))
    return completed


def _settings_among_variables(all_reads: list[Reads]) -> set[str]:
    """Return the variables that were more than a place to write for at least one attempt."""
    names = set()
    for reads in all_reads:
        for name, digest in (reads.mentioned_variables | reads.variables).items():
            if digest != UNSET and name not in reads.places_to_write:
                names.add(name)
    return names


def _late_files(attempts: list[Attempt]) -> dict[str, tuple[str, str]]:
    """Return the time and digest of each file that a person changed before any attempt had read that content.

    The attempts are in the ledger's order. A file that was only copied anew has been read before.
    """
    known: set[tuple[str, str]] = set()
    late_files = {}
    for attempt in attempts:
        reads = attempt.reads or Reads()
        for path, changed_at in reads.changed_at.items():
            digest = reads.other_files.get(path, "")
            if (path, digest) not in known and attempts[0].record.time < changed_at:
                late_files[path] = changed_at, digest
        known.update(reads.other_files.items())
    return late_files
