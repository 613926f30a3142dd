"""A setting of a `uses` phase may be chosen by a sweep."""

import pytest

pytestmark = pytest.mark.slow

PLAN = """\
title: The scale that gives the most
phases:
  replies: {file: replies.csv, columns: {id: text, arm: text}}
  sweep:
    uses: length
    with: {from: replies, text: reply, scale: "{scale}"}
    matrix: {scale: [1, 3, 2]}
  best: {requires: [sweep], choose: scale, highest: length}
  measured:
    uses: length
    with: {from: replies, text: reply, scale: "{best.scale}"}
estimates:
  swept: {from: sweep, mean: length, where: {scale: 1}}
  tuned: {from: measured, mean: length}
"""


def test_the_phase_runs_with_the_chosen_setting(study):
    study.write("plan.yaml", PLAN)
    study.add()
    study.run("--dry-run")
    study.run()
    estimates = study.audit()["estimates"]
    assert estimates["tuned"][0]["value"] == pytest.approx(3 * estimates["swept"][0]["value"])


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ([('scale: "{best.scale}"', 'step: "{best.scale}"'), ("[1, 3, 2]", "[1, 2.5]")], "with.step"),
        ([('reply, scale: "{best.scale}"', '"{best.scale}"')], "only a number or a switch"),
        ([('"{best.scale}"', '"{best.scale}0"')], "alone as a setting"),
    ],
)
def test_a_candidate_that_the_setting_could_not_take_is_refused_at_registration(study, edits, message):
    study.write("plan.yaml", PLAN)
    for edit in edits:
        study.plan(*edit)
    assert message in " ".join(study.add(expect=2).text.split())
