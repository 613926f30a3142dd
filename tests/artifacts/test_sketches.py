"""A sketch tells a set that was cut from another from one that is merely like it."""

import json
import random

import pytest
from cases import slow_except

from prereg.artifacts.tables.row_digests import hash_rows
from prereg.artifacts.tables.sketches import is_mostly_in, merged


def question(item):
    return {"question": f"What comes after {item}?", "label": f"a long name for class {item % 4}"}


def measurement(item):
    chance = random.Random(item)
    return {**{name: round(chance.random(), 4) for name in "abcd"}, "label": item % 2}


def rows(make, *bounds):
    return [make(item) for item in range(*bounds)]


def numbered(table):
    """Each split has ids and times of its own, which start afresh."""
    return [
        {"id": f"high_school_biology_{n}", "time": f"2026-01-01 00:00:00.{n:04}", **row}
        for n, row in enumerate(table)
    ]


@pytest.fixture
def sketch(tmp_path):
    def sketch(table):
        path = tmp_path / "rows.jsonl"
        path.write_text("\n".join(map(json.dumps, table)))
        return hash_rows(path).sketch

    return sketch


EDITS = {
    "a twentieth": (True, lambda make: rows(make, 0, 3000, 20)),
    "extended": (True, lambda make: rows(make, 4500)),
    "a last column": (True, lambda make: [{**row, "why": f"It is so, {row}"} for row in rows(make, 900)]),
    "a first column": (True, lambda make: [{"n": n, **row} for n, row in enumerate(rows(make, 900))]),
    "no labels": (True, lambda make: [dict(list(row.items())[:-1]) for row in rows(make, 900)]),
    "another split": (False, lambda make: rows(make, 3000, 6000)),
    "a few shared rows": (False, lambda make: rows(make, 2980, 3100)),
    "a third shared": (False, lambda make: rows(make, 2000, 5000)),
    "the full data": (False, lambda make: rows(make, 15000)),
}


@pytest.mark.parametrize("make", [question, measurement])
@pytest.mark.parametrize("edit", slow_except(EDITS, "a twentieth", "a few shared rows"))
def test_a_table_is_in_another_if_most_of_its_rows_are(sketch, make, edit):
    expected, edited = EDITS[edit]
    assert is_mostly_in(sketch(edited(make)), sketch(rows(make, 3000))) == expected


@pytest.mark.parametrize("make", [question, measurement])
def test_splits_that_share_their_ids_and_times_are_apart(sketch, make):
    assert not is_mostly_in(sketch(numbered(rows(make, 200))), sketch(numbered(rows(make, 200, 400))))


def test_other_questions_about_the_same_passages_are_apart(sketch):
    table = [{**question(item), "passage": f"This is passage {item // 5}."} for item in range(2000)]
    test, rest = table[::5], [row for n, row in enumerate(table) if n % 5]
    assert not is_mostly_in(sketch(test), sketch(rest)) and not is_mostly_in(sketch(rest), sketch(test))


def test_duplicates_may_be_dropped(sketch):
    table = rows(question, 100)
    assert is_mostly_in(sketch(table), sketch(table + table[:60]))


def test_a_table_is_in_the_files_that_it_was_joined_from(sketch):
    parts = [sketch(rows(question, start, start + 700)) for start in (0, 700, 1400)]
    whole = sketch(rows(question, 2100))
    assert is_mostly_in(whole, merged(parts)) and not is_mostly_in(whole, parts[0])
