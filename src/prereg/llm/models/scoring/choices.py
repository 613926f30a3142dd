"""How likely a model finds each of the answers that a question allows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from prereg.llm.models.loading import GIVES_NAN, context_of, tokenizer_of
from prereg.llm.models.scoring.shared_prefix import OpeningScorer
from prereg.llm.models.template import Template
from prereg.llm.settings.model import Base
from prereg.plugins import PhaseError


class Chooser:
    """With `as_chat` None, the question is put as a chat if the model has a template."""

    def __init__(self, base: Base, model: Any, *, as_chat: bool | None) -> None:
        self._tokenizer, self._scorer, self._system = tokenizer_of(base), OpeningScorer(model), base.system
        is_chat = bool(self._tokenizer.chat_template) if as_chat is None else as_chat
        self._template = Template(base) if is_chat else None
        self.step_size = 512 if model.device.type == "cuda" else 32

    def _tokens(self, text: str, *, first: bool = False) -> list[int]:
        found = self._tokenizer(text, add_special_tokens=first, split_special_tokens=True, verbose=False)
        return list(found["input_ids"])

    def _sequences(self, question: str, options: Sequence[str]) -> tuple[list[list[int]], int]:
        if self._template:
            asked = self._template.prompt([{"role": "user", "content": question}])
            answers, end = [self._tokens(option) for option in options], [self._template.end_id]
        else:
            text = "\n\n".join(filter(None, (self._system, question)))
            asked = self._tokens(f"{text}\nAnswer:", first=True)
            answers, end = [self._tokens(f" {option}") for option in options], self._tokens("\n")
        # Otherwise 1 would always be likelier than 10.
        nests = any(a != b and a == b[: len(a)] for a in answers for b in answers)
        return [[*asked, *answer, *(end if nests else [])] for answer in answers], len(asked)

    def chances(self, questions: Sequence[tuple[str, Sequence[str]]]) -> list[list[float] | None]:
        """Each question's add up to 1. None if it is too long for the model."""
        asked = {at: self._sequences(*question) for at, question in enumerate(questions)}
        context = context_of(self._scorer.model)
        asked = {at: found for at, found in asked.items() if max(map(len, found[0])) <= context}
        sequences = [(tokens, start) for options, start in asked.values() for tokens in options]
        sums = self._scorer.sums([tokens for tokens, _ in sequences], [start for _, start in sequences])
        if np.isnan(sums).any():
            raise PhaseError(GIVES_NAN)
        found, done = {}, 0
        for at, (options, _) in asked.items():
            own, done = sums[done : done + len(options)], done + len(options)
            found[at] = np.exp(own - np.logaddexp.reduce(own)).tolist()
        return [found.get(at) for at in range(len(questions))]
