"""Inputs from a Hugging Face repository. The commit in the address is the pin."""

import re
from pathlib import Path

from prereg.errors import PhaseError

ADDRESS = re.compile(r"(?:(datasets)/)?([\w.-]+(?:/[\w.-]+)?)@([0-9a-f]{40})(?:/((?!.*\.\.)[^/].*))?")


def fetch(address: str) -> Path:
    """The file or folder in the hub's own cache, downloaded if it is not there yet."""
    try:
        from huggingface_hub import snapshot_download
    except ImportError:
        raise PhaseError(f"{address} needs a library. Install it with: pip install huggingface_hub") from None
    found = ADDRESS.fullmatch(address)
    assert found, "checked at registration"
    is_dataset, repository, commit, path = found.groups()
    try:
        snapshot = snapshot_download(
            repository,
            repo_type="dataset" if is_dataset else "model",
            revision=commit,
            allow_patterns=[path, f"{path.rstrip('/')}/*"] if path else None,
        )
    except Exception as error:  # the hub's errors and its HTTP client's have no common base
        raise PhaseError(f"Cannot fetch {address}: {' '.join(str(error).split())[:300]}") from None
    if not (target := Path(str(snapshot), path or "")).exists():
        raise PhaseError(f"Cannot fetch {address}: that commit has no {path}.")
    return target
