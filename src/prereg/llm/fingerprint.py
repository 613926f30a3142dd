"""One hash of all that a trainer is given. Two trainers with the same fingerprint teach the same thing."""

import hashlib
import json
from collections.abc import Iterable, Sequence

import msgspec

IGNORED = -100
"""The label of a token that has no loss, as in transformers."""


def fingerprint(examples: Iterable[tuple[Sequence[int], Sequence[int]]], modules: Iterable[str]) -> str:
    """Return the SHA-256 hash of a training's tokens, of which of them have a loss, and of its layers.

    `examples` are each chat's `input_ids` and `labels`, in any order. Labels are -100 where there is no loss.
    `modules` are the layers that get LoRA, named as in the model without its adapter.
    """
    digests = []
    for ids, labels in examples:
        # Nothing predicts the first token, so its label plays no part.
        loss_mask = [0 if label == IGNORED else 1 for label in labels[1:]]
        if any(loss_mask):
            digests.append(_digest(msgspec.json.encode([list(map(int, ids)), loss_mask])))
    return _digest(json.dumps([sorted(digests), sorted(modules)], separators=(",", ":")).encode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
