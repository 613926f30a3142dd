"""An audit repeats nothing, and shows no number that nobody asked for."""

import pytest

from prereg import Study

PLAN = """\
title: Once
phases:
  sweep:
    run: python score.py {arm}
    matrix: {arm: [base, warm]}
    table: scores.csv
    columns: {prompt: text, score: number}
  best: {requires: [sweep], choose: arm, highest: score}
  final: {run: "python score.py {best.arm}", table: scores.csv, columns: {score: number}}
estimates:
  level: {from: sweep, mean: score, by: [arm], cluster: [prompt]}
  lift: {from: sweep, mean: score, compare: {arm: [warm, base]}, cluster: [prompt]}
  last: {from: final, mean: score, cluster: rows}
hypotheses:
  H1: {outcomes: {warm: last > 0, cold: otherwise}}
"""


@pytest.fixture
def study(lab):
    lab.write("plan.yaml", PLAN)
    return lab


@pytest.mark.slow
def test_a_choice_that_stayed_the_same_has_no_earlier_one_and_a_standing_comes_once(study):
    study.add()
    study.run("--phase", "sweep", "--phase", "best")
    study.plan("[base, warm]", "[base, warm, cold]")
    study.amend()
    study.run()
    text = " ".join(study("audit", "--no-diagnostics").out.split())
    assert "arm=warm was chosen" in text and "earlier" not in text.lower()
    assert text.count("the rules came before the results") == 1


@pytest.mark.slow
@pytest.mark.parametrize(("rule", "tested"), [("last > 0", ["lift"]), ("last.p < 0.05", ["lift", "last"])])
def test_only_a_comparison_or_what_a_rule_tests_shows_a_p_value(study, rule, tested):
    study.plan("last > 0", rule)
    study.add()
    rows = study.run().out.partition("Estimates\n")[2].partition("\n\n")[0].splitlines()
    assert [row.split()[0] for row in rows if "p = " in row] == tested
    assert study.read("PREREG.md").count("| p = ") == len(tested)


def test_a_report_names_an_estimates_method_once_and_the_terminal_only_its_units(study):
    study.plan("  lift:", "  # lift:")
    study.add()
    terminal = study.run().out
    [(design, method)] = {(item["design"], item["method"]) for item in study.audit()["estimates"]["level"]}
    assert terminal.count(design) == 1 and f"{design}, {method}" not in terminal
    assert Study(study.root).report().render("html").count(f"{design}, {method}") == 1
