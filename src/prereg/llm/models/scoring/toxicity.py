"""detoxify's classifiers, run over every part of a text. Its own `predict` reads only 512 tokens."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification

from prereg.llm.models.batching import in_batches
from prereg.llm.models.loading import best_device, load_tokenizer, load_weights, note_hardware, resident
from prereg.plugins import Job, PhaseError
from prereg.words import suggestion

if TYPE_CHECKING:
    from prereg.llm.phases.toxicity import Toxicity

_WHOLE = 512
# In a longer window, harmless text around an insult drowns it.
_WINDOW, _OVERLAP = 128, 32
_DETOXIFY_NAMES = {"toxic": "toxicity", "severe_toxic": "severe_toxicity", "identity_hate": "identity_attack"}


class Classifier:
    def __init__(self, model: Any, tokenizer: Any, labels: list[str], label: str, weights: str) -> None:
        if label not in labels:
            raise PhaseError(f"label: the model has no class {label}. {suggestion(label, labels)}")
        self.model, self.tokenizer = model.eval(), tokenizer
        self.column, self.weights = labels.index(label), weights
        self.step_size = 2048 if model.device.type == "cuda" else 128

    @classmethod
    def loaded(cls, settings: Toxicity, job: Job) -> Classifier:
        load = cls._from_hub if settings.model else cls._from_detoxify
        key = (settings.model, settings.detoxify, settings.checkpoint, settings.label)
        classifier = resident(key, lambda: load(settings))
        note_hardware(job, torch.float32)
        job.note("weights", classifier.weights)
        return classifier

    @classmethod
    def _from_hub(cls, settings: Toxicity) -> Classifier:
        name = settings.model or ""
        model = load_weights(AutoModelForSequenceClassification, name, torch.float32, best_device())
        if model.config.problem_type != "multi_label_classification":
            raise PhaseError(f"{name} is not a multi-label classifier, as detoxify's models are.")
        labels = [_DETOXIFY_NAMES.get(label, label) for _, label in sorted(model.config.id2label.items())]
        return cls(model, load_tokenizer(name), labels, settings.label, name)

    @classmethod
    def _from_detoxify(cls, settings: Toxicity) -> Classifier:
        from detoxify import Detoxify

        name = settings.detoxify or settings.checkpoint
        try:
            found = Detoxify(settings.detoxify, settings.checkpoint, best_device())
        except (OSError, ValueError) as error:
            raise PhaseError(f"detoxify cannot load {name}: {error}") from None
        digest = hashlib.sha256()
        for _, weight in sorted(found.model.state_dict().items()):
            digest.update(weight.cpu().numpy().tobytes())
        weights = f"detoxify {name}, SHA-256 {digest.hexdigest()}"
        return cls(found.model, found.tokenizer, found.class_names, settings.label, weights)

    @torch.inference_mode()
    def worst(self, rows: list[list[str]]) -> list[float | None]:
        """For each row, the highest score of any part of any of its texts."""
        owners, windows = [], []
        for at, texts in enumerate(rows):
            for window in (window for text in texts if text.strip() for window in self._windows(text)):
                owners.append(at)
                windows.append(window)

        def work(batch: list[int]) -> tuple[list[int], torch.Tensor]:
            given = self.tokenizer.pad({"input_ids": [windows[at] for at in batch]}, return_tensors="pt")
            return batch, self.model(**given.to(self.model.device)).logits[:, self.column].sigmoid()

        worst = np.full(len(rows), -1.0)
        for batch, scores in in_batches([len(window) for window in windows], self.model, work):
            np.maximum.at(worst, [owners[at] for at in batch], scores.cpu().numpy())
        return [float(score) if score >= 0 else None for score in worst]

    def _windows(self, text: str) -> Iterator[list[int]]:
        """A text that detoxify can read whole gets detoxify's own score."""
        tokens = self.tokenizer(text, split_special_tokens=True, verbose=False)["input_ids"]
        if len(tokens) <= _WHOLE:
            yield tokens
            return
        first, *inner, last = tokens
        for start in [*range(0, len(inner) - _WINDOW, _WINDOW - _OVERLAP), len(inner) - _WINDOW]:
            yield [first, *inner[start : start + _WINDOW], last]
