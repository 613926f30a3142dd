"""A change of settings is flagged if it could pick among known results, and not otherwise."""

import pytest
from sample_plugin import BY_ARM, CHAIN, PLUGIN, REPLIES, forget, rows_worked_on


@pytest.mark.slow
def test_a_setting_changed_after_results_is_flagged_and_the_first_verdict_stands(study):
    study.plan("lift >= 2", "lift >= 6")
    study.add()
    study.run(expect=3)
    study.plan("text: reply", "text: reply, scale: 2")
    assert "phases.measured.with.scale: 1 → 2" in study.amend().text
    study.run()
    assert study.verdicts("longer") == ("failed", "passed", "deviated")


@pytest.mark.slow
def test_spelling_out_a_default_an_incidental_setting_or_an_upgrade_changes_no_method(study):
    study.add()
    study.run()
    study.plugin.write_text(PLUGIN.replace("    scale:", "    colour: str = 'red'\n    scale:"))
    forget()
    study.plan("text: reply", "scale: 1.0, text: reply, step: 3")
    study.amend()
    assert "Nothing to run" in study.run().err
    assert study.deviations() == []


@pytest.mark.slow
def test_an_added_arm_with_settings_of_its_own_changes_no_other(study):
    study.write("replies.csv", REPLIES + "7,cold,a\n")
    study.plan(BY_ARM[0], "    uses: length\n    matrix: {arm: {base: {scale: 1}, warm: {scale: ''}}}\n")
    study.plan("text: reply", 'text: reply, scale: "{arm.scale}"')
    study.add()
    study.run()
    study.plan("warm: {scale: ''}", "warm: {scale: ''}, cold: {scale: 3}")
    study.amend()
    study.run()
    assert rows_worked_on(study) == list("1234567")
    assert study.deviations() == [("extension", False)]


def test_an_incidental_setting_from_the_matrix_reruns_nothing(study):
    study.plan(BY_ARM[0], "    uses: length\n    matrix: {arm: {base: {n: 1}, warm: {n: 2}}}\n")
    study.plan("text: reply", 'text: reply, step: "{arm.n}"')
    study.add()
    study.run()
    study.plan("n: 2", "n: 3")
    study.amend()
    assert "Nothing to run" in study.run().err
    assert study.deviations() == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statistic", "change", "deviation"),
    [
        ("length", "scale: 2", ("repair", False)),
        ("length", "where: {again_long: true}", ("repair", False)),
        ("again_long", "limit: 4", ("method", True)),
    ],
)
def test_a_crash_is_no_licence_to_pick_among_known_scores(study, statistic, change, deviation):
    study.write("plan.yaml", CHAIN.replace("mean: length", f"mean: {statistic}"))
    study.add()
    study.run("--phase", "replies", "--phase", "first")
    study.run(FAIL=1, expect=1)
    study.plan("from: first", f"from: first, {change}")
    study.amend()
    study.run(expect=None)
    assert study.deviations() == [deviation]


@pytest.mark.slow
def test_blocked_work_under_another_column_name_keeps_its_flag(study):
    study.plan(
        "estimates:",
        "  later: {requires: [longer], uses: echo, with: {from: replies, text: reply}}\nestimates:",
    )
    study.plan("lift >= 2", "lift >= 9")
    study.add()
    study.run(expect=3)
    study.plan("estimates:", "  copy: {uses: echo, with: {like: later, as: other}}\nestimates:")
    study.amend()
    assert study.deviations() == [("recalibration", True)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "standing"),
    [
        ("", "", "confirmatory"),
        ("from: first}", "from: first, text: reply}", "existing_data"),
        ("text: reply}}", "text: reply}, columns: {old: number}}", "confirmatory"),
        (
            "from: first}}\nestimates:\n  lift: {from: measured, mean: length",
            "from: first}, columns: {old: number}}\nestimates:\n  lift: {from: measured, mean: old",
            "existing_data",
        ),
    ],
)
def test_a_file_is_a_stimulus_only_for_what_is_made_from_it(study, old, new, standing):
    study.write("replies.csv", REPLIES.replace("\n", ",1\n").replace("reply,1", "reply,old", 1))
    study.write("plan.yaml", CHAIN.replace(old, new))
    study.add()
    study.run()
    assert study.verdicts("longer")[2] == standing
