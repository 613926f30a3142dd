"""Reading the vectors that a probe projects on. Nothing in their file is run as code."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from prereg.plugins import PhaseError
from prereg.words import listing, suggestion


def read_vectors(path: Path, description: str, names: Sequence[str], *, normalise: bool) -> torch.Tensor:
    """Return the named vectors, or the file's only one, as the rows of a float32 tensor.

    Raises PhaseError, which calls the file by its `description`, if they are unreadable or unusable.
    """
    try:
        arrays = _select(_load_arrays(path), names)
        vectors = torch.stack(_as_vectors(arrays))
    except Exception as error:  # Each of the formats' libraries has errors of its own.
        raise PhaseError(f"cannot read vectors from {description}: {error}.") from None
    if not vectors.isfinite().all() or not vectors.any(1).all():
        raise PhaseError(f"a vector in {description} is zero or not finite.")
    if normalise:
        vectors = vectors / vectors.norm(dim=1, keepdim=True)
    return vectors.float()


def _load_arrays(path: Path) -> dict[str, Any]:
    """Return the file's arrays by name. A file that is one array gives it the empty name."""
    content: Any
    match path.suffix.lower():
        case ".npy" | ".npz":
            content = np.load(path)
        case ".safetensors":
            content = load_file(path)
        case ".pt" | ".pth":
            content = torch.load(path, "cpu", weights_only=True)
        case ".json":
            content = json.loads(path.read_bytes())
        case _:
            raise ValueError("its name must end in .npy, .npz, .safetensors, .pt or .json")
    return dict(content) if hasattr(content, "keys") else {"": content}


def _select(arrays: dict[str, Any], names: Sequence[str]) -> list[Any]:
    if not names:
        if len(arrays) != 1:
            raise ValueError(f"it holds {listing(arrays) or 'nothing'}, so say which under `names`")
        return list(arrays.values())
    missing = set(names) - arrays.keys()
    if missing:
        name = min(missing)
        advice = suggestion(name, [known for known in arrays if known])
        raise ValueError(f"it has no vector {name}. {advice.rstrip('.')}")
    return [arrays[name] for name in names]


def _as_vectors(arrays: list[Any]) -> list[torch.Tensor]:
    vectors = []
    for array in arrays:
        vector = torch.as_tensor(array, dtype=torch.float64).squeeze()
        if vector.dim() != 1:
            raise ValueError(f"it holds an array of shape {tuple(vector.shape)}, not a vector")
        vectors.append(vector)
    return vectors
