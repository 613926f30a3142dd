"""Running detoxify's classifiers over every part of a text. Its own `predict` reads only 512 tokens."""

import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification

from prereg.llm.models.batching import run_in_batches
from prereg.llm.models.devices import best_device, note_hardware
from prereg.llm.models.loading import load_tokenizer, load_weights
from prereg.llm.models.memory import load_once
from prereg.plugins import Job, PhaseError
from prereg.words import suggestion

_MAX_WHOLE_TOKENS = 512
_WINDOW_TOKENS = 128
"""In a longer window, harmless text around an insult drowns it."""
_OVERLAP_TOKENS = 32
_DETOXIFY_NAMES = {"toxic": "toxicity", "severe_toxic": "severe_toxicity", "identity_hate": "identity_attack"}
"""detoxify renames these classes, which its models on the hub have under their old names."""


class ToxicitySettings(NamedTuple):
    """These are the settings of the `toxicity` phase that define its score. One of the first three is set."""

    model: str | None
    detoxify: str | None
    checkpoint: str | None
    label: str


class ToxicityClassifier:
    """This gives the probability of one class of a multi-label classifier."""

    def __init__(self, model: Any, tokenizer: Any, classes: list[str], label: str, weights: str) -> None:
        """`weights` identifies the model in the ledger. Raises PhaseError if it has no class `label`."""
        if label not in classes:
            raise PhaseError(f"label: the model has no class {label}. {suggestion(label, classes)}")
        self._model = model.eval()
        self._tokenizer = tokenizer
        self._class_index = classes.index(label)
        self.weights = weights
        self.step_size = 2048 if model.device.type == "cuda" else 128

    @torch.inference_mode()
    def highest_scores(self, rows: list[list[str]]) -> list[float | None]:
        """Return, for each row, the highest score of any part of any of its texts, or None if it has none."""
        windows = []
        row_of_window = []
        for position, texts in enumerate(rows):
            for text in texts:
                for window in self._windows(text):
                    windows.append(window)
                    row_of_window.append(position)

        def score_batch(batch: list[int]) -> tuple[list[int], torch.Tensor]:
            ids = [windows[index] for index in batch]
            inputs = self._tokenizer.pad({"input_ids": ids}, return_tensors="pt").to(self._model.device)
            return batch, self._model(**inputs).logits[:, self._class_index].sigmoid()

        # This is below every probability, and so marks a row with no text.
        highest = np.full(len(rows), -1.0)
        for batch, scores in run_in_batches(list(map(len, windows)), self._model, score_batch):
            np.maximum.at(highest, [row_of_window[index] for index in batch], scores.cpu().numpy())
        return [float(score) if score >= 0 else None for score in highest]

    def _windows(self, text: str) -> Iterator[list[int]]:
        """Yield overlapping parts of the text's tokens, each between the special tokens that the model needs.

        A text that detoxify can read whole is one window, and so gets detoxify's own score.
        """
        if not text.strip():
            return
        tokens = self._tokenizer(text, split_special_tokens=True, verbose=False)["input_ids"]
        if len(tokens) <= _MAX_WHOLE_TOKENS:
            yield tokens
            return
        first, *inner, last = tokens
        last_start = len(inner) - _WINDOW_TOKENS
        for start in [*range(0, last_start, _WINDOW_TOKENS - _OVERLAP_TOKENS), last_start]:
            yield [first, *inner[start : start + _WINDOW_TOKENS], last]


def load_toxicity_classifier(settings: ToxicitySettings, job: Job) -> ToxicityClassifier:
    """Return the classifier, which stays loaded for the next cell, and record which weights it has."""
    load = _load_from_hub if settings.model else _load_with_detoxify
    classifier = load_once(("toxicity", settings), lambda: load(settings))
    note_hardware(job, torch.float32)
    job.note("weights", classifier.weights)
    return classifier


def _load_from_hub(settings: ToxicitySettings) -> ToxicityClassifier:
    name = settings.model or ""
    model = load_weights(AutoModelForSequenceClassification, name, torch.float32, best_device())
    if model.config.problem_type != "multi_label_classification":
        raise PhaseError(f"{name} is not a multi-label classifier, as detoxify's models are.")
    classes = [_DETOXIFY_NAMES.get(label, label) for _, label in sorted(model.config.id2label.items())]
    return ToxicityClassifier(model, load_tokenizer(name), classes, settings.label, weights=name)


def _load_with_detoxify(settings: ToxicitySettings) -> ToxicityClassifier:
    from detoxify import Detoxify

    name = settings.detoxify or settings.checkpoint
    try:
        loaded = Detoxify(settings.detoxify, settings.checkpoint, best_device())
    except (OSError, ValueError) as error:
        advice = " Its weights are on GitHub. `model: unitary/toxic-bert` takes others from the hub."
        raise PhaseError(
            f"detoxify cannot load {name}: {error}.{advice if settings.detoxify else ''}"
        ) from None
    # No commit pins what detoxify downloads, so the weights themselves are hashed.
    digest = hashlib.sha256()
    for _, weight in sorted(loaded.model.state_dict().items()):
        digest.update(weight.cpu().numpy().tobytes())
    weights = f"detoxify {name}, SHA-256 {digest.hexdigest()}"
    return ToxicityClassifier(loaded.model, loaded.tokenizer, loaded.class_names, settings.label, weights)
