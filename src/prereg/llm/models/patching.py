"""Loading a model with its patch, which is a few tokens' rows copied from another model or set to the mean.

A pretrained model has never seen its chat tokens, and a patch gives it the rows of its chat model.
"""

import hashlib
from typing import Any, NamedTuple

import torch

from prereg.llm.models.devices import CPU
from prereg.llm.models.loading import load_causal, tokenizer_of
from prereg.llm.settings.model import ModelSettings, Patch
from prereg.plugins import Job, PhaseError

_UNTRAINED_COSINE = 0.99
_ROWS_AT_ONCE = 4096


class PatchedModel(NamedTuple):
    """A loaded model, with the hash of the rows that were written into it, or None if it has no patch."""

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
    return PatchedModel(model, _apply_patch(settings.patch, settings.model or "", model, tokenizer))


def note_patch(job: Job, patch_hash: str | None) -> None:
    """Record the patch's hash among the job's facts, if the model has a patch."""
    if patch_hash:
        job.note("patch", patch_hash)


def _apply_patch(patch: Patch, model_name: str, model: Any, tokenizer: Any) -> str:
    """Write the rows into the model, and return a hash of their tokens and values."""
    ids = _token_ids(patch, tokenizer)
    # A mean too is taken of the weights as they are stored, so that no device or precision alters it.
    donor = load_causal(patch.source or model_name, "auto", CPU)
    matrices = [(model.get_output_embeddings().weight, donor.get_output_embeddings().weight)]
    if patch.rows == "both":
        matrices.append((model.get_input_embeddings().weight, donor.get_input_embeddings().weight))
    digest = hashlib.sha256(repr(ids).encode())
    for target, source in matrices:
        if target.shape[1] != source.shape[1] or ids[-1] >= len(source):
            owner = f"the token rows of {patch.source}"
            raise PhaseError(f"patch.from: {owner} have another shape than the model's.")
        rows = (
            _mean_trained_row(source, len(tokenizer), ids).repeat(len(ids), 1) if patch.mean else source[ids]
        )
        target[ids] = rows.to(target)
        digest.update(rows.float().numpy().tobytes())
    return digest.hexdigest()


def _mean_trained_row(matrix: torch.Tensor, vocabulary_size: int, patched_ids: list[int]) -> torch.Tensor:
    """Return the mean of the rows that pretraining has moved.

    That leaves out the padding past the vocabulary, rows of zero, the patched rows, and rows that point as
    the padding's mean does, since a token that never occurs is pushed the same way as padding.
    """
    padding = matrix[vocabulary_size:].double().sum(0)
    is_candidate = torch.ones(len(matrix), dtype=torch.bool)
    is_candidate[vocabulary_size:] = False
    is_candidate[patched_ids] = False
    total = torch.zeros_like(padding)
    count = 0
    for rows, is_wanted in zip(matrix.split(_ROWS_AT_ONCE), is_candidate.split(_ROWS_AT_ONCE), strict=True):
        rows = rows[is_wanted].double()
        is_trained = rows.any(1) & (torch.cosine_similarity(rows, padding[None]) < _UNTRAINED_COSINE)
        total += rows[is_trained].sum(0)
        count += int(is_trained.sum())
    if not count:
        raise PhaseError("patch.mean: the model has no trained rows to take the mean of.")
    return (total / count).to(matrix.dtype)


def _token_ids(patch: Patch, tokenizer: Any) -> list[int]:
    vocabulary = tokenizer.get_vocab()
    ids = set()
    for token in patch.tokens:
        if token not in vocabulary:
            raise PhaseError(f"patch.tokens: the tokenizer has no token {token!r}.")
        ids.add(vocabulary[token])
    return sorted(ids)
