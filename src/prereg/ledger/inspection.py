"""Reading a ledger from disk, and checking it against all that remembers it. Nothing here writes.

There are three checks, as "Verifying" in docs/explanation/ledger.md lists them: the files' own hashes
(`chain`), the versions that git has (`git.history`), and prereg's own copies (`git.known`).
"""

from collections.abc import Mapping
from pathlib import Path

from msgspec import field

from prereg.errors import IntegrityError
from prereg.ledger.chain import Chain, read_chain
from prereg.ledger.damage import Damage, merge_damage
from prereg.ledger.disk import paths_under, read_plain
from prereg.ledger.git.branches import unmerged_tips, unmerged_versions
from prereg.ledger.git.copies import compare_with_copy
from prereg.ledger.git.history import History
from prereg.ledger.git.known import KnownFiles
from prereg.ledger.git.lacking import Lacking, find_lacking, sound_part
from prereg.ledger.git.outbox import Outbox
from prereg.ledger.git.repository import Repository
from prereg.ledger.manifest import check_manifest
from prereg.ledger.record import is_record_file, whole_lines


class Inspection(Chain):
    """A ledger's records and damage, with what else git had to say of its files."""

    uncommitted: list[str] = field(default_factory=list)
    """The files with records that are accounted for, but not in HEAD's history."""
    filtered: list[str] = field(default_factory=list)
    """The files that first went into git in a form that cannot be read, as through a filter."""
    lacking: Lacking = field(default_factory=Lacking)
    unkept: dict[str, bytes] = field(default_factory=dict)
    """The files on disk with records of which prereg has no copy yet, as after a clone or a pull."""
    branches: list[str] = field(default_factory=list)
    """The last commits of the unmerged branches that were searched."""


def inspect_files(root: Path) -> Inspection:
    """Check the ledger of the study at `root` by its own hashes alone."""
    chain = read_chain(_read_files(root))
    damage = chain.damage or check_manifest(root, chain.records)
    return Inspection(records=chain.records, damage=damage, torn=chain.torn)


def inspect_with_history(
    repository: Repository, known: KnownFiles, outbox: Outbox, *, on_disk_only: bool
) -> Inspection:
    """Make all three checks.

    The records include those that the working tree lacks, unless they are to be `on_disk_only`.
    """
    history = History(repository)  # made first, so that git works while the files are read
    on_disk = _read_files(repository.root)
    copies = known.record_files(on_disk)
    branches = unmerged_tips(repository)
    elsewhere = unmerged_versions(repository, branches, on_disk)
    for path, copy in copies.items():
        elsewhere.setdefault(path, []).insert(0, copy)
    lacking = find_lacking(on_disk, elsewhere)

    files = on_disk if on_disk_only else {**on_disk, **lacking.files}
    chain = read_chain(files)
    unkept = {}
    for path, content in on_disk.items():
        if not copies.get(path, b"").startswith(content):
            unkept[path] = whole_lines(content)
    announced = outbox.announced()
    findings = history.compare(on_disk, announced, copied=on_disk.keys() - unkept.keys())

    # Whatever differs from its copy is held against it. So is an uncommitted file that was cut or removed.
    doubtful = set(unkept).intersection(copies)
    doubtful |= set(findings.uncommitted).difference(outbox.paths())
    for path in announced:
        # The user may have committed it by hand and then switched to another branch.
        if path in files or not repository.is_on_a_branch(path):
            doubtful.add(path)
    from_copies = findings.damage + _compare_with_copies(sorted(doubtful), files, known)
    return Inspection(
        records=chain.records,
        damage=merge_damage(chain.damage, from_copies) or check_manifest(repository.root, chain.records),
        torn=chain.torn,
        uncommitted=findings.uncommitted,
        filtered=findings.filtered,
        lacking=lacking,
        unkept=unkept,
        branches=branches,
    )


def _compare_with_copies(paths: list[str], files: Mapping[str, bytes], known: KnownFiles) -> list[Damage]:
    """Return how these files fail to begin with their copies. A copy that is not sound shows nothing."""
    all_damage = []
    for path in paths:
        copy = known.copy_of(path)
        damage = compare_with_copy(path, files.get(path), copy)
        if damage and sound_part(path, copy.content):
            all_damage.append(damage)
    return all_damage


def _read_files(root: Path) -> dict[str, bytes]:
    """Return the bytes of each record file. A link or a pipe reads as empty, and so shows as damage."""
    if (root / "ledger").is_symlink():
        raise IntegrityError("ledger is a symbolic link. The records must be in the study itself.")
    paths = filter(is_record_file, paths_under(root, "ledger"))
    return {path: read_plain(f"{root}/{path}") for path in paths}
