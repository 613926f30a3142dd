"""A second ledger, made of a study's records with their identities masked.

A record's hash covers its author, so the copy's hashes are its own, and no signature, timestamp or checkpoint
of the study holds for it. Its seals are left out. So is each stored file that names an author, because a file
is named for its bytes and cannot be changed.

The keys of jobs and estimates are hashes too, of commands, settings and labels. They are not worked out
again, so masking one of those would cut a plan off from its results. `require_same_findings` refuses that.
"""

from collections.abc import Collection, Mapping

import msgspec
from msgspec import Raw
from msgspec.structs import asdict, replace

from prereg.artifacts.engine import parquet
from prereg.audit.lineage import adopted_job
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.replay import Replay
from prereg.errors import IntegrityError, UsageError
from prereg.ledger.chain import read_chain
from prereg.ledger.record import Record, decode_record, encode_record, file_path
from prereg.registry.format.graph import ESTIMATES, PHASES
from prereg.registry.format.records import Seal, body_of
from prereg.submission.mask import Mask
from prereg.submission.texts import with_texts
from prereg.words import listing
from prereg.workspace.file_secrets import texts_of_table
from prereg.workspace.workspace import Workspace

_MARKS_OF_EMBEDDED_DATA = ("\0", "base64,", '"image/')


def files_to_leave_out(workspace: Workspace, mask: Mask) -> dict[str, str]:
    """Return the shared artifacts that could identify the authors, each with the reason."""
    reasons = {}
    for name in sorted(workspace.replay().shared):
        path = workspace.store.find(name)
        assert path, "the study has been verified"
        if name.endswith(".parquet"):
            # A data set's texts are full of other people's links and addresses.
            texts = texts_of_table(workspace.engine, parquet([path]))
            found = mask.found_in("\n".join(f"{column}\n{text}" for column, text in texts), links=False)
        else:
            with open(path, "rb") as file:
                content = file.read()
            if not _is_text(content):
                reasons[name] = "it is not plain text, so it cannot be searched"
                continue
            found = mask.found_in(content.decode())
        if found:
            reasons[name] = f"it has {listing(found, 3)}"
    return reasons


def _is_text(content: bytes) -> bool:
    """Return whether all that a file says can be read in it. A PDF, an SVG or a notebook can embed more."""
    try:
        text = content.decode()
    except UnicodeDecodeError:
        return False
    return not text.startswith("%PDF") and not any(mark in text for mark in _MARKS_OF_EMBEDDED_DATA)


def copy_records(records: list[Record], mask: Mask, left_out: Collection[str]) -> dict[str, bytes]:
    """Return the bytes of each file of the copy, by its path. `records` has parents before their children."""
    new_names: dict[str, str] = {}
    """What the copy has in place of each text by which one record refers to another."""
    stand_for: dict[str, list[str]] = {}
    """The copy's records that take each record's place as a parent. A seal's are its own parents."""
    new_paths: dict[str, str] = {}
    lines: dict[str, list[bytes]] = {}
    for record in records:
        parents = sorted({new for old in record.parents for new in stand_for[old]})
        body = body_of(record)
        if isinstance(body, Seal):
            stand_for[record.hash] = parents
            continue
        body = replace(body, shared=[name for name in body.shared if name not in left_out])
        body = with_texts(body, lambda text: new_names.get(text) or mask.text(text))
        author = mask.text(record.author)
        stored = encode_record(
            replace(
                record, author=author, parents=parents, body=Raw(msgspec.json.encode(body)), hash="", path=""
            )
        )
        copy = decode_record(stored)
        stand_for[record.hash] = [copy.hash]
        new_names[record.hash] = copy.hash
        new_names[adopted_job(record.hash)] = adopted_job(copy.hash)
        if record.entry:  # After a merge, two entries of one number are told apart by their hashes.
            new_names[f"{record.entry}@{record.hash[:8]}"] = f"{record.entry}@{copy.hash[:8]}"
        lines.setdefault(new_paths.setdefault(record.path, file_path(copy)), []).append(stored)
    return {path: b"".join(content) for path, content in lines.items()}


def require_same_findings(original: Replay, files: Mapping[str, bytes], mask: Mask) -> None:
    """Raise UsageError unless the copy has the original's verdicts, standings, deviations and numbers."""
    try:
        if _findings(Replay(read_chain(files).records)) == _findings(original):
            return
    except IntegrityError:
        pass  # A mask has made a plan malformed, which has the same remedy.
    words = listing(_in_the_work(original, mask))
    raise UsageError(
        "No anonymous archive was written, because it would not give the study's verdicts. Results are tied "
        f"to the exact text of their phases and estimates, and that holds {words}. "
        "If such a word points to none of you, as another lab's hub account does not, pass it to --keep. "
        "Otherwise send `prereg report --anonymous`, and the plain archive after the review."
    )


def _findings(replay: Replay) -> list[object]:
    """Return all that the audits of a ledger conclude, without any of their texts."""
    findings: list[object] = []
    for lineage in replay.lineages.values():
        audit = LineageAudit(replay, lineage)
        findings.append(audit.entry_standing)
        findings.append([(item.kind, item.flagged) for item in audit.amendments_and_deviations])
        findings.append([len(audit.latest.finished(phase)) for phase in audit.plan.phases])
        for decision in audit.decisions():
            findings.append((audit.standing(decision), [item.verdict for item in audit.verdicts(decision)]))
        for evaluator in (*audit.registered_evaluators.values(), audit.current):
            for name in evaluator.plan.estimates:
                findings.append(
                    [(item.value, item.low, item.high) for item in evaluator.reported_values(name)]
                )
    return findings


def _in_the_work(replay: Replay, mask: Mask) -> list[str]:
    """Return each identity in a phase or an estimate, with the first place where it stands."""
    places: dict[str, str] = {}
    for lineage in replay.lineages.values():
        for version in lineage.versions:
            for section in (PHASES, ESTIMATES):
                for name, part in getattr(version.plan, section).items():
                    fields = {
                        key: item for key, item in asdict(part).items() if key not in ("adopted", "resources")
                    }
                    for word in mask.found_in(f"{name} {msgspec.json.encode(fields).decode()}"):
                        places.setdefault(word, f"{section}.{name} of entry {replay.name(version.record)}")
    return [f"{word} (in {place})" for word, place in places.items()] or ["a word that would be hidden"]
