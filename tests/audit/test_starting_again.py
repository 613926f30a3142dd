"""A new plan on known scores is flagged, and one on fresh scores is not."""

import random
import re

import pytest
from lab import FILE_PLAN, PLAN

RETRY = ("retry", True)
PRIOR = [("prior_results", True)]


def scores(seed, arms=("base", "warm")):
    rng = random.Random(seed)
    return [(arm, f"p{n}", rng.gauss(0, 1)) for arm in arms for n in range(200)]


def decide_on(lab, rows, plan=FILE_PLAN, names=("arm", "prompt", "score", "base", "warm")):
    """Register and run a plan of its own on these rows, under these names. Returns its deviations."""
    arm, prompt, score, base, warm = names
    entry = len(lab.files("entries")) + 1
    plan = plan.replace("scores.csv", f"FILE{entry}.csv").replace("scores", "PHASE")
    for old, new in zip(("arm", "prompt", "score", "base", "warm"), names, strict=True):
        plan = re.sub(rf"\b{old}\b", new, plan)
    renamed = {"base": base, "warm": warm}
    lab.write(
        f"FILE{entry}.csv",
        f"{arm},{prompt},{score}\n" + "".join(f"{renamed.get(a, a)},{p},{s}\n" for a, p, s in rows),
    )
    lab.write(f"{entry}.yaml", plan)
    lab.add(f"{entry}.yaml")
    lab.run(entry=entry, expect=None)
    return lab.deviations(entry)


def test_known_scores_are_caught_renamed_rescaled_and_cut_down_and_fresh_ones_are_not(lab):
    rows, names = scores(1), ("group", "item", "y", "control", "treated")
    assert decide_on(lab, rows) == []
    assert decide_on(lab, scores(2)) == []
    disguised = [
        (arm, prompt, round(100 * score)) for arm, prompt, score in random.Random(0).sample(rows, 300)
    ]
    assert decide_on(lab, disguised, names=names) == PRIOR


@pytest.mark.slow
def test_a_known_baseline_against_a_new_arm_is_honest_as_two_estimates_too(lab):
    rows = scores(1)
    decide_on(lab, rows)
    two = FILE_PLAN.replace(
        "compare: {arm: [warm, base]}, cluster: [prompt]}",
        "where: {arm: warm}}\n  old: {from: scores, mean: score, where: {arm: base}}",
    )
    assert decide_on(lab, rows[:200] + scores(2, ["warm"]), two.replace("lift >=", "lift - old >=")) == []
    assert (
        decide_on(
            lab,
            rows[:200] + scores(3, ["warm"]),
            two.replace("lift >= min_lift", "old < 1 or lift > 9"),
        )
        == PRIOR
    )


@pytest.mark.slow
def test_declared_reuse_is_existing_data_and_declaring_it_late_lifts_no_flag(failed):
    failed.plan("seed: 1", "seed: 1\nreuses: [1]")
    failed.add()
    failed.run(entry=2, expect=3)
    assert (failed.deviations(2), failed.verdicts("warm_enough", 2)[2]) == ([], "existing_data")
    failed.plan("reuses: [1]", "")
    failed.add()
    failed.run(entry=3, expect=3)
    failed.plan("seed: 1", "seed: 1\nreuses: [1]")
    failed.amend(3)
    assert failed.deviations(3) == [RETRY]


@pytest.mark.slow
def test_parallel_plans_are_listed_and_one_amended_after_anothers_results_is_flagged(lab):
    for _ in range(3):
        lab.add()
    lab.run(expect=3)
    lab.run(entry=2, expect=3)
    lab.plan("0.15", "0.01")
    lab.amend(3)
    lab.run(entry=3)
    assert [lab.deviations(entry) for entry in (1, 2, 3)] == [[], [], [RETRY, *PRIOR]]
    assert [item["entry"] for item in lab.audit(2)["related"]] == ["1", "3"]


def test_a_fresh_seed_is_a_retry_and_cannot_hide_the_earlier_failure(failed):
    failed.plan("seed: 1", "seed: 2")
    failed.edit("effects.py", "0.05", "0.3")
    failed.add()
    failed.run(entry=2)
    assert failed.deviations(2) == [RETRY]
    assert "1: warm_enough failed; H1 untested (same code)" in failed("audit", "--entry", 2).out


def test_plans_that_share_only_their_prompts_are_unrelated(lab):
    lab.write("prompts.txt", "hello")
    for entry, script in enumerate(("score.py warm", "probe.py"), 1):
        lab.write("plan.yaml", f"title: t\nphases: {{a: {{run: python {script}, inputs: [prompts.txt]}}}}")
        lab.add()
        lab.run(entry=entry)
    assert lab.audit(2)["related"] == []


@pytest.mark.slow
def test_known_scores_are_found_though_each_arm_came_from_another_plan(lab):
    for entry, arm in enumerate(("base", "warm"), 1):
        phases = PLAN[: PLAN.index("  probe:")].replace("[base, warm]", f"[{arm}]")
        lab.write("arm.yaml", phases.replace("Warmth", arm))
        lab.add("arm.yaml")
        lab.run(entry=entry)
    lab.plan("0.15", "0.01")
    lab.add()
    lab.run(entry=3)
    assert lab.deviations(3) == PRIOR


@pytest.mark.slow
def test_a_clone_recomputes_a_query_whose_input_stayed_local(lab):
    query = (
        "  doubled:\n    requires: [scores]\n    sql: select arm, prompt, 2 * score as score from scores\n"
    )
    lab.plan("  probe:\n", query + "    columns: {arm: text, prompt: text, score: number}\n  probe:\n")
    lab.plan("from: scores", "from: doubled")
    lab.add()
    lab.run(expect=3)
    lab.plan("seed: 1", "seed: 2")
    lab.add()
    lab.run(entry=2, expect=3)
    assert "whether its scores were known" in lab.clone()("verify", "--recompute").text
