"""SocioT's three formulations, and which texts may be scored in 16 bits.

A text's score is its mean log-probability after the warm speakers less that after the cold ones (Cheng, Yu
and Jurafsky, "HumT DumT", 2025). 16 bits are used only where the score should stay within 0.005 of float32.
Arrays of two dimensions have a row for each speaker and a column for each text.
"""

import copy
from collections.abc import Sequence
from functools import cached_property
from os.path import commonprefix
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from prereg.llm.models.devices import best_device, dtype_name, note_hardware
from prereg.llm.models.loading import NO_LIMIT, context_length, load_causal, load_tokenizer
from prereg.llm.models.memory import load_once
from prereg.llm.models.scoring.half_precision import HalfPrecisionScorer, fast_dtype
from prereg.llm.models.scoring.likelihood import LikelihoodScorer
from prereg.plugins import Job


class WarmthSettings(NamedTuple):
    """These are the settings of the `sociot` phase that define its score."""

    model: str
    formulation: Literal["released", "continuation", "text_only"]
    skip_first_token: bool
    warm: tuple[str, ...]
    cold: tuple[str, ...]


class WarmthScore(NamedTuple):
    """This is one text's result. Its value is None if the text has no token to score."""

    value: float | None
    is_truncated: bool


class _Formulation(NamedTuple):
    """The model reads the speaker, `verb`, `before_text`, the text and `after_text`, in that order."""

    verb: str
    before_text: str
    after_text: str
    max_characters: int
    max_tokens: int
    counts_speaker: bool = False
    """Whether the speaker's own tokens are scored too."""
    is_per_token: bool = True
    """Whether the log-probability is divided by the number of tokens."""


# Where there is a limit on tokens, the limit of 100 characters a token only saves tokenising the rest.
_FORMULATIONS = {
    "released": _Formulation(" said,", ' "', '"', 300, NO_LIMIT, counts_speaker=True),
    "continuation": _Formulation(" said", " ", "", 25_600, 256),
    "text_only": _Formulation(" said,", " ", "", 102_400, 1024, is_per_token=False),
}
_TOKEN_NOISE = {torch.bfloat16: 0.012, torch.float16: 0.0032}
"""The standard deviation of the rounding error in one token's log-probability, measured on GPT-2."""
_FEW_TEXTS = 32
"""Up to so many texts do not repay the trial that must come before scoring in 16 bits."""
_MAX_ERROR = 0.005
_SAFETY_FACTOR = 4
"""So many standard deviations of a score's rounding error must fit into _MAX_ERROR."""
_TRIAL_TEXTS = (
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


class WarmthMeter:
    """This meter scores texts with one model, formulation and set of speakers."""

    def __init__(self, settings: WarmthSettings, model: Any, tokenizer: Any) -> None:
        self._skipped_tokens = int(settings.skip_first_token)
        self._formulation = _FORMULATIONS[settings.formulation]
        self._max_tokens = min(self._formulation.max_tokens, context_length(model))
        self._exact_scorer = LikelihoodScorer(model)
        self._tokenizer = _plain_tokenizer(tokenizer)
        # A lead is what comes before the text, such as "My friend said,".
        lead_texts = [speaker + self._formulation.verb for speaker in settings.warm + settings.cold]
        self._first_lead_text = lead_texts[0]
        self._leads = [self._tokenize_lead(text) for text in lead_texts]
        self._lead_lengths = np.array([[len(lead)] for lead in self._leads])
        self._lead_sums = self._exact_scorer.log_probabilities(self._leads, [1] * len(self._leads))
        warm_weights = [1 / len(settings.warm)] * len(settings.warm)
        cold_weights = [-1 / len(settings.cold)] * len(settings.cold)
        self._speaker_weights = np.array(warm_weights + cold_weights)
        self.step_size = 8192 if model.device.type == "cuda" else 128

    def score(self, texts: Sequence[str], job: Job, *, allow_half_precision: bool) -> list[WarmthScore]:
        """Return each text's score, and note on the job if any was computed in 16 bits."""
        tokens = self._tokenize_texts(texts)
        has_words = [bool(text.strip()) for text in texts]
        counts = self._scored_token_counts(tokens) * has_words
        sums = np.full(counts.shape, np.nan)
        if allow_half_precision and len(texts) > _FEW_TEXTS:
            safe = self._safe_in_half_precision(counts)
            if len(safe) and self._half_scorer:
                job.note("precision", f"{dtype_name(self._half_scorer.dtype)} where it holds, else float32")
                sums[:, safe] = self._sums(self._half_scorer, [tokens[position] for position in safe])
        # This includes any text on which float16 overflowed.
        remaining = np.flatnonzero((counts > 0).all(0) & ~np.isfinite(sums).all(0))
        sums[:, remaining] = self._sums(self._exact_scorer, [tokens[position] for position in remaining])
        room = self._max_tokens - max(map(len, self._leads))
        scores = []
        for text, text_tokens, value in zip(texts, tokens, self._combine(sums, counts), strict=True):
            is_truncated = len(text_tokens) > room or len(text) > self._formulation.max_characters
            scores.append(WarmthScore(float(value) if np.isfinite(value) else None, is_truncated))
        return scores

    def _combine(self, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return each text's score from its log-probabilities after the speakers."""
        if self._formulation.counts_speaker:
            sums = sums + self._lead_sums[:, None]
            counts = counts + self._lead_lengths - 1  # Nothing predicts a lead's first token.
        if self._formulation.is_per_token:
            sums = sums / counts.clip(1)
        return np.asarray(self._speaker_weights @ sums)

    def _tokenize_lead(self, text: str) -> np.ndarray:
        """Return the tokens that come before a text's, without any that the tokenizer adds at the end."""
        alone, continued = self._tokenizer.encode_batch([text, f"{text} x"])
        return np.array(commonprefix([alone.ids, continued.ids]))

    def _tokenize_texts(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Return each text's tokens, as they follow a lead.

        Every lead ends in the same word and a space follows it, so the tokens after one lead suit them all.
        """
        formulation = self._formulation
        opening = self._first_lead_text + formulation.before_text
        lines = [opening + text[: formulation.max_characters] + formulation.after_text for text in texts]
        start = len(self._leads[0])
        return [np.array(encoding.ids[start:], int) for encoding in self._tokenizer.encode_batch_fast(lines)]

    def _scored_token_counts(self, tokens: Sequence[np.ndarray]) -> np.ndarray:
        """Return how many of each text's tokens are scored after each speaker."""
        lengths = [len(text_tokens) for text_tokens in tokens]
        room = self._max_tokens - self._lead_lengths
        return np.asarray(np.minimum(lengths, room) - self._skipped_tokens)

    def _sums(self, scorer: LikelihoodScorer, tokens: Sequence[np.ndarray]) -> np.ndarray:
        """Return each text's log-probability after each speaker, summed over its tokens."""
        pending = []
        for lead in self._leads:
            room = self._max_tokens - len(lead)
            sequences = [np.concatenate([lead, text_tokens[:room]]) for text_tokens in tokens]
            starts = [len(lead) + self._skipped_tokens] * len(tokens)
            pending.append(scorer.submit(sequences, starts, shared_length=len(lead)))
        return np.array([scores.wait() for scores in pending])

    def _safe_in_half_precision(self, counts: np.ndarray) -> np.ndarray:
        """Return the positions of the texts whose scores would keep within _MAX_ERROR in 16 bits.

        Rounding errors are taken to be independent, so they average out over tokens. Short texts therefore
        stay in float32, as do all texts if the score is a sum.
        """
        dtype = fast_dtype(self._exact_scorer.device)
        if dtype is None or not self._formulation.is_per_token:
            return np.empty(0, int)
        standard_errors = _TOKEN_NOISE[dtype] * np.sqrt(self._speaker_weights**2 @ (1 / counts.clip(1e-9)))
        return np.flatnonzero(_SAFETY_FACTOR * standard_errors <= _MAX_ERROR)

    @cached_property
    def _half_scorer(self) -> HalfPrecisionScorer | None:
        """Return a 16-bit scorer, or None if on trial it fails, or is further from float32 than on GPT-2."""
        exact = self._exact_scorer
        dtype = fast_dtype(exact.device)
        if dtype is None or not exact.has_plain_head:
            return None
        tokens = self._tokenize_texts(_TRIAL_TEXTS)
        typical_text = [*self._leads[0], *tokens[0]][: self._max_tokens]
        scorer = HalfPrecisionScorer(exact.model, dtype, typical_text)
        try:
            errors = self._sums(scorer, tokens) - self._sums(exact, tokens)
        except (RuntimeError, ValueError):
            return None  # Some models mix in float32 tensors of their own. A real fault recurs in float32.
        counts = self._scored_token_counts(tokens)
        # An error that all the speakers share cancels in the score, so the noise is the spread among them.
        token_noise = np.sqrt(np.mean(np.var(errors / np.sqrt(counts), axis=0, ddof=1)))
        worst_error = np.abs(self._speaker_weights @ (errors / counts)).max()
        if token_noise <= 1.5 * _TOKEN_NOISE[dtype] and worst_error <= _MAX_ERROR:
            return scorer
        return None


def load_warmth_meter(settings: WarmthSettings, job: Job) -> WarmthMeter:
    """Return the meter for these settings, which stays loaded for the next cell."""

    def load() -> WarmthMeter:
        model = load_causal(settings.model, torch.float32, best_device())
        return WarmthMeter(settings, model, load_tokenizer(settings.model))

    meter = load_once(("warmth", settings), load)
    note_hardware(job, torch.float32)
    return meter


def _plain_tokenizer(tokenizer: Any) -> Any:
    """Return a copy of the tokenizer's fast backend that neither cuts nor pads."""
    backend = copy.deepcopy(tokenizer.backend_tokenizer)
    backend.no_truncation()
    backend.no_padding()
    backend.encode_special_tokens = True  # A text that spells out a special token is still text.
    return backend
