"""The results tables have the recorded numbers, in the form in which a paper prints them."""

import re

import pytest

from prereg.analyses.estimate import Value
from prereg.report.documents.result_tables import _cells


@pytest.mark.parametrize(
    ("numbers", "texts"),
    [
        ((0.5, 0.25, 0.75), ["0.500", "[0.250, 0.750]"]),
        ((1000.21, 1000.104, 1000.316), ["1000.21", "[1000.10, 1000.32]"]),
        ((-0.2, -0.4, -0.00004), ["−0.200", "[−0.400, −4e−05]"]),
        ((2.5e-9, 1e-9, 4e-9), ["2.5e−09", "[1e−09, 4e−09]"]),
        ((None, None, None), ["unknown", ""]),
    ],
)
def test_a_number_keeps_its_sign_and_shows_its_interval(numbers, texts):
    value = Value(group={}, **dict(zip(("value", "low", "high"), numbers, strict=True)))
    assert _cells([value], is_a_test=False)[0][:2] == texts


@pytest.mark.slow
def test_groups_come_in_the_plans_order_with_their_own_numbers(wide_study):
    text = wide_study("report", "--format", "results").out
    assert "| model | warm | base |" in text and "| Estimate | Value | Interval | p | n |" in text
    assert text.index("Qwen3-9B") < text.index("Qwen3-10B")
    assert "gap is the mean of loss, warm minus base, by model, with 95% intervals over item." in text
    [gap] = [item for item in wide_study.audit()["estimates"]["gap"] if item["group"]["model"] == "Qwen3-7B"]
    assert "| Qwen3-7B | {value:.3f} | \\[{low:.3f}, {high:.3f}\\] |".format(**gap) in text


@pytest.mark.slow
def test_after_a_rerun_the_registered_interval_comes_before_the_latest(failed):
    failed.run("--rerun", "scores", "--reason", "again", LUCK=0.3)
    audit = failed.audit()
    text = failed("report", "--format", "results").out
    rows = re.findall(r"^\| lift \| (\S+) \| \\\[(\S+), (\S+)\\\]", text, re.MULTILINE)
    values = audit["registered_estimates"]["lift"] + audit["estimates"]["lift"]
    assert [[float(number) for number in row] for row in rows] == [
        pytest.approx([value["value"], value["low"], value["high"]], abs=0.001) for value in values
    ]
    assert text.startswith("Entry 1: the values as registered") and "not all are as registered" in text


@pytest.mark.slow
def test_a_caption_names_the_estimates_that_were_added_after_work_had_begun(passed):
    assert "after work had begun" not in passed("report", "--format", "results").out
    passed.plan("estimates:\n", "estimates:\n  spread: {from: scores, sd: score}\n")
    passed.amend()
    passed.run()
    assert "Added or changed after work had begun: spread." in passed("report", "--format", "results").out
