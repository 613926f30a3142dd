"""Renaming, ungating or recasting work does not get it past a gate unflagged."""

import pytest
from lab import FILE_PLAN

RECALIBRATION = ("recalibration", True)
COPY = "  copy: {run: python probe.py, table: answers.csv, columns: {arm: text, agreed: boolean}}\n"


def test_a_threshold_cannot_take_an_old_estimates_name(failed):
    failed.plan("  lift:", "  gain:")
    failed.plan("pass: lift", "pass: gain")
    failed.plan("thresholds:", "thresholds:\n  lift: 1")
    assert "old rules still mean that" in failed.amend(expect=2).err


@pytest.mark.slow
def test_ungating_a_phase_is_flagged_even_with_no_verdict_below_it(lab):
    lab.write("plan.yaml", FILE_PLAN)
    lab.write("scores.csv", "arm,prompt,score\nbase,a,0\nwarm,a,0\n")
    lab.add()
    lab.run(expect=3)
    lab.plan("    requires: [warm_enough]\n", "")
    lab.amend()
    assert (lab.deviations(), lab.audit()["standing"]) == ([RECALIBRATION], "deviated")
    assert "after attempts at scores" in lab("audit").out


def test_the_blocked_work_under_a_new_name_is_flagged(failed):
    failed.plan("estimates:", f"{COPY}estimates:")
    failed.amend()
    assert failed.deviations() == [RECALIBRATION]


@pytest.mark.slow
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


@pytest.mark.slow
def test_known_scores_recast_by_a_query_are_prior_results(failed):
    query = "select prompt, sum(if(arm = 'warm', score, -score)) as gain from scores group by prompt"
    failed.plan("  probe:", f'  gains: {{requires: [scores], sql: "{query}"}}\n  probe:')
    failed.plan("from: scores, mean: score, compare: {arm: [warm, base]}", "from: gains, mean: gain")
    failed.plan("0.15", "0.01")
    failed.add()
    failed.run(entry=2)
    assert failed.deviations(2) == [("retry", True), ("prior_results", True)]


@pytest.mark.slow
def test_a_hypothesis_added_after_a_flagged_change_is_registered_with_that_change(lab):
    lab.plan("[base, warm]}", "[base, warm], seed: [1]}")
    lab.plan("cluster: [prompt]", "cluster: [prompt], fixed: [seed]")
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
