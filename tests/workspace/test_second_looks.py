"""What an audit adds from the tables: signs of a long tail, and what newer methods would decide."""

import random

import pytest
from msgspec.structs import replace

from prereg.registry.resolver import plan as plan_resolver

PLAN = """\
title: A second look
phases:
  t: {file: t.csv, columns: {COLUMNS}}
estimates:
  x: {from: t, ESTIMATE}
hypotheses:
  H1: {claim: It is rare., outcomes: {supported: x.high < 0.01, open: otherwise}}
"""


def register(lab, columns, estimate, rows):
    header = ",".join(declaration.split(":")[0] for declaration in columns.split(", "))
    lab.write("t.csv", "\n".join([header, *rows]))
    lab.write("plan.yaml", PLAN.replace("COLUMNS", columns).replace("ESTIMATE", estimate))
    lab.add()


@pytest.mark.parametrize("diverged", [0, 3])
def test_a_seed_that_stands_apart_is_pointed_out(lab, diverged):
    rng = random.Random(0)
    rows = [f"{seed},{rng.gauss(diverged * (seed == 2), 0.1)}" for seed in range(6)]
    register(lab, "seed: integer, loss: number", "mean: loss, cluster: [seed]", rows)
    lab.run()
    text = " ".join(lab("audit", "--entry", 1).text.split())
    assert ("x has a long tail" in text and "one seed of 6 makes 99%" in text) == bool(diverged)


def test_a_verdict_of_version_1_stands_and_the_audit_says_what_version_2_gives(lab, monkeypatch):
    resolve = plan_resolver.resolve_estimates

    def as_the_first_release_did(*arguments):
        return {name: replace(estimate, auto_version=1) for name, estimate in resolve(*arguments).items()}

    rows = [f"p{prompt},{prompt + rollout == 0}" for prompt in range(100) for rollout in range(10)]
    with monkeypatch.context() as patch:
        patch.setattr(plan_resolver, "resolve_estimates", as_the_first_release_did)
        register(lab, "prompt: text, broke: boolean", "rate: broke, cluster: [prompt]", rows)
    lab.run()
    lab.plan("A second look", "Another title")
    lab.amend()
    audit = lab.audit(options=())
    assert audit["hypotheses"]["H1"]["current"] == "supported" and lab.deviations() == [("wording", False)]
    assert any("Under version 2 it would be open" in warning for warning in audit["warnings"])

    lab.plan("cluster: [prompt]", "cluster: [prompt], version: 2")
    lab.amend()
    lab.run()
    assert lab.verdicts("H1")[:2] == ("supported", "open")
    lab("verify", "--recompute")
