"""`prereg sql` reads the ledger and its tables, and can change nothing."""

import pytest


def test_sql_reads_the_ledger_and_an_entrys_tables(failed):
    assert failed("sql", "select entry, gate, verdict from gates", "--json").json == [
        {"entry": "1", "gate": "warm_enough", "verdict": "failed"}
    ]
    assert failed("sql", "select count(*) n from scores", "--entry", 1, "--json").json == [{"n": 40}]
    assert failed("sql", "select time, now() from entries").out.count("\n") == 2


@pytest.mark.parametrize(
    "query",
    ["from 'plan.yaml'", "from read_text('plan.yaml')", "copy gates to 'out.csv'", "delete from gates"],
)
def test_sql_cannot_touch_files_or_change_anything(failed, query):
    failed("sql", query, expect=2)
    assert not (failed.root / "out.csv").exists()
