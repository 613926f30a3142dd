"""How likely a model finds each of the answers that a question allows."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from prereg.llm.models.chat_template import ChatTemplate
from prereg.llm.models.loading import NAN_MESSAGE, context_length, tokenizer_of
from prereg.llm.models.scoring.cpu_products import fast_products
from prereg.llm.models.scoring.shared_prefix import SharedPrefixScorer
from prereg.llm.prompts import ChoiceQuestion
from prereg.llm.settings.model import ModelSettings
from prereg.plugins import PhaseError


class _EncodedQuestion(NamedTuple):
    """An encoded question has a sequence for each option, which is the prompt and then that answer."""

    sequences: list[list[int]]
    prompt_length: int


class ChoiceScorer:
    """This scorer puts a question as a chat or as plain text, and compares the likelihoods of its options."""

    def __init__(self, settings: ModelSettings, model: Any, *, as_chat: bool | None) -> None:
        """If `as_chat` is None, a question is put as a chat if the model has a chat template."""
        self._tokenizer = tokenizer_of(settings)
        self._scorer = SharedPrefixScorer(model)
        self._system = settings.system
        self._context_length = context_length(model)
        if as_chat is None:
            as_chat = bool(self._tokenizer.chat_template)
        self._template = ChatTemplate(settings) if as_chat else None
        self.step_size = 512 if model.device.type == "cuda" else 128
        """How many questions to ask at once. Among more, those of like length fill batches better."""

    def probabilities(self, questions: Sequence[ChoiceQuestion]) -> list[list[float] | None]:
        """Return the probabilities of each question's options, which add up to 1.

        A question that is too long for the model gets None. Raises PhaseError if the model gives NaN.
        """
        sequences: list[list[int]] = []
        starts: list[int] = []
        spans: list[slice | None] = []
        for question in questions:
            encoded = self._encode(question)
            if max(map(len, encoded.sequences)) > self._context_length:
                spans.append(None)
                continue
            spans.append(slice(len(sequences), len(sequences) + len(encoded.sequences)))
            sequences += encoded.sequences
            starts += [encoded.prompt_length] * len(encoded.sequences)
        with fast_products(self._scorer.model):
            scores = self._scorer.log_probabilities(sequences, starts)
        if np.isnan(scores).any():
            raise PhaseError(NAN_MESSAGE)
        return [None if span is None else _softmax(scores[span]) for span in spans]

    def _encode(self, question: ChoiceQuestion) -> _EncodedQuestion:
        if self._template:
            chat = [{"role": "user", "content": question.text}]
            prompt = self._template.encode_prompt(chat, skip_thought=True)
            answers = [self._tokenize(option) for option in question.options]
            end = [self._template.end_id]
        else:
            paragraphs = [text for text in (self._system, question.text) if text]
            prompt = self._tokenize("\n\n".join(paragraphs) + "\nAnswer:", add_special_tokens=True)
            answers = [self._tokenize(f" {option}") for option in question.options]
            end = self._tokenize("\n")
        # Unless its end is scored too, the answer 1 is always likelier than the answer 10.
        if _any_begins_another(answers):
            answers = [answer + end for answer in answers]
        return _EncodedQuestion([prompt + answer for answer in answers], len(prompt))

    def _tokenize(self, text: str, *, add_special_tokens: bool = False) -> list[int]:
        encoding = self._tokenizer(
            text, add_special_tokens=add_special_tokens, split_special_tokens=True, verbose=False
        )
        return list(encoding["input_ids"])


def _any_begins_another(answers: list[list[int]]) -> bool:
    for short, long in permutations(answers, 2):
        if len(short) < len(long) and long[: len(short)] == short:
            return True
    return False


def _softmax(log_probabilities: np.ndarray) -> list[float]:
    probabilities: list[float] = np.exp(log_probabilities - np.logaddexp.reduce(log_probabilities)).tolist()
    return probabilities
