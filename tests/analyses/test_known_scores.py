"""Known scores are matched under any name, rounding, noise or monotone scale, and honest ones are not."""

import random

import known_scores
import numpy as np
import pytest
from known_scores import HONEST, KNOWN, matches

from prereg.analyses.estimate import Estimate
from prereg.analyses.overlap.matching import Matcher, find_columns
from prereg.analyses.overlap.scores import layout_of, read_new, read_old
from prereg.artifacts.engine import connect, literal, parquet

LIFT = Estimate(source="s", statistic="mean", columns=["score"], compare={"arm": ["warm", "base"]})
TYPES = {"arm": "text", "seed": "integer", "prompt": "text", "score": "number"}


@pytest.mark.parametrize("scene", KNOWN)
def test_known_scores_are_matched(scene):
    assert matches(KNOWN[scene], 500, range(4)) == 4


@pytest.mark.parametrize("scene", HONEST)
def test_honest_scores_are_not(scene):
    assert [matches(HONEST[scene], units, range(3)) for units in (1, 3, 10, 300)] == [0, 0, 0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("scene", KNOWN | HONEST)
def test_file_with_a_column_for_each_arm_is_judged_alike(scene):
    # A shift in one arm only shifts the differences, which by themselves cannot be told from a copy.
    is_matched = scene in KNOWN or scene == "A reused baseline, and the old arm plus a constant"
    assert matches((KNOWN | HONEST)[scene], 1000, range(8), known_scores.reshaped_share) == 8 * is_matched


@pytest.mark.slow
@pytest.mark.parametrize("scene", KNOWN | HONEST)
def test_large_tables_are_judged_alike_from_a_sample(scene):
    assert matches((KNOWN | HONEST)[scene], 100_000, range(1)) == (scene in KNOWN)


@pytest.mark.parametrize(("added", "expected"), [(0, 1.0), (150, 0.4), (900, 0.1), (1000, None)])
def test_a_tenth_of_each_arm_must_be_known(added, expected):
    rng = np.random.default_rng(0)
    old = known_scores.normal(rng, 100)
    new = np.hstack([old, known_scores.normal(rng, added)])
    assert known_scores.share(old, new, rng) == expected


@pytest.fixture
def find(tmp_path):
    """Return a function that looks for one list of rows in others, through Parquet files."""
    connection = connect()

    def stored(rows, name, types):
        text = tmp_path / f"{name}.csv"
        text.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        kinds = {"text": "VARCHAR", "integer": "BIGINT", "number": "DOUBLE"}
        columns = {name: kinds[kind] for name, kind in types.items()}
        path = str(text.with_suffix(".parquet"))
        rows = (
            f"FROM read_csv({literal(str(text))}, header = false, auto_detect = false, columns = {columns})"
        )
        connection.execute(f"COPY ({rows}) TO {literal(path)}")
        return path

    def find(new, *olds, types=TYPES, leaves=(LIFT,)):
        columns = read_new(connection, parquet([stored(new, "new", TYPES)]), TYPES, LIFT)
        matchers = [Matcher(column) for column in columns]
        stacks = {(stored(old, number, types),): len(old) for number, old in enumerate(olds)}
        earlier = read_old(connection, layout_of(types, leaves), stacks)
        return [find_columns(matchers, by_name) for _, by_name in earlier]

    return find


def answers(seeds, luck=0):
    rows = []
    for seed in seeds:
        rng = random.Random(f"{seed} {luck}")
        rows += [(arm, seed, f"p{n}", rng.randint(0, 1)) for arm in ("base", "warm") for n in range(60)]
    return rows


def shuffled(rows):
    return random.Random(0).sample(rows, len(rows))


def test_added_seeds_are_told_from_known_ones_by_two_labels_together(find):
    new = shuffled(answers(range(5)))
    assert find(new, answers([0, 1], luck=1), answers([0, 1]), []) == [None, ("score", 0.4), None]


def test_rows_that_lost_the_label_that_told_them_apart_are_matched_by_their_units_means(find):
    new = [(arm, 0, prompt, 100 * score) for arm, _, prompt, score in shuffled(answers(range(3)))]
    assert find(new, answers(range(3))) == [("score", 1.0)]


def test_a_table_that_no_estimate_read_is_split_into_arms_by_each_label(find):
    types = {"model": "text", "file_index": "integer", "item": "text", "y": "number"}
    old = [(arm.upper(), *rest) for arm, *rest in answers([0])]
    assert find(shuffled(answers([0])), answers([1]), old, types=types, leaves=()) == [None, ("y", 1.0)]


@pytest.mark.parametrize("odd", ["", "nan", "inf", "1e300"])
def test_scores_that_are_missing_or_out_of_range_are_left_out(find, odd):
    old = answers([0])
    assert find([("warm", 0, "other", odd), *old], [*old, ("base", 0, "last", odd)]) == [("score", 1.0)]
    assert find([(*row[:3], odd) for row in old], old) == [None]
    assert find(old, [(*row[:3], odd) for row in old]) == [None]
