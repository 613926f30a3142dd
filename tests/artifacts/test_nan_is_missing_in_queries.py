"""Within a query, NaN and infinity are missing values, and everything else is unchanged."""

import duckdb
import pytest

from prereg.artifacts.tables.queries.execution import write_query
from prereg.errors import TableError

RATINGS = """(FROM (VALUES (1, 3, 'nan'), (2, 3, 'inf'), (3, 3, '0.5')) AS ratings(a, b, c)
    SELECT a, b::DOUBLE AS b, c::DOUBLE AS loss)"""


@pytest.fixture
def result(tmp_path):
    def result(query):
        write_query(query, {"ratings": RATINGS}, tmp_path / "out.parquet")
        return duckdb.sql(f"FROM '{tmp_path}/out.parquet'")

    return result


def test_a_query_whose_cell_has_nothing_to_read_is_refused(lab):
    query = "  mean: {requires: [scores], sql: FROM scores, matrix: {arm: [base, cold]}}\n  probe:"
    lab.plan("  probe:", query)
    assert "scores has no cell for arm=cold to read" in lab("check", "plan.yaml", expect=2).text


def test_a_value_that_is_not_finite_compares_as_missing(result):
    values = [
        "corr(a, b)",
        "regr_slope(a, b)",
        "0 / 0",
        "avg(a) / stddev(b)",
        "1 + 2 * sqrt(-1)",
        "1e308 * 10 - 1",
        "fmod(1, 0)",
        "'NaN'::FLOAT",
        "list_cosine_similarity([0.0, 0.0], [1.0, 1.0])",
        "corr(1, 1) OVER ()",
        "(SELECT corr(a, b) FROM ratings)",
    ]
    query = f"SELECT {', '.join(f'{value} >= 0.7' for value in values)} FROM ratings"
    assert result(query).fetchall() == [(None,) * len(values)]


def test_a_value_that_is_not_finite_neither_sorts_first_nor_passes_a_filter(result):
    assert result("SELECT a FROM ratings ORDER BY loss DESC LIMIT 1").fetchall() == [(3,)]
    assert result("SELECT a FROM ratings WHERE (a - 1) / (a - 1) > 0").fetchall() == [(2,), (3,)]
    assert result("SELECT max(loss), arg_max(a, loss) FROM ratings").fetchall() == [(0.5, 3)]


def test_a_query_that_looks_for_nan_still_finds_it(result):
    query = "SELECT count_if(isnan(loss) OR isinf(loss)), bool_and(isfinite(loss)) FROM ratings"
    assert result(query).fetchall() == [(2, False)]


def test_an_ordinary_query_keeps_its_names_types_and_values(result):
    total = " + ".join(["a"] * 60)
    rows = result(f"""SELECT a % 2, "avg(b)" / 2 AS half, sum({total})::BIGINT AS total
        FROM ratings, (SELECT avg(b) FROM ratings) WHERE b < 'inf'::DOUBLE GROUP BY a % 2, half ORDER BY 1""")
    assert rows.columns == ["(a % 2)", "half", "total"]
    assert [kind.id for kind in rows.types] == ["integer", "double", "bigint"]
    assert rows.fetchall() == [(0, 1.5, 120), (1, 1.5, 240)]


def test_an_expression_too_long_to_rewrite_is_refused_with_advice(tmp_path):
    query = "SELECT " + " + ".join(["x"] * 600) + " AS total FROM t"
    with pytest.raises(TableError, match="Split its longest expression"):
        write_query(query, {"t": "(SELECT 1 AS x)"}, tmp_path / "out.csv")
