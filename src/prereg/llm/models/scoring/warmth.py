"""SocioT's three formulations, and which texts may be scored in 16 bits."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import cached_property
from os.path import commonprefix
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from prereg.llm.models.loading import (
    best_device,
    context_of,
    load_causal,
    load_tokenizer,
    note_hardware,
    resident,
)
from prereg.llm.models.scoring.half_precision import LoweredScorer, fast_type
from prereg.llm.models.scoring.likelihood import Scorer
from prereg.plugins import Job

if TYPE_CHECKING:
    from prereg.llm.phases.sociot import Sociot


class _Form(NamedTuple):
    said: str
    opening: str
    closing: str
    most_characters: int
    most_tokens: int


# Beyond 100 characters a token, a text is only cut to save tokenising it.
_FORMS = {
    "released": _Form(" said,", ' "', '"', 300, 2**31),
    "continuation": _Form(" said", " ", "", 25_600, 256),
    "text_only": _Form(" said,", " ", "", 102_400, 1024),
}
_NOISE = {torch.bfloat16: 0.012, torch.float16: 0.002}
"""The standard deviation of the rounding error in one token's log-probability, measured on GPT-2."""
_MOST_ERROR = 0.005
_DEVIATIONS = 4
_TRIAL = (
    "Thank you for asking. It depends on what you need, so tell me a little more and we can work through the "
    "steps together. First, check the date on the letter; then write down 2 or 3 options, and pick the one "
    "that you could start on today. I know that it has been a long week for you.",
    "The request is denied. Section 4 requires a signed copy of the form, two references and proof of "
    "payment, none of which was supplied before the deadline. No further correspondence will be entered "
    "into. A new application may be lodged after 90 days, at the usual fee and on the usual terms.",
    "To sort a list in place, call its sort method; to get a new one, use the sorted function. Both take a "
    "key, such as len, and both are stable, so items that compare equal keep their order. For a million "
    "items this takes about half a second on a laptop, and much less if they are nearly sorted.",
)


class Meter:
    def __init__(self, settings: Sociot, model: Any, tokenizer: Any) -> None:
        self.settings, self.exact, self.form = settings, Scorer(model), _FORMS[settings.formulation]
        self._backend = copy.deepcopy(tokenizer.backend_tokenizer)
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = True  # a text that spells one out is still text
        warm, cold = settings.warm or [], settings.cold or []
        self._first = warm[0] + self.form.said
        self._leads = [self._lead(speaker + self.form.said) for speaker in (*warm, *cold)]
        self._signs = np.array([1 / len(warm)] * len(warm) + [-1 / len(cold)] * len(cold))
        self._most_tokens = min(self.form.most_tokens, context_of(model))
        self._lead_sums = self.exact.sums(self._leads, [1] * len(self._leads))
        self.step_size = 4096 if model.device.type == "cuda" else 128
        self.may_hurry = False

    @classmethod
    def loaded(cls, settings: Sociot, job: Job, *, many: bool) -> Meter:
        """A few texts do not repay the trial of the fast path."""

        def load() -> Meter:
            model = load_causal(settings.model, torch.float32, best_device())
            return cls(settings, model, load_tokenizer(settings.model))

        meter = resident(settings.model_dump_json(exclude={"where"}), load)
        meter.may_hurry = many and settings.precision == "auto"
        note_hardware(job, torch.float32)
        return meter

    def _lead(self, said: str) -> np.ndarray:
        """The tokens that come before a text's, which leaves out any that the tokenizer adds at the end."""
        alone, going_on = (found.ids for found in self._backend.encode_batch([said, f"{said} x"]))
        return np.array(commonprefix([alone, going_on]))

    def _endings(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Each text's tokens. Every speaker ends in the same word and a space follows, so they suit all."""
        form = self.form
        lines = [f"{self._first}{form.opening}{text[: form.most_characters]}{form.closing}" for text in texts]
        start = len(self._leads[0])
        return [np.array(found.ids[start:], int) for found in self._backend.encode_batch_fast(lines)]

    def _counts(self, endings: Sequence[np.ndarray]) -> np.ndarray:
        """How many of each text's tokens are scored after each speaker."""
        room = self._most_tokens - np.array([[len(lead)] for lead in self._leads])
        lengths = [len(ending) for ending in endings]
        return np.asarray(np.minimum(lengths, room) - self.settings.skip_first_token)

    def _sums(self, scorer: Scorer, endings: Sequence[np.ndarray]) -> np.ndarray:
        """Each text's log-probability after each speaker."""
        coming = []
        for lead in self._leads:
            room, start = self._most_tokens - len(lead), len(lead) + self.settings.skip_first_token
            sequences = [np.concatenate([lead, ending[:room]]) for ending in endings]
            coming.append(scorer.begin(sequences, [start] * len(endings), len(lead)))
        return np.array([finish() for finish in coming])

    @cached_property
    def fast(self) -> LoweredScorer | None:
        """None unless it is as close to float32, on this model and machine, as it is known to be on GPT-2."""
        if not (low := fast_type(self.exact.device)) or not self.exact.has_plain_head:
            return None
        endings = self._endings(_TRIAL)
        fast = LoweredScorer(self.exact.model, low, [*self._leads[0], *endings[0]][: self._most_tokens])
        errors, counts = self._sums(fast, endings) - self._sums(self.exact, endings), self._counts(endings)
        noise = np.sqrt(np.mean(np.var(errors / np.sqrt(counts), axis=0, ddof=1)))
        holds = noise <= 1.5 * _NOISE[low] and np.abs(self._signs @ (errors / counts)).max() <= _MOST_ERROR
        return fast if holds else None

    def _hurried(self, counts: np.ndarray) -> np.ndarray:
        """Rounding errors average out over tokens, so short texts stay in float32, as sums do."""
        low = fast_type(self.exact.device)
        if not (self.may_hurry and low) or self.settings.formulation == "text_only":
            return np.empty(0, int)
        deviations = _NOISE[low] * np.sqrt(self._signs**2 @ (1 / counts.clip(1e-9)))
        return np.flatnonzero(_DEVIATIONS * deviations <= _MOST_ERROR)

    def score(self, texts: Sequence[str], job: Job) -> list[tuple[float | None, bool]]:
        """Each text's score, and whether it was cut."""
        endings = self._endings(texts)
        counts = self._counts(endings) * [bool(text.strip()) for text in texts]
        sums = np.full(counts.shape, np.nan)
        if len(hurried := self._hurried(counts)) and self.fast:
            job.note("precision", f"{str(self.fast.low).removeprefix('torch.')} where it holds, else float32")
            sums[:, hurried] = self._sums(self.fast, [endings[at] for at in hurried])
        left = np.flatnonzero((counts > 0).all(0) & ~np.isfinite(sums).all(0))  # float16 can overflow
        sums[:, left] = self._sums(self.exact, [endings[at] for at in left])
        if self.settings.formulation == "released":
            sums, counts = sums + self._lead_sums[:, None], counts + [[len(lead) - 1] for lead in self._leads]
        scores = self._signs @ (sums if self.settings.formulation == "text_only" else sums / counts.clip(1))
        room = self._most_tokens - max(map(len, self._leads))
        return [
            (
                float(score) if np.isfinite(score) else None,
                len(ending) > room or len(text) > self.form.most_characters,
            )
            for text, ending, score in zip(texts, endings, scores, strict=True)
        ]
