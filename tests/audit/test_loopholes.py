"""Ways to an unearned pass that come close to honest work, each beside the honest work."""

import shutil

import pytest
from lab import FILE_PLAN, Lab

RECALIBRATION, METHOD, REPAIR = ("recalibration", True), ("method", True), ("repair", False)
COPY = "  copy: {run: python probe.py, table: answers.csv, columns: {arm: text, agreed: boolean}}\n"
FILTER = """\
import os, sys
dropped = open(sys.argv[1]).read().split()
lines = open(os.environ["PREREG_IN_SCORES"] + "/scores.csv").readlines()
with open(os.environ["PREREG_OUT"] + "/t.csv", "w") as out:
    out.writelines(line for line in lines if line.split(",")[1] not in dropped)
"""


@pytest.mark.parametrize(("threshold", "found"), [("0.15", [REPAIR]), ("0.01", [RECALIBRATION, REPAIR])])
def test_scores_under_the_wrong_table_name_are_results_but_naming_them_is_a_repair(lab, threshold, found):
    lab.plan("table: scores.csv", "table: results.csv")
    lab.add()
    lab.run(expect=1)
    lab.plan("table: results.csv", "table: scores.csv")
    lab.plan("0.15", threshold)
    lab.amend()
    lab.run(expect=None)
    assert (lab.deviations(), lab.verdicts("warm_enough")[0]) == (found, "failed")
    assert lab.calls.count("scores warm") == 1


@pytest.mark.parametrize("unpinned", [False, True])
def test_an_exclusion_list_written_after_the_scores_is_a_change_of_method(lab, unpinned):
    lab.write("f.py", FILTER)
    columns = "table: t.csv, columns: {arm: text, prompt: text, score: number}"
    lab.plan("  probe:", f"  kept: {{requires: [scores], run: python f.py drop.txt, {columns}}}\n  probe:")
    lab.plan("from: scores", "from: kept")
    lab.add()
    lab.run(expect=1)
    lab.write("drop.txt", "p1 p2")
    assert "would use drop.txt" in lab.run(expect=4).err
    if unpinned:
        lab.plan("f.py drop.txt,", "f.py drop.txt, unpinned: [drop.txt],")
    lab.amend()
    lab.run(expect=3)
    assert lab.deviations() == [METHOD]


def test_a_typo_below_scores_that_the_phase_does_not_pass_on_is_a_repair(lab):
    lab.edit("effects.py", "0.05", "0.3")
    lab.plan("[warm_enough]", "[warm_enough, scores]")
    lab.edit("probe.py", "import os", "import so")
    lab.add()
    lab.run(expect=1)
    lab.edit("probe.py", "import so", "import os")
    lab.amend()
    lab.run()
    assert (lab.deviations(), lab.verdicts("H1")[2]) == ([REPAIR], "confirmatory")


def test_unpinning_a_file_that_the_script_turned_out_to_write_is_a_repair(lab):
    lab.write("last.txt", "from a try by hand")
    lab.edit(
        "score.py",
        "sys.exit",
        "def keep(name): os.system(f'echo {arm} > {name}')\nkeep('last.txt')\nsys.exit",
    )
    lab.add()
    assert "`unpinned`" in lab.run(expect=4).err
    lab.plan("    table: scores.csv", "    unpinned: [last.txt]\n    table: scores.csv")
    lab.amend()
    lab.run(expect=3)
    assert (lab.deviations(), lab.verdicts("warm_enough")[2]) == ([REPAIR], "confirmatory")


def test_a_custom_statistics_helper_cannot_be_written_after_the_scores(lab):
    lab.write("stats.py", "from later import g")
    lab.plan("mean: score,", "custom: [score], function: 'stats.py:g',")
    lab.add()
    lab.run(expect=1)
    lab.write("later.py", "def g(x): return 10 * x.mean()")
    assert "would use later.py" in lab.run(expect=4).err


def test_a_helper_above_the_study_in_its_repository_is_pinned(tmp_path, lab):
    outer = Lab(tmp_path / "outer")
    outer.write("lib/effects.py", "LIFT = 0.05\n")
    outer.write("notes.txt", "")
    outer.git("init", "-q")
    outer.git("add", ".")
    outer.git("commit", "-qm", "A library")
    outer("init", "study")
    study = Lab(outer.root / "study")
    for name in ("plan.yaml", "score.py", "probe.py"):
        shutil.copy(lab.root / name, study.root)
    study.edit("score.py", "from effects", "sys.path.append('../lib')\nfrom effects")
    study.add()
    outer.write("notes.txt", "changed")
    study.run(expect=3)
    assert list(study.audit()["changed_files"]) == ["../notes.txt"]
    outer.edit("lib/effects.py", "0.05", "0.3")
    assert "../lib/effects.py is not the file" in study.run(expect=4).err
    study.amend()
    assert "effects" not in outer.git("status", "--porcelain").replace("__pycache__", "")


def test_a_threshold_cannot_take_an_old_estimates_name(failed):
    failed.plan("  lift:", "  gain:")
    failed.plan("pass: lift", "pass: gain")
    failed.plan("thresholds:", "thresholds:\n  lift: 1")
    assert "old rules still mean that" in failed.amend(expect=2).err


def test_ungating_a_phase_is_flagged_even_with_no_verdict_below_it(lab):
    lab.write("plan.yaml", FILE_PLAN)
    lab.write("scores.csv", "arm,prompt,score\nbase,a,0\nwarm,a,0\n")
    lab.add()
    lab.run(expect=3)
    lab.plan("    requires: [warm_enough]\n", "")
    lab.amend()
    assert (lab.deviations(), lab.audit()["standing"]) == ([RECALIBRATION], "deviated")
    assert "after results of scores" in lab("audit").out


def test_the_blocked_work_under_a_new_name_is_flagged(failed):
    failed.plan("estimates:", f"{COPY}estimates:")
    failed.amend()
    assert failed.deviations() == [RECALIBRATION]


def test_a_new_hypothesis_cannot_step_round_a_gate_that_was_left_undecided(lab):
    lab.plan("[base, warm]}", "[base, warm, cold]}")
    lab.add()
    lab.run("--cell", "arm=warm")
    lab.plan(
        "estimates:", f"{COPY.replace('.py', '.py again')}estimates:\n  again: {{from: copy, mean: agreed}}"
    )
    lab.write(
        "plan.yaml", lab.read("plan.yaml") + "  H2: {requires: [], outcomes: {a: again > 0, b: otherwise}}"
    )
    lab.amend()
    lab.run("--phase", "copy")
    assert lab.verdicts("H2") == ("a", "a", "exploratory")


def test_known_scores_recast_by_a_query_are_prior_results(failed):
    query = "select prompt, sum(if(arm = 'warm', score, -score)) as gain from scores group by prompt"
    failed.plan("  probe:", f'  gains: {{requires: [scores], sql: "{query}"}}\n  probe:')
    failed.plan("from: scores, mean: score, compare: {arm: [warm, base]}", "from: gains, mean: gain")
    failed.plan("0.15", "0.01")
    failed.add()
    failed.run(entry=2)
    assert failed.deviations(2) == [("prior_results", True)]


def test_moving_a_file_away_and_back_does_not_make_it_new(lab):
    lab.write("plan.yaml", FILE_PLAN)
    file = lab.write("scores.csv", "arm,prompt,score\nbase,a,0\nwarm,a,1\n")
    lab.add()
    file.rename(lab.root / "aside")
    lab.plan("title: From", "title: Still from")
    lab.amend()
    (lab.root / "aside").rename(file)
    lab.run()
    assert lab.verdicts("warm_enough")[2] == "existing_data"


def test_an_ignored_first_table_stays_out_of_git_after_the_phase_turns_public(lab):
    lab.write(".gitignore", "scores.csv\n")
    lab.write("plan.yaml", FILE_PLAN)
    for name in ("scores", "public"):
        lab.write(f"{name}.csv", f"arm,prompt,score\nbase,{name},0\nwarm,{name},0\n")
    lab.add()
    lab.run(expect=3)
    lab.plan("scores.csv", "public.csv")
    lab.plan("estimates:", "estimates:\n  level: {from: scores, mean: score}")
    lab.amend()
    lab.run(expect=3)
    assert len(list((lab.root / "artifacts/shared").rglob("*.parquet"))) == 1


def test_a_hypothesis_added_after_a_flagged_change_is_registered_with_that_change(lab):
    lab.plan("[base, warm]}", "[base, warm], seed: [1]}")
    lab.add()
    lab.run(expect=3)
    lab.plan("seed: [1]", "seed: [1, 2]")
    lab.amend()
    lab.plan("[base, warm],", "[base, warm, cold],")
    lab.plan("estimates:", "estimates:\n  chill: {from: scores, mean: score, where: {arm: cold}}")
    lab.write(
        "plan.yaml", lab.read("plan.yaml") + "  H2: {requires: [], outcomes: {a: chill < 1, b: otherwise}}\n"
    )
    lab.write("plan.yaml", lab.read("plan.yaml") + "  H3: {outcomes: {a: chill < 1, b: otherwise}}\n")
    lab.amend()
    lab.run(LUCK=1)
    assert lab.verdicts("H2")[:2] == ("a", "a")
    assert lab.verdicts("H3") == ("untested", "a", "deviated")


def test_a_declared_column_that_flows_through_a_query_is_no_rerun(lab):
    lab.plan("  probe:", "  kept: {requires: [scores], sql: select * from scores}\n  probe:")
    lab.plan("from: scores", "from: kept")
    lab.add()
    lab.run(expect=3)
    lab.plan("prompt: text, score: number}", "prompt: text, score: number, reply: text}")
    lab.amend()
    lab.run(expect=3)
    assert lab.deviations() == [("extension", False)]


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


def test_amending_in_a_clone_keeps_the_pins_of_files_that_are_not_there(lab):
    lab.write("prompts.txt", "a")
    lab.write("data/more.txt", "b")
    lab.edit("score.py", "rng =", "open('prompts.txt')\nrng =")
    lab.plan("    table: scores.csv", "    inputs: [data]\n    table: scores.csv")
    lab.add()
    lab.run(expect=3)
    clone = lab.clone()
    clone.plan("title: Warmth", "title: Warmer")
    clone.amend()
    assert (clone.deviations(), clone.states()["scores"]) == ([], "done")
