"""What a column's name suggests that it holds.

A name is read as an English compound, whose last word says what the thing is: `judge_score` is a score, but
`score_version` is a version, and `price_per_example` is a price.
"""

import re
from collections.abc import Sequence
from typing import Literal

Meaning = Literal["arm", "group", "run", "id", "item", "outcome", "answer", "bookkeeping"]
"""A `group`, such as the model, may be the arm. An `answer` is a result in words."""

_WORDS: dict[Meaning, str] = {
    "arm": "arm condition cond treatment treated variant",
    "group": "group method model system persona policy",
    "run": "seed run replicate fold",
    "id": "id uuid qid idx index",
    "item": "item prompt question sample example doc subject participant claim problem task scenario "
    "conversation dialogue instance query patient",
    "outcome": "outcome score correct acc accuracy match reward success passed pass rating value loss "
    "preference win f1",
    "answer": "answer label pred prediction verdict grade result target status reply error",
    "bookkeeping": "token length len size count time timestamp date created at second sec ms latency "
    "duration runtime epoch step iteration trial attempt cost price usd temperature lr learning version "
    "threshold",
}


def _meanings_by_word() -> dict[str, Meaning]:
    meanings: dict[str, Meaning] = {}
    for meaning, words in _WORDS.items():
        meanings.update(dict.fromkeys(words.split(), meaning))
    return meanings


_MEANINGS = _meanings_by_word()
_SUMMARIES = ("mean", "avg", "rate", "norm", "pct", "percent")
"""These leave a name's meaning as it was, as in `win_rate`."""
_NAMING = ("id", "idx", "name", "no")
"""After an arm or a run, these leave its meaning as it was, as in `model_name`."""
_ROUNDS = ("repeat", "rep", "repetition", "iteration")
"""Beside runs, these name the rounds of a repeated cross-validation."""
_QUANTIFIERS = ("n", "num", "max", "min")
"""A name that starts with one of these is of a count or a limit, as in `max_score`."""


def meaning_of(steps: Sequence[str]) -> Meaning | None:
    """Return what a header, or the keys that lead to a nested value, suggest."""
    words = _words_of(steps)
    if not words:
        return None
    if words[0] in _QUANTIFIERS:
        return "bookkeeping"
    meanings = [_MEANINGS.get(word) or _MEANINGS.get(word.removesuffix("s")) for word in words]
    if len(words) > 1 and words[-1] in _NAMING and meanings[-2] in ("arm", "group", "run"):
        return meanings[-2]
    last = _MEANINGS.get(words[-1])
    if last not in ("outcome", "id") and "bookkeeping" in meanings:
        return "bookkeeping"  # as in `tokens_prompt`
    return last


def is_seed(name: str) -> bool:
    """Return whether a column's name says that it holds seeds."""
    return meaning_of([name]) == "run" and "seed" in name.casefold()


def is_fold(name: str) -> bool:
    """Return whether a column's name says that it holds the folds of a cross-validation."""
    return meaning_of([name]) == "run" and "fold" in name.casefold()


def cross_validation_units(names: Sequence[str]) -> list[str]:
    """Return the columns that may tell a cross-validation's fitted models apart, with the folds last."""
    units = [name for name in names if meaning_of([name]) == "run" or last_word([name]) in _ROUNDS]
    return sorted(units, key=is_fold)


def last_word(steps: Sequence[str]) -> str:
    """Return the word of a name that says what the thing is, or "" if the name has no words."""
    words = _words_of(steps)
    return words[-1] if words else ""


def _words_of(steps: Sequence[str]) -> list[str]:
    """Split a name into words, without its numbers and whatever follows `per`."""
    name = " ".join(steps)
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)  # `judgeScore` is two words.
    name = re.sub(r"(?i)(?<=pass)[_ ]at(?![a-z])", "", name)  # `pass_at_1` is no time, as `created_at` is.
    words: list[str] = []
    for word in re.findall(r"[^\W_]+", name.casefold()):
        if word == "per" and words:
            break
        if word in _MEANINGS or (word.isalpha() and word not in _SUMMARIES):
            words.append(word)
    return words
