"""Repairs and extensions that cannot move a verdict are not flagged, though they come after results."""

import pytest

RECALIBRATION = ("recalibration", True)
METHOD = ("method", True)
REPRODUCED = ("method", False)
REPAIR = ("repair", False)
COPY = "  copy: {run: python probe.py, table: answers.csv, columns: {arm: text, agreed: boolean}}\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("threshold", "found"), [("0.15", [REPRODUCED]), ("0.01", [RECALIBRATION, REPRODUCED])]
)
def test_scores_under_the_wrong_table_name_are_results_but_naming_them_is_free(lab, threshold, found):
    lab.plan("table: scores.csv", "table: results.csv")
    lab.add()
    lab.run(expect=1)
    lab.plan("table: results.csv", "table: scores.csv")
    lab.plan("0.15", threshold)
    lab.amend()
    lab.run(expect=None)
    assert (lab.deviations(), lab.verdicts("warm_enough")[0]) == (found, "failed")
    assert lab.calls.count("scores warm") == 1


@pytest.mark.slow
def test_a_typo_below_scores_that_the_phase_does_not_pass_on_is_a_repair(lab):
    lab.edit("effects.py", "0.05", "0.3")
    lab.plan("[warm_enough]", "[warm_enough, scores]")
    lab.edit("probe.py", "import os", "import so")
    lab.add()
    lab.run(expect=1)
    lab.edit("probe.py", "import so", "import os")
    lab.amend()
    lab.run()
    assert (lab.deviations(), lab.verdicts("H1")[2]) == ([REPAIR], "revised")


@pytest.mark.slow
def test_unpinning_a_file_that_the_script_turned_out_to_write_is_a_repair(lab):
    lab.write("last.txt", "from a try by hand")
    lab.edit(
        "score.py",
        "sys.exit",
        "def keep(name): os.system(f'echo {arm} > {name}; cat {name}')\nkeep('last.txt')\nsys.exit",
    )
    lab.add()
    assert "`unpinned`" in lab.run(expect=4).err
    lab.plan("    table: scores.csv", "    unpinned: [last.txt]\n    table: scores.csv")
    lab.amend()
    lab.run(expect=3)
    assert (lab.deviations(), lab.verdicts("warm_enough")[2]) == ([REPAIR], "revised")


@pytest.mark.slow
def test_a_declared_column_that_flows_through_a_query_is_no_rerun(lab):
    lab.plan("  probe:", "  kept: {requires: [scores], sql: select * from scores}\n  probe:")
    lab.plan("from: scores", "from: kept")
    lab.add()
    lab.run(expect=3)
    lab.plan("prompt: text, score: number}", "prompt: text, score: number, reply: text}")
    lab.amend()
    lab.run(expect=3)
    assert lab.deviations() == [("extension", False)]


@pytest.mark.slow
def test_changing_the_input_of_an_arm_that_nothing_reads_is_not_flagged(lab):
    for arm in ("base", "warm", "cold"):
        lab.write(f"p/{arm}.txt", arm)
    lab.plan("[base, warm]}", "[base, warm, cold]}\n    inputs: ['p/{arm}.txt']")
    lab.add()
    lab.run(expect=3)
    for arm, found in (("cold", [("method", False)]), ("warm", [("method", False), METHOD])):
        lab.write(f"p/{arm}.txt", "changed")
        lab.amend()
        lab.run(expect=None, LUCK=1)
        assert (lab.deviations(), lab.calls[-1 - (arm == "warm")]) == (found, f"scores {arm}")


def test_a_gate_for_a_follow_up_leaves_a_finished_hypothesis_alone(passed):
    passed.plan("estimates:", f"{COPY}estimates:\n  again: {{from: copy, mean: agreed}}")
    passed.plan("gates:", "gates:\n  second: {pass: again > 0.9}")
    passed.amend()
    passed.run(expect=3)
    assert passed.verdicts("H1") == ("supported", "supported", "confirmatory")


@pytest.mark.slow
def test_expected_rows_may_grow_with_an_added_arm(lab):
    lab.plan("rows_per_cell: 20", "rows: 40")
    lab.add()
    lab.run(expect=3)
    lab.plan("[base, warm]}", "[base, warm, cold]}")
    lab.plan("rows: 40", "rows: 60")
    lab.amend()
    lab.run(expect=3)
    assert lab.deviations() == [("extension", False)]


def test_a_rerun_that_crashes_at_once_withdraws_nothing(lab):
    lab.edit("score.py", "rng =", "assert 'CRASH' not in os.environ\nrng =")
    lab.add()
    lab.run(expect=3)
    lab.run("--rerun", "scores", "--reason", "a check", expect=1, CRASH=1)
    assert (lab.verdicts("warm_enough")[1], lab.states()["scores"]) == ("failed", "done")


@pytest.mark.slow
@pytest.mark.parametrize(("value", "standing"), [("{lift + ", "confirmatory"), ("{2 * lift + ", "deviated")])
def test_a_renamed_column_is_judged_by_its_rows(passed, value, standing):
    passed.edit("score.py", "prompt,score,", "prompt,warmth,")
    passed.edit("score.py", "{lift + ", value)
    passed.plan("score: number", "warmth: number")
    passed.plan("mean: score", "mean: warmth")
    passed.amend()
    passed.run()
    assert passed.verdicts("warm_enough")[2] == standing


@pytest.mark.slow
@pytest.mark.parametrize(
    "edits",
    [
        [("score: number", "score: {type: number, field: warmth}")],
        [("score: number", "warmth: number"), ("mean: score", "mean: warmth")],
    ],
)
def test_naming_a_column_that_the_plan_had_misnamed_is_a_repair(lab, edits):
    lab.edit("effects.py", "0.05", "0.3")
    lab.edit("score.py", "prompt,score,", "prompt,warmth,")
    lab.add()
    lab.run(expect=2)
    for old, new in edits:
        lab.plan(old, new)
    lab.amend()
    lab.run()
    assert REPAIR in lab.deviations()
    assert lab.verdicts("warm_enough") == ("passed", "passed", "revised")


@pytest.mark.slow
def test_taking_another_column_after_one_bad_value_is_flagged(lab):
    lab.edit("score.py", "prompt,score,reply", "prompt,score,other")
    lab.edit("score.py", "an undeclared reply", "{10 * lift + prompt / 100}")
    lab.edit("score.py", "sys.exit", "print('p20,oops,1', file=open(out.name, 'a'))\nsys.exit")
    lab.add()
    lab.run(expect=2)
    lab.plan("score: number", "score: {type: number, field: other}")
    lab.amend()
    lab.run(expect=None)
    assert METHOD in lab.deviations()


@pytest.mark.slow
@pytest.mark.parametrize(("column", "found"), [("mean_score", REPAIR), ("bonus", METHOD)])
def test_of_several_columns_only_the_one_that_prereg_guessed_is_a_repair(lab, column, found):
    lab.edit("score.py", "prompt,score,reply", "prompt,mean_score,bonus")
    lab.edit("score.py", "an undeclared reply", "{10 * lift + prompt / 100}")
    lab.add()
    assert "Reading score from mean_score would be a repair" in lab.run(expect=2).err
    lab.plan("score: number", f"score: {{type: number, field: {column}}}")
    lab.amend()
    assert lab.deviations() == [found]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text", "field"),
    [
        ("t.csv", "item;mean_score\na;1\nb;2\n", "mean_score"),
        ("t.csv", "Results,\nitem,mean_score\na,1\nb,2\n", "mean_score"),
        ("t.json", '{"n": 1, "rows": [{"item": "a", "mean_score": 1.5}]}', "mean_score"),
        ("t.jsonl", '{"item": "a", "n": 3, "judge": {"score": 1.5}}\n', "judge.score"),
    ],
    ids=["semicolons", "title", "document", "nested"],
)
def test_a_missing_column_is_guessed_among_those_of_the_table_however_it_is_saved(lab, name, text, field):
    lab.write(name, text)
    lab.write("copy.sh", f'cp {name} "$PREREG_OUT"')
    phase = f"{{run: sh copy.sh, table: {name}, columns: {{item: text, score: number}}}}"
    lab.write("plan.yaml", f"title: t\nphases: {{a: {phase}}}")
    lab.add()
    assert f"Reading score from {field} would be a repair" in lab.run(expect=2).err
