"""Rows agree apart from float32's noise, and no real change is taken for noise."""

import random

import duckdb
import pyarrow
import pyarrow.parquet
import pytest

from prereg.analyses.agreement import count_same_rows

RANDOM = random.Random(0)
ROWS = [(f"p{number % 20}", RANDOM.gauss(0.2, 0.1)) for number in range(100)]


def changed(rows, change):
    return [(prompt, change(score)) for prompt, score in rows]


def noisy(rows):
    return changed(rows, lambda score: score + RANDOM.gauss(0, 1e-7))


OFFSET = changed(ROWS, lambda score: score + 1e4)
YES_OR_NO = changed(ROWS, lambda score: float(score > 0.2))


@pytest.mark.parametrize(
    ("earlier", "later", "same"),
    [
        (ROWS, noisy(ROWS), 100),
        (ROWS, noisy(RANDOM.sample(ROWS, 100)), 100),
        (ROWS[:30], noisy(ROWS), 30),
        (RANDOM.sample(ROWS, 30), ROWS, 30),
        ([("a", 0.5)], [("a", 0.5000001)], 1),
        ([("a", None), ("b", float("inf"))], [("a", None), ("b", float("inf"))], 2),
        (ROWS, changed(ROWS, lambda score: score + 1e-3), 0),
        (OFFSET, changed(OFFSET, lambda score: score + 0.5), 0),
        (ROWS, [*changed(ROWS, lambda score: score + 0.5), ("outlier", 1e12)], 0),
        (ROWS, [(f"x{prompt}", score) for prompt, score in ROWS], 0),
        ([("a", 1.0)] * 3 + [("a", 0.0)], [("a", 1.0)] + [("a", 0.0)] * 3, 2),
        (YES_OR_NO, changed(YES_OR_NO, lambda score: score * (1 + 1e-7)), 100),
    ],
)
def test_the_rows_that_agree_are_counted(tmp_path, earlier, later, same):
    paths = []
    for name, rows in (("earlier", earlier), ("later", later)):
        prompts, scores = zip(*rows, strict=True)
        paths.append(str(tmp_path / f"{name}.parquet"))
        pyarrow.parquet.write_table(pyarrow.table({"prompt": prompts, "score": scores}), paths[-1])
    assert count_same_rows(duckdb.connect(), *paths, {"prompt": "text", "score": "number"}) == same
