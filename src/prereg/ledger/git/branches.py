"""The records on local branches that HEAD has not merged.

A branch that was made from a colleague's may be the only place that has a record, since no copy was kept.
Remote-tracking branches are left out: fetching a colleague's work is not looking at it.
"""

from collections.abc import Collection, Mapping

from prereg.ledger.git.blobs import is_blob, read_blobs
from prereg.ledger.git.repository import Repository
from prereg.ledger.git.versions import CommitWalk, read_versions


def unmerged_tips(repository: Repository) -> list[str]:
    """Return the last commit of each local branch that HEAD has not merged."""
    filters = ["--no-merged=HEAD"] if repository.resolve("HEAD") else []
    answer = repository.ask("for-each-ref", *filters, "--format=%(objectname)", "refs/heads/")
    return answer.decode().split()


def have_new_records(repository: Repository, earlier_tips: list[str]) -> bool:
    """Return whether a local branch has a commit to the ledger that neither HEAD nor these tips lead to."""
    excluded = "".join(f"^{tip}\n" for tip in ["HEAD", *earlier_tips])
    options = ("-1", "--full-history", "--ignore-missing", "--branches", "--stdin")
    return bool(repository.ask("rev-list", *options, "--", "ledger", stdin=excluded.encode()))


def unmerged_versions(
    repository: Repository, tips: list[str], on_disk: Mapping[str, bytes]
) -> dict[str, list[bytes]]:
    """Return what each record file has held in the commits from HEAD to these tips, if not as on disk."""
    if not tips:
        return {}
    differing = {}
    for path, blobs in CommitWalk(repository, *tips, "--not", "HEAD").blobs().items():
        differing[path] = [blob for blob in blobs if not is_blob(on_disk.get(path, b""), blob)]
    contents = {}
    for path, versions in read_versions(repository, differing).items():
        contents[path] = [version.content for version in versions if version.content]
    return contents


def contents_at(repository: Repository, tips: list[str], paths: Collection[str]) -> list[bytes]:
    """Return all that any of these commits has at any of these paths."""
    names = [f"{tip}:./{path}" for tip in tips for path in paths]
    return list(read_blobs(repository, names).values())
