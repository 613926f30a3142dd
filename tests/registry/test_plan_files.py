"""A plan file is read in one way however it is saved, or is refused with its line and the cause."""

import json

import pytest
from lab import PLAN
from ruamel.yaml import YAML

from prereg.errors import PlanError
from prereg.registry.registration import read_plan


def read(tmp_path, content):
    (tmp_path / "p.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_plan(tmp_path / "p.yaml", "p.yaml")[0]


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("title: Warmth", "titel: Warmth", 1, "unknown key. Did you mean title?"),
        ("seed: 1", "seed: 1\nseed: 2", 3, "duplicate key seed, first given on line 2"),
        ("seed: 1", "seed: many", 2, "should be a valid integer, not 'many'"),
        ("value: 0.15", "value: .nan", 4, "should be a valid number"),
        ("value: 0.15", "value: inf", 4, "finite"),
        ("value: 0.15", "value: 0,15", 4, "the comma splits 0,15"),
        ("{value: 0.15, basis: a pilot}", "0,15", 4, "valid number, not '0,15'"),
        ("warm]}", "warm], rate: [0,5, 1,25]}", 8, "the comma splits 0,5"),
        ("warm]}", "warm], rate: [2,5e-4]}", 8, "the comma splits 2,5e-4"),
        ("warm]}", "warm], size: [1,000,000]}", 8, "the comma splits 1,000,000"),
        ("lift >= min_lift", "lift >= min(min_lift, 0,5)", 22, "`0,5` has a comma"),
        ("lift >= min_lift", "|\n      lift > 0  # sign\n      and lift > 9", 22, "would hide the rest"),
        ("lift >= min_lift", "! lift < min_lift", 22, "YAML takes `!` for a tag"),
        ("lift >= min_lift", "&rule ! lift < min_lift", 22, "YAML takes `!` for a tag"),
        ("lift >= min_lift", "lift > 0 AND lift < 1", 22, "`AND` is written `and`"),
        ("lift >= min_lift", "lift => min_lift", 22, "is written `>=`"),
        ("lift >= min_lift", "lift >= 15%", 22, "Write 15% as 0.15"),
        ("lift >= min_lift", "lift[“a”] >= 1", 22, "curly quote"),
        ("otherwise", "Otherwise", 28, "in lower case"),
        ("value: 0.15", "value: −0.15", 4, "Write -0.15"),
        ("value: 0.15", "value:0.15", 4, "Put a space after its colon"),
        ("[base, warm]}", "[“base”, “warm”]}", 8, "curly quotes"),
        ("title: Warmth", "title: “Warmth #2”", 1, "curly quotes"),
        ("[base, warm]}", "[base,\xa0warm]}", 8, "no-break space"),
        ("[base, warm]}", "[base, warm\u200b]}", 8, "zero width space"),
        ("[base, warm]}", "[base; warm]}", 8, "would be one value"),
        (" {arm: [base, warm]}", "\n      arm: base, warm", 9, "would be one value"),
        ("seed: 1", "seed:\xa01", 2, "no-break space"),
        ("    table: scores", "\xa0\xa0\xa0\xa0table: scores", 9, "no-break space"),
        ("{arm}", "{arm} --say “be warm”", 7, "left double quotation mark"),
        ("{arm}", "—arm {arm}", 7, "em dash"),
        (" {arm}", "\xa0{arm}", 7, "no-break space"),
        ("seed: 1", "Seed: 1", 2, "Did you mean seed?"),
        ("score: number", "score: Number", 10, "Did you mean number?"),
        ("gates:", "---\ngates:", 21, "a second YAML document"),
        ("title:", "```yaml\ntitle:", 1, "Markdown fence"),
        ("seed: 1", "seed: 1\x0c", 2, "U+000C"),
        ("title: Warmth", 'title: "\\ud83d"', 1, "half of a character"),
        ("  min_lift:", "  min-lift:", 4, "rules use this name"),
        ("  min_lift:", "  lift:", 18, "also under thresholds"),
        ("{arm}", "{amr}", 7, "Did you mean arm?"),
        ("{arm}", "{arm} > log", 7, "no shell"),
        ("run: python score", "run: A=1 python score", 7, "`env`"),
        ("{arm}", "'{arm}", 7, "quot"),
        ("rows_per_cell: 20", "rows_per_cell: 20.000", 11, "could be 20 or 20000"),
        ("    matrix:", "    file: x.csv\n    matrix:", 6, "exactly one of"),
        ("    matrix:", "\tmatrix:", 8, "not valid YAML"),
        ("[base, warm]}", "[base, base]}", 8, "listed twice"),
        ("[base, warm]}", "[]}", 8, "empty"),
        ("[base, warm]}", "{base: {lr: 1}, warm: {lr: 2}}}", 8, "no phase uses the setting arm.lr"),
        ("run: python probe.py", "sql: SELECT 1 WHERE 'a' <> '{arm}'", 14, "{arm} is not a key"),
        ("table: scores.csv", "table: scores.docx", 9, "must end in one of"),
        ("table: scores.csv", "table: ../scores.csv", 9, "outside"),
        ("score: number", "score: float", 10, "Choose from: text, number, integer, boolean"),
        ("rows_per_cell", "row_per_cell", 11, "Did you mean rows_per_cell?"),
        ("rows_per_cell: 20", "cells: {amr: [a]}", 11, "not a declared column"),
        ("[warm_enough]", "[warm_enuogh]", 13, "Did you mean warm_enough?"),
        ("[warm_enough]", "[probe]", 13, "a cycle: probe → probe"),
        ("    matrix:", "    requires: [warm_enough]\n    matrix:", 8, "a cycle"),
        ("from: scores", "from: score", 18, "Did you mean scores?"),
        ("mean: score", "maen: score", 18, "Did you mean mean?"),
        ("lift >= min_lift", "lfit >= min_lift", 22, "Did you mean lift?"),
        ("lift >= min_lift", "lift = min_lift", 22, "cannot read the rule"),
        ("lift >= min_lift", "lift", 22, "not a yes or no"),
        ("lift >= min_lift", "min_lift > 0", 22, "reads no estimate"),
        ("lift >= min_lift", "__import__('os').system('true')", 22, "not part of the rule language"),
        ("agreement >= 0.1", "agreement.low > 0", 27, "needs the estimate agreement to give `cluster`"),
        ("      supported: agreement >= 0.1\n", "", 24, "has no rule"),
        (
            "supported: agreement >= 0.1\n      refuted: otherwise",
            "a: otherwise\n      b: agreement > 0",
            27,
            "Put it last",
        ),
        ("refuted:", "untested:", 28, "prereg itself gives"),
        ("run: python probe.py\n    table: answers.csv", "sql: select * from scores", 14, "tables are: none"),
        (
            "run: python probe.py\n    table: answers.csv",
            "sql: from read_csv('x.csv')",
            14,
            "cannot read or write files",
        ),
    ],
)
def test_a_bad_plan_is_refused_with_its_line_and_cause(tmp_path, old, new, line, message):
    assert old in PLAN
    with pytest.raises(PlanError) as refusal:
        read(tmp_path, PLAN.replace(old, new, 1))
    assert f"p.yaml line {line}: " in str(refusal.value)
    assert message in str(refusal.value)


BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n" for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.slow
@pytest.mark.parametrize(
    "content",
    [
        "",
        "- a list",
        "a: &a [*a]",
        BOMB,
        "a: " + "[" * 3000,
        PLAN + "---\ntitle: two",
        PLAN.encode("utf-16"),
        "title: é".encode("latin-1"),
        "title: \x07",
        "? [a]\n: b",
    ],
    ids=range(10),
)
def test_a_file_that_is_no_plan_is_refused(tmp_path, content):
    with pytest.raises(PlanError, match=r"p\.yaml line \d+: "):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "saved",
    [
        PLAN.replace("\n", "\r\n"),
        "\ufeff" + PLAN,
        "---\n" + PLAN.rstrip(),
        PLAN.replace("lift >= min_lift", "(lift>=min_lift)"),
        PLAN.replace("lift >= min_lift", "lift\xa0≥\u202fmin_lift  # a comment"),
        PLAN.replace("\n", "\r"),
        PLAN.replace("\n", "  \n\n"),
        PLAN + "---\n",
        json.dumps(YAML(typ="safe").load(PLAN), indent="\t"),
    ],
    ids=range(9),
)
def test_a_plan_means_the_same_however_it_is_saved(tmp_path, saved):
    assert read(tmp_path, saved) == read(tmp_path, PLAN)


@pytest.mark.parametrize(
    ("written", "values"),
    [
        ("x: [0, 15]", ["0", "15"]),
        ("x: [1,2,3]", ["1", "2", "3"]),
        ("x: [128,256,512]", ["128", "256", "512"]),
        ("x: [0.1,0.2,1e-4,1]", ["0.1", "0.2", "1e-4", "1"]),
        ("seed: [0,1]", ["0", "1"]),
        ("x: ['0,15', '“a”', 'a; b', '! a']", ["0,15", "“a”", "a; b", "! a"]),
        ("x: [“a” or “b”, 5\xa0kg, llama:7b]", ["“a” or “b”", "5\xa0kg", "llama:7b"]),
        ("x:\n      - warm, please\n      - 0,15", ["warm, please", "0,15"]),
    ],
)
def test_what_can_be_read_only_one_way_is_no_slip(tmp_path, written, values):
    plan = read(tmp_path, f"title: t\nphases:\n  a:\n    run: say '“a” — b'\n    matrix:\n      {written}")
    assert list(plan.phases["a"].matrix.values()) == [values]


def test_compact_json_is_read_as_json(tmp_path):
    given = {"title": "Warm 😀", "phases": {"a": {"run": "x", "matrix": {"layer": [14, 21]}}}}
    plan = read(tmp_path, json.dumps(given, separators=(",", ":")))
    assert (plan.title, plan.phases["a"].matrix) == ("Warm 😀", {"layer": ["14", "21"]})


def test_typeset_signs_in_a_rule_are_made_plain_and_its_labels_are_not(tmp_path):
    text = PLAN.replace("agreed, compare", "agreed, by: [claim], compare").replace(
        "agreement >= 0.1", """'agreement["#1,5 ≥ −2"] ≤ −2 × min_lift'"""
    )
    assert read(tmp_path, text).hypotheses["H1"].outcomes[0][1] == "agreement['#1,5 ≥ −2'] <= -2 * min_lift"


@pytest.mark.parametrize(("word", "meant"), [("Yes", True), ("TRUE", True), ("1", True), ("No", False)])
def test_a_truth_may_be_spelt_as_people_spell_it(tmp_path, word, meant):
    assert read(tmp_path, f"title: t\nphases:\n  a: {{run: x, private: {word}}}").phases["a"].private is meant


def test_the_schema_decides_types(tmp_path):
    labels = ["1.10", "1234e56", "no", "010", "null"]
    text = PLAN.replace("[base, warm]}", f"[base, warm, {', '.join(labels)}]}}").replace(
        "{value: 0.15, basis: a pilot}", "1e-5"
    )
    plan = read(tmp_path, text)
    assert (plan.phases["scores"].matrix["arm"][2:], plan.thresholds["min_lift"].value) == (labels, 0.00001)


def test_merge_keys_share_settings(tmp_path):
    plan = read(tmp_path, "title: t\nphases:\n  a: &a {run: x, private: true}\n  b: {<<: *a, run: y}")
    assert (plan.phases["b"].source, plan.phases["b"].private) == ("y", True)
