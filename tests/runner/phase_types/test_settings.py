"""A phase type's settings are checked at registration, and a smoke run may have its own."""

import json
from pathlib import Path

import pytest
from sample_plugin import BY_ARM, REPLIES, rows_worked_on

from prereg.registry.phases.entry_points import phase_type


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "uses: length",
            "uses: lenght",
            "line 5: phases.measured.uses: lenght is not an installed phase type. Did you mean length?",
        ),
        (
            "text: reply",
            "text: reply, scael: 2",
            "line 6: phases.measured.with.scael: unknown key. Did you mean scale?",
        ),
        ("text: reply", "text: reply, scale: big", "with.scale: this should be a valid number, not 'big'"),
        ("text: reply", "text: replay", "with.text: the table has no column replay. Did you mean reply?"),
        (", text: reply", "", "with.text: say which column this is"),
        ("from: replies", "from: reply", "with.from: reply is not a phase. Did you mean replies?"),
        ("from: replies", "from: measured", "a cycle"),
        ("text: reply", "text: reply, as: arm", "with.as: the table already has a column arm"),
        (
            "text: reply",
            "text: reply, where: {amr: warm}",
            "with.where.amr: this is no declared column. Did you mean arm?",
        ),
        ("text: reply", "text: reply, notes: absent.txt", "with.notes: 'absent.txt' matches no file"),
        ("text: reply", "text: reply, notes: ../calls", "is outside the study"),
        ("text: reply", "text: reply, model: /models/big", "is outside the study"),
        ("text: reply", "text: reply, model: a b", "is not a model"),
        ("text: reply", 'text: reply, scale: "{arm}"', "{arm} is not a key of this phase's matrix"),
        ("text: reply", "text: reply, like: replies", "name a `uses` phase"),
        ("uses: length", "uses: length\n    table: x.csv", "Remove `table`"),
        ("uses: length", "uses: length\n    columns: {lenth: number}", "Did you mean length?"),
        ("uses: length", "run: ls", "`with` holds the settings of a `uses` or `call` phase"),
        ("lift >= 2}", "lift >= least}\nthresholds: {least: {value: 2, unit: nats}}", "letters"),
        (
            "uses: length\n    with: {",
            "uses: judge\n    with: {model: m, rubric: warmth, show: arm, ",
            "blind to the arm",
        ),
        ("uses: length\n    with: {", "uses: judge\n    with: {rubric: warmth, ", "name one judge"),
        (
            "uses: length\n    with: {",
            "uses: judge\n    with: {model: m, rubric: warmth, temperature: 0, ",
            "claude has no `temperature`",
        ),
        (
            "uses: length\n    with: {",
            "uses: judge\n    with: {model: m, prompt: Hm, answer: 5..1, ",
            "is no answer",
        ),
        (
            "uses: length\n    with: {",
            "uses: sft\n    with: {model: m, patch: {tokns: a}, ",
            "Did you mean tokens?",
        ),
    ],
)
def test_settings_are_checked_at_registration(study, old, new, message):
    study.plan(old, new)
    assert message in study("check", "plan.yaml", expect=2).err


def test_a_smoke_run_takes_its_own_settings(study):
    study.plan(BY_ARM[0], f"{BY_ARM[0]}    smoke: {{with: {{limit: 2}}}}\n")
    study.add()
    study.run("--smoke")
    assert rows_worked_on(study) == ["1", "2"]


def test_a_smoke_run_cannot_read_or_give_other_tables(study):
    study.plan(BY_ARM[0], f"{BY_ARM[0]}    smoke: {{with: {{as: other}}}}\n")
    assert "gives the same columns" in study.add(expect=2).err


def test_a_clone_without_the_file_can_amend(study):
    study.write("replies.csv", REPLIES.replace("reply\n", "text\n", 1))
    study.plan(", text: reply", "")
    study.add()
    clone = study.clone()
    clone.plan("title: Lengths", "title: Other")
    clone.amend()
    assert clone.deviations() == []


def test_the_built_in_settings_keep_their_defaults():
    """A changed default would make the next amendment of every plan that relies on it a change of method."""
    frozen = json.loads((Path(__file__).parents[2] / "formats/defaults.json").read_text())
    for name, defaults in frozen.items():
        found = phase_type(name).model_json_schema()["properties"]
        assert {key: found[key]["default"] for key in defaults} == defaults
