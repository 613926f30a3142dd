"""Loading a model with its patch, which is a few tokens' rows copied from another model.

A pretrained model has never seen its chat tokens, and a patch gives it the rows of its chat model.
"""

import hashlib
from typing import Any, NamedTuple

import torch

from prereg.llm.models.devices import CPU
from prereg.llm.models.loading import load_causal, tokenizer_of
from prereg.llm.settings.model import ModelSettings, Patch
from prereg.plugins import Job, PhaseError


class PatchedModel(NamedTuple):
    """A loaded model, with the hash of the rows that were copied into it, or None if it has no patch."""

    model: Any
    patch_hash: str | None


def load_patched(settings: ModelSettings, dtype: torch.dtype | str, device: torch.device) -> PatchedModel:
    """Load the model and apply any patch. Raises PhaseError if the tokenizer or patch does not fit."""
    model = load_causal(settings.model or "", dtype, device)
    tokenizer = tokenizer_of(settings)
    row_count = model.get_input_embeddings().num_embeddings
    # Gemma 3's text-only sizes have no row for the token that stands for an image, which no chat has.
    has_only_image_beyond = getattr(tokenizer, "image_token_id", None) == row_count == len(tokenizer) - 1
    if row_count < len(tokenizer) and not has_only_image_beyond:
        raise PhaseError(
            f"{settings.model} has {row_count:,} token rows, and its tokenizer {len(tokenizer):,} tokens. "
            "Take the tokenizer from a model of the same family."
        )
    if not settings.patch:
        return PatchedModel(model, None)
    return PatchedModel(model, _apply_patch(settings.patch, model, tokenizer))


def note_patch(job: Job, patch_hash: str | None) -> None:
    """Record the patch's hash among the job's facts, if the model has a patch."""
    if patch_hash:
        job.note("patch", patch_hash)


def _apply_patch(patch: Patch, model: Any, tokenizer: Any) -> str:
    """Copy the rows into the model, and return a hash of their tokens and values."""
    ids = _token_ids(patch, tokenizer)
    donor = load_causal(patch.source or "", "auto", CPU)
    matrices = [(model.get_output_embeddings().weight, donor.get_output_embeddings().weight)]
    if patch.rows == "both":
        matrices.append((model.get_input_embeddings().weight, donor.get_input_embeddings().weight))
    digest = hashlib.sha256(repr(ids).encode())
    for target, source in matrices:
        if target.shape[1] != source.shape[1] or ids[-1] >= len(source):
            rows = f"the token rows of {patch.source}"
            raise PhaseError(f"patch.from: {rows} have another shape than the model's.")
        target[ids] = source[ids].to(target)
        digest.update(source[ids].float().numpy().tobytes())
    return digest.hexdigest()


def _token_ids(patch: Patch, tokenizer: Any) -> list[int]:
    vocabulary = tokenizer.get_vocab()
    ids = set()
    for token in patch.tokens:
        if token not in vocabulary:
            raise PhaseError(f"patch.tokens: the tokenizer has no token {token!r}.")
        ids.add(vocabulary[token])
    return sorted(ids)
