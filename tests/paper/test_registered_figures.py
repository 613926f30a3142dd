"""A plan's figures are checked at registration, drawn from what is stored, and cannot be dropped unseen."""

import re

import numpy as np
import pytest

import prereg
from prereg.analyses.estimate import Estimate
from prereg.analyses.estimation.histograms import histograms
from prereg.artifacts.engine import connect
from prereg.report.figures.canvas import drawing
from prereg.report.figures.promised import plots
from prereg.report.figures.promised.gathering import promised_figures
from prereg.workspace.workspace import Workspace

FIGURES = """\
figures:
  main: {bars: lift}
  spread: {distribution: score, from: scores, by: [arm]}
  later: {bars: agreement}
"""


def promise(lab, figures=FIGURES):
    lab.write("plan.yaml", lab.read("plan.yaml") + figures)


def gathered(lab):
    workspace = Workspace(lab.root)
    [lineage_audit] = workspace.lineage_audits().values()
    return {figure.name: figure for figure in promised_figures(workspace, lineage_audit)}


@pytest.fixture
def ran(lab):
    """The gate has failed, so `later` has no values."""
    promise(lab)
    lab.add()
    lab.run(expect=3)
    return lab


@pytest.mark.parametrize(
    ("figure", "complaint"),
    [
        ("{bars: lfit}", "lfit is not an estimate. Did you mean lift?"),
        ("{bars: lift, curve: lift}", "exactly one of"),
        ("{bars: lift, by: arm}", "go with `distribution`"),
        ("{bars: lift, color: arm}", "arm is not a column that tells"),
        ("{bars: means, labels: {wram: Warm}}", "shows no wram. Did you mean warm?"),
        ("{curve: means}", "a curve needs `over`"),
        ("{curve: lift, over: arm}", "lift has no value for each arm"),
        ("{curve: means, over: arm}", "a curve runs over numbers"),
        ("{scatter: lift}", "two different estimates"),
        ("{scatter: [lift, means]}", "Give them the same `by`"),
        ("{distribution: score}", "needs `from`"),
        ("{distribution: score, from: score}", "Did you mean scores?"),
        ("{distribution: scroe, from: scores}", "declares no column scroe"),
        ("{distribution: prompt, from: scores}", "prompt is text"),
        ("{distribution: score, from: scores, by: ram}", "declares no column ram"),
        ("{distribution: score, from: scores, where: {arm: hot}}", "lists no arm hot"),
    ],
)
def test_a_mistake_is_refused_at_registration(lab, figure, complaint):
    lab.plan("estimates:\n", "estimates:\n  means: {from: scores, mean: score, by: [arm]}\n")
    promise(lab, f"figures:\n  main: {figure}\n")
    error = " ".join(lab.add(expect=2).err.split())
    assert "line 31: figures.main" in error and complaint in error


@pytest.mark.slow
def test_a_plan_without_figures_is_stored_as_before(lab):
    lab.add()
    assert "figures" not in lab.files("entries")[0].read_text()


@pytest.mark.slow
def test_a_figure_that_is_dropped_before_any_run_is_a_plain_amendment(lab):
    promise(lab)
    lab.add()
    lab.plan("  main: {bars: lift}\n", "")
    lab.amend()
    assert lab.deviations() == [] and list(gathered(lab)) == ["spread", "later"]


@pytest.mark.slow
def test_restyling_and_renaming_after_results_are_free(ran):
    ran.plan("main: {bars: lift}", "first: {bars: lift, caption: The lift, labels: {lift: Gain}}")
    ran.plan("by: [arm]}", "by: [arm], color: arm}")
    ran.amend()
    ran.write("plan.yaml", re.sub(r"\blift\b", "gain", ran.read("plan.yaml")))
    ran.amend()
    assert set(ran.deviations()) == {("wording", False)}
    assert ran.audit()["standing"] == "confirmatory"
    figures = gathered(ran)
    assert list(figures) == ["first", "spread", "later"]
    assert figures["spread"].notes == ["Entry 2 restyled this figure after results."]


@pytest.mark.slow
def test_a_figure_that_is_dropped_after_results_is_a_deviation_and_is_still_drawn(ran):
    ran.plan("  main: {bars: lift}\n", "")
    ran.plan("by: [arm]}", "by: [arm], where: {prompt: [p1, p2]}}")
    ran.plan("  later: {bars: agreement}\n", "")  # Its phase reads no table, and has not run.
    ran.amend(reason="it looked bad")
    assert ran.deviations() == [("shortfall", False)]
    table = ran("report", "--format", "csv").out
    assert "figures.main: bars of lift" in table and "it looked bad" in table
    figures = gathered(ran)
    assert list(figures) == ["spread", "main-dropped-by-2", "spread-dropped-by-2"]
    assert figures["spread"].notes == ["Entry 2 added this figure after results."]
    assert [sum(group.counts) for group in figures["spread"].histograms.groups] == [2, 2]
    assert [sum(group.counts) for group in figures["spread-dropped-by-2"].histograms.groups] == [20, 20]
    assert "Entry 2 dropped this figure after results." in prereg.Study(ran.root).report().render()


@pytest.mark.slow
def test_a_figure_says_that_its_estimate_changed_after_results(ran):
    ran.plan("mean: score, compare", "median: score, compare")
    ran.amend()
    assert gathered(ran)["main"].notes == [
        "Entry 2 changed the estimate lift after results.",
        "It has the latest values, from a study with a flagged deviation.",
    ]


@pytest.mark.slow
def test_the_files_are_written_and_one_without_values_is_named(ran, tmp_path):
    said = ran("report", "--figures", tmp_path / "out", "--figure-format", "svg")
    assert {"1-main.svg", "1-spread.svg"} <= {file.name for file in (tmp_path / "out").iterdir()}
    assert "later of entry 1 is not drawn, because agreement has no value" in " ".join(said.err.split())
    assert "Not drawn, because agreement has no value" in prereg.Study(ran.root).report().render()


@pytest.mark.slow
def test_the_marks_stand_at_the_recorded_values_and_under_their_own_names(wide_study):
    with drawing():
        axes = plots._bars(gathered(wide_study)["gaps"]).axes
    names = {
        tick: "".join(label.get_text().split())
        for tick, label in zip(axes.get_yticks(), axes.get_yticklabels(), strict=True)
    }
    drawn = {}
    for bar, whisker in zip(axes.patches, axes.lines[1:], strict=True):
        drawn[names[whisker.get_ydata()[0]]] = pytest.approx([bar.get_width(), *whisker.get_xdata()])
    recorded = wide_study.audit()["estimates"]["gap"]
    assert len(drawn) == 30
    assert drawn == {
        item["group"]["model"].replace(" ", ""): [item["value"], item["low"], item["high"]]
        for item in recorded
    }


@pytest.mark.parametrize("values", [[0.5, 0.25, 7.125, -3.5, 1.5], [1, 2, 2, 5], [0, 31, 1000], [2.5, 2.5]])
def test_histograms_agree_with_numpy(values):
    table = f"(SELECT unnest({values}::DOUBLE[] || [NULL, 'nan'::DOUBLE]) AS x)"
    with connect() as connection:
        found = histograms(connection, table, Estimate(source="t", statistic="mean", columns=["x"]))
    [group] = found.groups
    assert group.counts == list(np.histogram(values, found.edges)[0]) and sum(group.counts) == len(values)
    assert (group.quartiles, found.missing) == (pytest.approx(np.quantile(values, [0.25, 0.5, 0.75])), 2)


@pytest.mark.slow
def test_a_figure_says_that_its_rows_replaced_others_though_no_verdict_moved(lab):
    lab.plan("pass: lift >= min_lift", "pass: lift.n > min_lift")
    promise(lab)
    lab.add()
    lab.run()
    assert not any(figure.notes for figure in gathered(lab).values())
    lab.run("--rerun", "scores", "--reason", "again", LUCK=0.3)
    replaced = [
        name for name, item in gathered(lab).items() if "have replaced others" in " ".join(item.notes)
    ]
    assert replaced == ["main", "spread"]
