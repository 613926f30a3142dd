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

_SUFFIXES = (".npy", ".npz", ".safetensors", ".pt", ".pth", ".json")


def read_vectors(
    path: Path, description: str, names: Sequence[str], *, row: int | None, normalise: bool
) -> np.ndarray:
    """Return the named vectors of a file or folder, or its only one, as the rows of an array.

    If each is stored as a matrix, `row` says which of its rows it is. Raises PhaseError, which calls the
    path by its `description`, if they are unreadable or unusable.
    """
    try:
        arrays = _load_folder(path, names) if path.is_dir() else _load_arrays(path)
        vectors = torch.stack([_as_vector(array, row) for array in _select(arrays, names)]).detach()
    except Exception as error:  # Each of the formats' libraries has errors of its own.
        raise PhaseError(f"cannot read vectors from {description}: {error}.") from None
    if not vectors.isfinite().all() or not vectors.any(1).all():
        raise PhaseError(f"a vector in {description} is zero or not finite.")
    if normalise:
        vectors = vectors / vectors.norm(dim=1, keepdim=True)
    return vectors.numpy()


def _load_folder(folder: Path, names: Sequence[str]) -> dict[str, Any]:
    """Return each file's only array, by the file's name without its suffix. Unwanted files are not opened."""
    arrays: dict[str, Any] = {}
    for file in sorted(folder.iterdir()):
        if file.suffix.lower() not in _SUFFIXES:
            continue
        if names and file.stem not in names:
            arrays[file.stem] = None
            continue
        if file.stem in arrays:
            raise ValueError(f"it has more than one file called {file.stem}")
        content = list(_load_arrays(file).values())
        if len(content) != 1:
            raise ValueError(f"{file.name} holds {len(content)} arrays, and a folder's files hold one each")
        arrays[file.stem] = content[0]
    return arrays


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


def _as_vector(array: Any, row: int | None) -> torch.Tensor:
    values = torch.as_tensor(array, dtype=torch.float64)
    holding = f"it holds an array of shape {tuple(values.shape)}"
    values = values.squeeze()
    if row is None:
        if values.dim() != 1:
            raise ValueError(f"{holding}, not a vector. If that has a row for each layer, give `vector_row`")
        return values
    if values.dim() != 2 or row >= len(values):
        raise ValueError(f"{holding}, which has no vector in row {row}")
    return values[row]
