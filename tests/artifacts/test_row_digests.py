"""A table's row digest survives saving it again, and tells it from other tables."""

import csv
import gzip
import hashlib
import json

import duckdb
import pytest

from prereg.artifacts.tables.row_digests import hash_rows

ROWS = [
    {"item": item, "question": f'Is "{item}", as they say, even?', "even": item % 2 == 0, "weight": item / 7}
    for item in range(12)
]


def row_digest(path, most_rows=None):
    return hash_rows(path, most_rows).digest


def write_csv(path, rows, **dialect):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.fixture
def original(tmp_path):
    digest = row_digest(write_csv(tmp_path / "original.csv", ROWS, lineterminator="\n"))
    assert digest.count == len(ROWS)
    return digest


@pytest.mark.parametrize(
    "rows, dialect",
    [
        (ROWS, {"quoting": csv.QUOTE_ALL}),
        (ROWS, {"delimiter": ";"}),
        (ROWS[::-1], {}),
        ([dict(reversed(row.items())) for row in ROWS], {}),
        ([{"": number, **row} for number, row in enumerate(ROWS)], {}),
        ([{**row, "item": float(row["item"]), "weight": f"{row['weight']:.9f}"} for row in ROWS], {}),
    ],
    ids=["quoted", "semicolons", "other order", "columns reversed", "index", "numbers respelled"],
)
def test_another_csv_of_the_same_rows_has_the_digest(tmp_path, original, rows, dialect):
    assert row_digest(write_csv(tmp_path / "copy.csv", rows, **dialect)) == original


def test_another_format_has_it_too(tmp_path, original):
    (tmp_path / "copy.json").write_text(json.dumps(ROWS))
    (tmp_path / "copy.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, ROWS)).encode()))
    duckdb.connect().sql(f"FROM '{tmp_path}/original.csv'").to_parquet(f"{tmp_path}/copy.parquet")
    assert [row_digest(path) for path in tmp_path.glob("copy.*")] == [original] * 3


def test_a_csv_without_its_header_has_it_too(tmp_path, original):
    _, _, rows = (tmp_path / "original.csv").read_text().partition("\n")
    (tmp_path / "copy.csv").write_text(rows)
    assert row_digest(tmp_path / "copy.csv") == original


def test_lines_of_text_are_rows(tmp_path):
    lines = [row["question"] for row in ROWS]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    (tmp_path / "b.txt").write_text("\r\n".join(["", *reversed(lines), ""]), encoding="utf-8-sig")
    assert row_digest(tmp_path / "a.txt") == row_digest(tmp_path / "b.txt") is not None


def test_the_digest_is_the_one_that_ledgers_hold(tmp_path):
    rows = [{"text": f"A  Question, number {item}", "weight": item + 1 / 3} for item in range(10)]
    lines = [f"{item + 1 / 3:.6g}\ta question, number {item}" for item in range(10)]
    expected = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    assert row_digest(write_csv(tmp_path / "rows.csv", rows)).sha256 == expected


def test_other_rows_have_another_digest(tmp_path, original):
    other = write_csv(tmp_path / "other.csv", [{**ROWS[0], "item": 99}, *ROWS[1:]])
    assert row_digest(other, 12) not in (original, None)
    assert row_digest(other, 11) is None


@pytest.mark.parametrize(
    "name, content",
    [
        ("labels.txt", "".join(f"a long name for class {item % 20}\n" for item in range(100)).encode()),
        ("order.txt", "".join(f"{item}\n" for item in range(100)).encode()),
        ("binary.csv", bytes(range(256))),
        ("ragged.csv", b"a,b\n1,2\n1,2,3\n"),
        ("empty.jsonl", b""),
        pytest.param("digits.jsonl", b'{"n": %s}' % (b"9" * 5000), id="more digits than Python reads"),
        ("settings.json", b'{"rate": 0.1}'),
        ("broken.parquet", b"PAR1"),
        ("broken.csv.gz", b"not compressed"),
        ("broken.xlsx", b"no workbook"),
    ],
)
def test_a_file_whose_rows_tell_nothing_has_no_digest(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert hash_rows(tmp_path / name) == (None, {})
