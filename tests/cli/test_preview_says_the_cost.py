"""The preview says what a change costs, and each command that it offers does what it says."""

import shlex

import pytest

from prereg import Study

DRY_RUN = ("add", "entry", "--amends", 1, "--reason", "it's a plot", "--dry-run")


def paste(lab, alternative, expect=0):
    return lab(*shlex.split(alternative["command"])[1:], expect=expect)


def test_an_edit_after_results_can_be_reproduced_or_its_cells_kept(passed):
    passed.edit("score.py", "arm = ", "PLOT = True\narm = ")
    preview = passed(*DRY_RUN, "--json").json
    assert "unless these give the same rows again: scores[arm=base], scores[arm=warm]" in preview["cost"][0]
    keep, reproduce = preview["alternatives"]
    assert reproduce["command"] == "prereg run --entry 1"
    assert "keep 2 finished cells. Then it costs nothing" in keep["effect"]
    assert keep["command"] in passed(*DRY_RUN).out

    paste(passed, keep)
    assert "Nothing to run" in passed.run().text
    assert passed.verdicts("warm_enough") == ("passed", "passed", "confirmatory")


@pytest.mark.slow
def test_keeping_half_of_a_phase_is_not_offered_since_it_would_be_flagged(lab):
    lab.add()
    lab.run("--cell", "arm=base", expect=None)
    lab.edit("effects.py", "0.05", "0.3")
    reproduce, as_registered = lab(*DRY_RUN, "--json").json["alternatives"]
    assert reproduce["command"] == "prereg run --entry 1"
    assert lab(*DRY_RUN, "--json", "--keep", "scores").json["changes"][0]["flagged"]

    paste(lab, as_registered, expect=3)
    assert lab.verdicts("warm_enough") == ("failed", "failed", "confirmatory")


@pytest.mark.slow
def test_a_renamed_arm_is_said_to_await_its_cells_and_ends_unflagged(failed):
    failed.plan("[base, warm]", "[control, warm]")
    failed.plan("[warm, base]}, cluster", "[warm, control]}, cluster")
    failed.edit("score.py", "arm = sys.argv[1]", "arm = sys.argv[1].replace('control', 'base')")
    preview = failed(*DRY_RUN, "--json").json
    assert not any(change["flagged"] for change in preview["changes"])
    [rename] = [item for item in preview["alternatives"] if "run those cells again" in item["effect"]]

    failed.amend()
    paste(failed, rename, expect=3)
    assert failed.verdicts("warm_enough") == ("failed", "failed", "confirmatory")


def test_a_rename_beside_a_moved_threshold_is_promised_nothing(failed):
    failed.plan("[base, warm]", "[control, warm]")
    failed.plan("[warm, base]}, cluster", "[warm, control]}, cluster")
    failed.plan("0.15", "0.01")
    assert "only renames" not in failed(*DRY_RUN).out


def test_a_retry_says_so_first_and_its_advice_stays_out_of_the_record(failed):
    failed.plan("seed: 1", "seed: 2")
    shown = failed("add", "entry", "plan.yaml", "--dry-run")
    assert "flagged as retry" in shown.out.splitlines()[1]
    assert "--amends 1" in shown.out and "`follows: 1`" in shown.out
    assert "already entry" not in shown.text

    failed.add()
    assert "--amends" not in failed("audit").out + failed.read("PREREG.md")


def test_python_warns_of_the_cost_with_the_same_advice(failed, caplog):
    failed.plan("0.15", "0.01")
    Study(failed.root).add_entry(amends=1, reason="too strict")
    assert "flagged as recalibration, which makes warm_enough, H1 deviated" in caplog.text
    assert "`follows: 1`" in caplog.text


def test_a_smoke_run_on_the_real_inputs_says_which_decisions_it_has_fixed(lab):
    lab.add()
    assert "these decisions are now fixed: warm_enough." in lab.run("--smoke", expect=None).out
    lab.plan("0.15", "0.01")
    assert "flagged as recalibration" in lab(*DRY_RUN).out


def test_an_arm_that_needs_another_look_is_not_said_to_cost_nothing(lab):
    lab.write("test.txt", "the held-out prompts")
    lab.plan("phases:", "held_out: {test: test.txt}\nphases:")
    lab.plan("    table: scores.csv", "    opens: [test]\n    table: scores.csv")
    lab.add()
    lab.run(expect=3)
    lab.plan("[base, warm]", "[base, warm, cold]")
    shown = lab(*DRY_RUN).out
    assert "Nothing: no flag" not in shown and "another look at a held-out set" in shown


@pytest.mark.parametrize("name", ["scores", "ratings"])
def test_keeping_a_renamed_phase_is_refused_alike_under_both_names(failed, name):
    failed.plan("  scores:", "  ratings:")
    failed.plan("from: scores", "from: ratings")
    assert "has that name both before and after" in failed(*DRY_RUN, "--keep", name, expect=2).text


def test_amending_a_plan_whose_file_has_moved_says_to_name_the_file(failed):
    failed.git("mv", "plan.yaml", "warmth.yaml")
    failed.edit("warmth.yaml", "title: Warmth", "title: Kindness")
    assert "prereg add entry FILE --amends 1" in failed(*DRY_RUN, expect=2).text
    assert "Nothing: no flag" in failed(*DRY_RUN, "warmth.yaml").out
