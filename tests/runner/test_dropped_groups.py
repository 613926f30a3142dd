"""With `if_failed: drop`, a group that fails its gate leaves the claims that pool the groups."""

import pytest

pytestmark = pytest.mark.slow

PLAN = """\
title: Three families
phases:
  check:
    file: "{family}_check.csv"
    matrix: &families {family: [a, b, c]}
    columns: {ok: number}
  probe:
    requires: [works]
    file: "{family}_probe.csv"
    matrix: *families
    columns: {score: number}
estimates:
  ok: {from: check, mean: ok, by: [family]}
  pooled: {from: probe, mean: score}
  each: {from: probe, mean: score, by: [family]}
gates:
  works: {pass: ok >= 0.5, if_failed: drop}
hypotheses:
  pool: {outcomes: {supported: pooled > 1.4, refuted: otherwise}}
  every: {outcomes: {supported: all(each > 0), refuted: otherwise}}
  apart: {outcomes: {supported: each > 0, refuted: otherwise}}
  named: {outcomes: {supported: 'each["c"] < 0', refuted: otherwise}}
"""


def run(lab, checks, plan=PLAN):
    lab.write("plan.yaml", plan)
    for family, ok, score in zip("abc", checks, (1, 2, -9), strict=True):
        lab.write(f"{family}_check.csv", f"ok\n{ok}\n")
        lab.write(f"{family}_probe.csv", f"score\n{score}\n")
    lab.add()
    lab.run(expect=3)


def test_the_other_groups_are_pooled_and_the_failed_one_is_still_reported(lab):
    run(lab, [1, 1, 0])
    audit = lab.audit()
    assert audit["estimates"]["pooled"][0]["value"] == 1.5
    verdicts = {name: item["registered"] for name, item in audit["hypotheses"].items()}
    assert verdicts == {"pool": "supported", "every": "supported", "apart": "mixed", "named": "undecidable"}
    assert [group["registered"] for group in audit["hypotheses"]["apart"]["groups"]][2] == "untested"
    for format in ("model-card", "results"):
        text = lab("report", "--format", format).out
        assert "It failed for c;" in text and "pool the groups go on without those that failed" in text
    lab("audit", "--strict")
    lab("verify", "--recompute")


@pytest.mark.parametrize("checks", [[0, 0, 0], [1, 1, "nan"]])
def test_nothing_is_pooled_if_every_group_fails_or_one_is_undecidable(lab, checks):
    run(lab, checks)
    assert lab.verdicts("pool")[:2] == ("untested", "untested")


def test_deciding_to_drop_a_group_after_it_failed_is_flagged(lab):
    run(lab, [1, 1, 0], PLAN.replace(", if_failed: drop", ""))
    lab.plan("ok >= 0.5", "ok >= 0.5, if_failed: drop")
    lab.amend()
    lab.run(expect=3)
    assert lab.verdicts("pool") == ("untested", "supported", "deviated")


def test_an_override_brings_the_group_back_into_the_current_verdict_only(lab):
    run(lab, [1, 1, 0])
    lab.override("works")
    lab.run()
    assert lab.verdicts("pool") == ("supported", "refuted", "deviated")


def test_only_a_gate_by_group_can_drop(lab):
    lab.write("plan.yaml", PLAN.replace("ok >= 0.5", "all(ok >= 0.5)"))
    assert "decided by one column's groups" in " ".join(lab.add(expect=2).text.split())
