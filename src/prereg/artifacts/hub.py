"""Inputs from a Hugging Face repository. An address names a commit, which pins what is fetched."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prereg.errors import PhaseError

ADDRESS = re.compile(r"(?:(datasets)/)?([\w.-]+(?:/[\w.-]+)?)@([0-9a-f]{40})(?:/((?!.*\.\.)[^/].*))?")
"""This matches `[datasets/]owner/name@commit[/path]`. The path may not lead out of the repository."""


def commit_of(repository: str, revision: str | None, kind: str) -> str:
    """Return the commit that a branch or tag is at now. Raises PhaseError if the hub cannot say."""
    with _hub_errors(f"look up {repository}", f" To register without the hub, write {repository}@COMMIT."):
        from huggingface_hub import repo_info

        return str(repo_info(repository, revision=revision, repo_type=kind, timeout=30).sha)


def fetch(address: str) -> Path:
    """Return a file or folder in the hub's own cache, downloading it if need be. Raises PhaseError."""
    match = ADDRESS.fullmatch(address)
    assert match, "checked at registration"
    is_dataset, repository, commit, path = match.groups()
    with _hub_errors(f"fetch {address}"):
        from huggingface_hub import snapshot_download

        snapshot = snapshot_download(
            repository,
            repo_type="dataset" if is_dataset else "model",
            revision=commit,
            allow_patterns=[path, f"{path.rstrip('/')}/*"] if path else None,
        )
    target = Path(str(snapshot), path or "")
    if not target.exists():
        raise PhaseError(f"Cannot fetch {address}: that commit has no {path}.")
    return target


@contextmanager
def _hub_errors(action: str, advice: str = "") -> Iterator[None]:
    """Turn any failure to ask the hub into a PhaseError that names the action."""
    try:
        yield
    except ImportError:
        raise PhaseError(
            f'Cannot {action} without huggingface_hub. Install it with: pip install "prereg-ledger[hub]"'
        ) from None
    except Exception as error:  # The hub's errors and its HTTP client's have no common base.
        cause = " ".join(str(error).split())[:300]
        raise PhaseError(f"Cannot {action}: {cause}{advice}") from None
