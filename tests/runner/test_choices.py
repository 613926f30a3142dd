"""A choice is computed from a phase's rows, handed to later phases, shown, and derived again."""

import re

import pytest
from msgspec.structs import replace
from sweeps import FIT, PLAN, WIDER

from prereg.runner.attempts import work

PILOT = """\
title: A sample size from a pilot
phases:
  pilot: {file: pilot.csv, columns: {score: number}}
  size: {requires: [pilot], choose: n, sql: "SELECT ceil(2 * var_samp(score)) AS n FROM pilot"}
  main: {call: "draw.py:draw", with: {n: "{size.n}"}, columns: {item: integer}}
  last: {requires: [main], sql: "SELECT item FROM main WHERE item >= {size.n} - 2"}
"""


@pytest.fixture
def study(lab):
    lab.write("plan.yaml", PLAN)
    lab.write("fit.py", FIT)
    return lab


def winners(lab):
    return {item["cell"]: item["chosen"]["ranking"][0]["values"] for item in lab.audit()["choices"]}


@pytest.mark.slow
def test_each_data_set_is_tested_with_its_own_best_setting_as_the_plan_spells_it(study):
    study.plan("{item: text, score: number}\n  best", "{item: text, score: number, lr: number}\n  best")
    study.add()
    study.run()
    assert sorted(call for call in study.calls if call.startswith("test")) == ["test a 1e-3", "test b 0.1"]
    assert study.verdicts("H1") == ("refuted", "refuted", "confirmatory")
    shown = study("audit").out
    assert "best[dataset=a] chose lr=1e-3" in shown
    assert "the highest score, 0.6015, of 2 candidates in sweep; then 0.1 (0.5015)" in shown
    assert "| best\\[dataset=b\\] | lr=0.1 |" in study.read("PREREG.md")
    assert "By a rule in the plan, lr=0.1 was chosen for dataset=b from" in study.read("PREREG.md")
    assert study.clone()("verify", "--recompute", "--json").json["recomputed"]["choices"] == 2


@pytest.mark.slow
def test_a_sweep_widened_before_the_test_is_revised_and_runs_only_its_new_cells(study):
    study.add()
    study.run("--phase", "sweep", "--phase", "best")
    study.plan(*WIDER)
    study.amend()
    study.run()
    assert len(study.calls) == 6 + 2
    assert winners(study) == {"dataset=a": {"lr": "0.01"}, "dataset=b": {"lr": "0.1"}}
    assert study.verdicts("H1") == ("supported", "supported", "revised")
    study("audit", "--strict")
    study("report")
    assert "earlier, lr=1e-3 of 2 candidates" in re.sub("<[^>]*>", "", study.read("report.html"))
    assert study.clone()("verify", "--recompute", "--json").json["recomputed"]["choices"] == 4


@pytest.mark.slow
def test_a_sweep_widened_after_the_test_is_flagged_and_the_first_verdict_stays(study):
    study.add()
    study.run()
    study.plan(*WIDER)
    study.amend()
    study.run()
    assert study.calls.count("test b 0.1") == 1  # Its winner stayed, so it did not run again.
    assert study.verdicts("H1") == ("refuted", "supported", "deviated")
    study("verify", "--recompute")


@pytest.mark.slow
def test_a_missing_score_stops_the_choice_until_the_plan_says_to_skip_it(study):
    study.add()
    ran = study.run(expect=1, DIVERGES="0.1")
    assert "lr=0.1 has a missing score" in ran.text
    assert not [call for call in study.calls if call.startswith("test")]
    study.plan("by: [dataset]}", "by: [dataset], if_incomplete: skip}")
    study.amend()
    study.run()
    assert winners(study)["dataset=b"] == {"lr": "1e-3"}
    assert "skipped as incomplete: lr=0.1" in study("audit").out
    assert study.verdicts("H1") == ("refuted", "refuted", "revised")


@pytest.mark.slow
def test_no_group_is_tested_while_anothers_choice_has_failed(study):
    study.edit("fit.py", "== lr and", '== lr and dataset == "b" and')
    study.add()
    study.run(expect=1, DIVERGES="0.1")
    assert list(winners(study)) == ["dataset=a"]
    assert study.audit()["phases"]["test"]["attempts"] == 0


@pytest.mark.slow
def test_the_winning_cells_own_output_can_be_named(study):
    folder = "$PREREG_IN_SWEEP/dataset={dataset},lr={best.lr}"
    study.plan("run: python fit.py test {dataset} {best.lr}", f"run: cp {folder}/scores.csv $PREREG_OUT")
    study.plan("  test:\n", "  test:\n    requires: [sweep]\n")
    study.add()
    study.run()
    assert study.audit()["estimates"]["accuracy"][0]["value"] == pytest.approx((0.6015 + 0.7015) / 2)


@pytest.mark.slow
def test_a_choice_waits_for_every_cell_of_its_group(study):
    study.add()
    study.run("--cell", "lr=0.1", expect=None)
    assert study.audit()["choices"] == []
    assert study.states()["test"] == "pending"


@pytest.mark.slow
def test_a_recorded_choice_that_the_rows_do_not_give_fails_to_verify(study, monkeypatch):
    derive = work.derive_choice

    def worst(*arguments):
        chosen = derive(*arguments)
        return replace(chosen, ranking=chosen.ranking[::-1])

    study.add()
    monkeypatch.setattr(work, "derive_choice", worst)
    study.run()
    ran = study("verify", "--recompute", expect=4)
    assert "lr=0.1 is on record, but its table gives lr=1e-3" in " ".join(ran.text.split())


@pytest.mark.slow
def test_a_query_gives_a_sample_size_to_a_function_and_to_another_query(lab):
    lab.write("plan.yaml", PILOT)
    lab.write("pilot.csv", "score\n1\n2\n3\n4\n")  # The variance is 5/3.
    lab.write("draw.py", "def draw(n: int):\n    return [{'item': item} for item in range(n)]\n")
    lab.add()
    lab.run()
    phases = lab.audit()["phases"]
    assert winners(lab) == {"": {"n": "4"}}
    assert (phases["main"]["rows"], phases["last"]["rows"]) == (4, 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT score AS n FROM pilot", "Make it give one"),
        ("SELECT 1 AS n FROM pilot WHERE score > 9", "the query gives no rows"),
        ("SELECT sum(score) / 0 AS n FROM pilot", "a row has no n"),
        ("SELECT '4; ls' AS n", "neither a number nor one plain word"),
    ],
)
def test_a_query_that_does_not_give_one_plain_value_chooses_nothing(lab, query, message):
    lab.write("plan.yaml", PILOT.replace("SELECT ceil(2 * var_samp(score)) AS n FROM pilot", query))
    lab.plan("{size.n} - 2", "1")
    lab.write("pilot.csv", "score\n1\n2\n")
    lab.write("draw.py", "def draw(n):\n    return []\n")
    lab.add()
    assert message in " ".join(lab.run(expect=1).text.split())
    assert lab.audit()["phases"]["main"]["attempts"] == 0


@pytest.mark.slow
def test_groups_and_candidates_may_be_columns_of_one_table(lab):
    lab.write(
        "plan.yaml",
        """\
title: The best epoch
phases:
  log:
    file: log.csv
    columns: {layer: integer, epoch: integer, loss: number}
    expect: {cells: {layer: [1, 2]}}
  stop: {requires: [log], choose: epoch, lowest: loss, by: [layer]}
""",
    )
    lab.write("log.csv", "layer,epoch,loss\n1,9,0.3\n1,10,0.3\n2,9,0.4\n2,10,0.2\n")
    lab.add()
    lab.run()
    assert winners(lab) == {"layer=1": {"epoch": "9"}, "layer=2": {"epoch": "10"}}
    assert "tied with 1 other, and the smallest" in lab("audit").out


@pytest.mark.slow
def test_a_smoke_run_and_a_reproduction_make_their_own_choices(study):
    study.add()
    study.run("--smoke")
    assert study.calls == ["valid a 1e-3", "test a 1e-3"]
    study.run()
    study("reproduce")
    assert study.calls.count("test b 0.1") == 2
    study("verify", "--recompute")


@pytest.mark.slow
def test_widening_costs_no_look_before_the_test_set_is_opened_and_gets_no_second_one_after(study):
    study.write("test.txt", "the test items\n")
    study.plan("phases:", "held_out: {items: test.txt}\nphases:")
    study.plan("  test:\n", "  test:\n    opens: [items]\n")
    study.add()
    study.run("--phase", "sweep", "--phase", "best")
    study.plan("[1e-3, 0.1]", "[1e-3, 0.1, 1]")
    study.amend()
    assert "look 1 of 1" in study.run().out
    assert study.verdicts("H1") == ("refuted", "refuted", "revised")

    study.plan("[1e-3, 0.1, 1]", "[1e-3, 0.01, 0.1, 1]")
    study.amend()
    assert study.run(expect=None).code != 0
    assert "test a 0.01" not in study.calls
    assert study.verdicts("H1") == ("refuted", "pending", "deviated")
