"""Private tables and secrets do not reach git through a phase type."""

import pytest
from sample_plugin import CHAIN, PLUGIN


def test_a_private_table_stays_private_through_a_phase_type(study):
    study.plan("{id: text, arm: text}}", "{id: text, arm: text, reply: text}, private: true}")
    study.add()
    study.run()
    assert not list(study.root.glob("artifacts/shared/**/*.parquet"))
    assert study.audit()["phases"]["measured"]["facts"][""]["long"] == "2 of 6"


@pytest.mark.slow
def test_an_adopted_phase_passes_on_the_same_rows_and_stays_private(study):
    study.write("plan.yaml", CHAIN.replace("arm: text}}", "arm: text}, private: true}"))
    study.add()
    study.run()
    rest = CHAIN[CHAIN.index("  measured") :]
    study.write("second.yaml", f"title: Again\nadopt: [{{entry: 1, phase: first}}]\nphases:\n{rest}")
    study.add("second.yaml")
    study.run(entry=2)
    assert study.audit(2)["estimates"] == study.audit(1)["estimates"]
    assert study.audit(2)["phases"]["measured"]["rows"] == 4
    assert not list(study.root.glob("artifacts/shared/**/*.parquet"))


@pytest.mark.slow
def test_a_secret_that_json_would_escape_is_kept_out_of_the_ledger(study, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", 'hunter2"hunter2')
    study.plugin.write_text(PLUGIN.replace('"wooden"', 'os.environ["DB_PASSWORD"]'))
    study.add()
    assert "ruler: [secret]" in study.run().out
    assert "hunter2" not in study.everything_in_git()
