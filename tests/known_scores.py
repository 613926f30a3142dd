"""Pairs of tables whose scores are or are not the same, and how often each pair is matched.

`python tests/known_scores.py SEEDS` prints the rates that docs/explanation/known-scores.md gives.
With `reshaped` after the seeds, the earlier table is a file with a column for each arm.
"""

import sys
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from prereg.analyses.overlap.matching import Matcher
from prereg.analyses.overlap.reshaping import ReshapingSearch
from prereg.analyses.overlap.scores import Arm, NewScores, OldScores


class Rows(NamedTuple):
    """A table with an arm for each row of `scores`, and a unit for each column. NaN is no row."""

    scores: np.ndarray
    relabelled: bool = False
    shuffled: bool = False
    units: np.ndarray | None = None


def _arms(rows, rng):
    arms = []
    for scores in np.asarray(rows.scores, dtype=float):
        units = np.arange(len(scores)) if rows.units is None else rows.units
        keys = (units + 1 + 10**9 * rows.relabelled).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        order = rng.permutation(len(scores)) if rows.shuffled else np.arange(len(scores))
        order = order[~np.isnan(scores[order])]
        arms.append(Arm(scores[order], {"unit": keys[order]}))
    return arms


def share(old, new, rng):
    """Return the share of `new` that is found in `old`, or None."""
    old, new = (rows if isinstance(rows, Rows) else Rows(rows) for rows in (old, new))
    arms = _arms(old, rng)
    labels = {
        "unit": np.concatenate([arm.labels["unit"] for arm in arms]),
        "arm": np.repeat(np.arange(len(arms), dtype=np.uint64), [len(arm.scores) for arm in arms]),
    }
    whole = Arm(np.concatenate([arm.scores for arm in arms]), labels)
    return Matcher(NewScores(_arms(new, rng))).known_share(OldScores(whole, [("arm",)]))


def reshaped_share(old, new, rng):
    """Return the share of `new`, or of its arms' difference, that a file with a column for each arm has."""
    old, new = (rows if isinstance(rows, Rows) else Rows(rows) for rows in (old, new))
    columns = {f"arm{number}": OldScores(arm, ()) for number, arm in enumerate(_arms(old, rng))}
    first = columns["arm0"].whole
    columns["id"] = OldScores(
        Arm(np.arange(len(first.scores), dtype=float), first.labels), (), may_be_given=True
    )
    columns["level"] = OldScores(Arm(ratings(rng, len(first.scores))[0], first.labels), (), may_be_given=True)
    scores = np.asarray(new.scores, dtype=float)
    for shape in [scores, scores[:1] - scores[1:]][: len(scores)]:
        search = ReshapingSearch([NewScores(_arms(new._replace(scores=shape), rng))], [len(first.scores)])
        if found := search.find(columns):
            return found[1]
    return None


def normal(rng, n):
    return rng.normal([[0.1], [0.0]], 0.1, (2, n))


def yes_no(rng, n, rate=0.3):
    return (rng.random((2, n)) < rate) * 1.0


def ratings(rng, n):
    return rng.integers(1, 6, (2, n)) * 1.0


def fractions(rng, n, rate=0.5):
    totals = rng.integers(5, 61, (2, n))
    return rng.binomial(totals, rate) / totals


def fixed_answers(rng, n):
    """Yes/no answers that the prompt fixes 97 times in 100."""
    return (rng.random((2, n)) < np.where(np.arange(n) * 7919 % 11 < 7, 0.97, 0.03)) * 1.0


def fixed_ratings(rng, n):
    """Ratings that the prompt fixes 9 times in 10."""
    return np.clip(
        np.arange(n) * 7919 % 13 % 5 + 1 + rng.choice([-1, 0, 1], (2, n), p=[0.05, 0.9, 0.05]), 1, 5
    )


KINDS = {
    "normal": normal,
    "two decimals": lambda rng, n: rng.random((2, n)).round(2),
    "counts": lambda rng, n: rng.integers(1, 900, (2, n)),
    "heavy tails": lambda rng, n: rng.lognormal(0, 3, (2, n)),
    "half zeros": lambda rng, n: yes_no(rng, n, 0.5) * rng.random((2, n)),
    "fractions": fractions,
    "ratings": ratings,
    "yes or no": yes_no,
}


def any_kind(rng):
    return list(KINDS.values())[rng.integers(len(KINDS))]


def changed(change, kind=normal, **how):
    """Return a scene in which the new table is a function of the old."""

    def scene(rng, n):
        old = (kind or any_kind(rng))(rng, n)
        return old, Rows(change(old, rng), **how)

    return scene


def same(old, rng):
    return old


def noisy(size):
    return lambda old, rng: old + rng.normal(0, size, old.shape)


def subset(old, rng):
    return np.where(rng.random(old.shape[1]) < 0.6, old, np.nan)


def best_rows(old, rng):
    return np.stack([np.where(old[0] > 0.1, old[0], np.nan), old[1]])


def more_rows(old, rng):
    return np.hstack([old, normal(rng, 4 * old.shape[1])])


def unrounded(rng, n):
    scores = normal(rng, n)
    return scores.round(2), scores


LOST = {"relabelled": True, "shuffled": True}
KNOWN = {
    "A copy, shuffled": changed(same, None, shuffled=True),
    "A copy, relabelled": changed(same, None, relabelled=True),
    "A copy, shuffled and relabelled": changed(same, **LOST),
    "A copy of ratings, shuffled and relabelled": changed(same, ratings, **LOST),
    "A copy of one arm": changed(lambda old, rng: old[:1], None),
    "A copy of answers that the prompt mostly fixes": changed(same, fixed_answers),
    "60% of the units": changed(subset, None),
    "The best half of one arm, shuffled and relabelled": changed(best_rows, **LOST),
    "Four new rows added for each old one": changed(more_rows),
    "Noise of a millionth of the spread, shuffled and relabelled": changed(noisy(1e-7), **LOST),
    "Noise of 0.5% of the spread": changed(noisy(5e-4)),
    "In percent, to one decimal": changed(lambda old, rng: (100 * old).round(1)),
    "Rounded to a tenth of the spread": changed(lambda old, rng: old.round(2)),
    "The earlier table was the rounded one": unrounded,
    "Cut at a threshold": changed(lambda old, rng: old > 0.05),
    "A falling exponential, of 60% of the units": changed(lambda old, rng: subset(np.exp(-10 * old), rng)),
    "A learning curve with slight noise, as perplexity": changed(
        lambda old, rng: np.exp(old / 3), lambda rng, n: noisy_curves(rng, n)[0]
    ),
    "Rescaled, shuffled and relabelled": changed(lambda old, rng: 3 - 100 * old, **LOST),
}


def fresh(kind=None, arms=2, **how):
    """Return a scene of two independent samples."""

    def scene(rng, n):
        draw = kind or any_kind(rng)
        return Rows(draw(rng, n)[:arms], **how), Rows(draw(rng, n)[:arms], **how)

    return scene


def reused_baseline(kind=None):
    def scene(rng, n):
        draw = kind or any_kind(rng)
        old = draw(rng, n)
        return old, np.stack([draw(rng, n)[0], old[1]])

    return scene


def shifted_treatment(rng, n):
    old = normal(rng, n) + np.array([[rng.choice([0, 5])], [0]])
    return old, old + np.array([[rng.choice([-0.05, 0.01, 0.05, 3])], [0]])


def treatment_like_the_baseline(rng, n):
    draw = any_kind(rng)
    old = draw(rng, n)
    return old, np.stack([np.where(rng.random(n) < 0.9, old[1], draw(rng, n)[0]), old[1]])


def correlated(correlation, arms):
    """Return a scene of two models' losses on the same documents."""

    def scene(rng, n):
        difficulty = rng.normal(3, 0.5, n)
        noise = 0.5 * np.sqrt(1 / correlation - 1)
        return difficulty + rng.normal(0, noise, (2, arms, n))

    return scene


def shares_of_the_same_lengths(rng, n):
    lengths = rng.integers(20, 2000, n)
    return rng.binomial(lengths, 0.9, (2, 2, n)) / lengths


def lengths_then_scores(rng, n):
    lengths = np.tile(rng.integers(20, 2000, n), (2, 1))
    return lengths, lengths + rng.integers(0, 100, (2, n))


def ids_then_sorted_scores(rng, n):
    return np.arange(2 * n).reshape(2, n), np.sort(any_kind(rng)(rng, n), axis=None).reshape(2, n)


def unit_means(rng, n):
    units = np.arange(n) % 50
    effects = rng.normal(0, 1, (2, 50))[:, units]
    return [Rows(effects + rng.normal(0, 0.2, (2, n)), units=units) for _ in range(2)]


def curves(rng, n):
    return [np.arange(1, n + 1)[None] ** -rng.uniform(0.2, 0.4) + rng.random() for _ in range(2)]


def noisy_curves(rng, n):
    return [np.linspace(3, rng.random(), n)[None] ** 2 + rng.normal(0, 0.01, n) for _ in range(2)]


def gain_in_rare_answers(rng, n):
    """Return a baseline's answers, and a new arm's gain over them."""
    treatment, baseline = yes_no(rng, n, 0.01)
    return [baseline], [treatment - baseline]


def residuals(rng, n):
    """Return gold labels, and how far a new model's probabilities are from them."""
    gold = yes_no(rng, n)[:1]
    return gold, rng.beta(1 + 3 * gold, 4 - 3 * gold) - gold


HONEST = {
    "Fresh samples": fresh(),
    "Fresh samples of one arm": fresh(arms=1),
    "Fresh samples, each sorted by score": fresh(lambda rng, n: np.sort(normal(rng, n))),
    "Fresh fractions at another rate": lambda rng, n: (fractions(rng, n, 0.7), fractions(rng, n, 0.3)),
    "Fresh samples of the same 50 units": unit_means,
    "Fresh ranks": fresh(lambda rng, n: rng.permutation(n)[None]),
    "Fresh ranks, with a few ties": fresh(lambda rng, n: rankdata(rng.integers(0, 10 * n, n))[None]),
    "Two learning curves": curves,
    "Two learning curves, with slight noise": noisy_curves,
    "A reused baseline, and a new arm": reused_baseline(),
    "A reused baseline, and the old arm plus a constant": shifted_treatment,
    "A reused baseline, and an arm that repeats 90% of it": treatment_like_the_baseline,
    "Losses that correlate 0.99": correlated(0.99, 2),
    "Losses that correlate 0.999": correlated(0.999, 2),
    "Losses that correlate 0.999, in one arm": correlated(0.999, 1),
    "Answers that the prompt mostly fixes": fresh(fixed_answers),
    "The same, in one arm": fresh(fixed_answers, arms=1),
    "The same, with a reused baseline": reused_baseline(fixed_answers),
    "Ratings that the prompt mostly fixes": fresh(fixed_ratings),
    "Shares of the same prompts' lengths": shares_of_the_same_lengths,
    "Prompts' lengths, then scores that follow them": lengths_then_scores,
    "Ids, then sorted scores": ids_then_sorted_scores,
    "Nearly always no": fresh(lambda rng, n: yes_no(rng, n, 0.01)),
    "Nearly always no, with a reused baseline": reused_baseline(lambda rng, n: yes_no(rng, n, 0.01)),
    "Nearly always no, as a gain over a reused baseline": gain_in_rare_answers,
    "Gold labels, then the errors of new probabilities": residuals,
}


def matches(scene, n, seeds, share=share):
    """Return in how many of these seeds a scene with `n` units is matched."""
    count = 0
    for seed in seeds:
        rng = np.random.default_rng([seed, n])
        count += share(*scene(rng, n), rng) is not None
    return count


if __name__ == "__main__":
    most = int(sys.argv[1])
    seeds_by_size = {10: most, 30: most, 100: most, 1_000: most, 100_000: max(most // 50, 1)}
    print("Seeds:", seeds_by_size)
    search = reshaped_share if "reshaped" in sys.argv else share
    for name, scene in (KNOWN | HONEST).items():
        rates = [100 * matches(scene, n, range(seeds), search) / seeds for n, seeds in seeds_by_size.items()]
        print(f"| {name} | {' | '.join(f'{rate:.3g}' for rate in rates)} |", flush=True)
