"""The editor's schema and prereg agree on what a plan may say."""

import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from lab import PLAN, shared_studies
from ruamel.yaml import YAML

from prereg.errors import PlanError
from prereg.registry.json_schema import plan_schema
from prereg.registry.planfile.schema import PhaseModel, PlanModel
from prereg.registry.registration import read_plan

ROOT = Path(__file__).parents[2]
FOLDERS = [ROOT / "src/prereg/authoring/templates", ROOT / "examples", ROOT / "analyses"]
USES = """\
title: Uses
phases:
  texts: {file: texts.csv, columns: {reply: text}}
  tuned:
    uses: sft
    matrix: {size: {small: {epochs: 4, plan: cosine}}}
    with:
      from: texts
      text: reply
      model: org/base
      epochs: '{size.epochs}'
      schedule: '{size.plan}'
      rank: 8
  chats:
    uses: corpus
    with: {sources: {a: {files: [a.jsonl]}}, plus: [a]}
"""


@pytest.fixture(scope="module")
def editor():
    return Draft7Validator(json.loads(json.dumps(plan_schema(), allow_nan=False)))


def loaded(text):
    return YAML(typ="safe", pure=True).load(text)


def marks(editor, data):
    return [f"{error.json_path}: {error.message}" for error in editor.iter_errors(data)]


def is_accepted(folder, text):
    (folder / "p.yaml").write_text(text)
    try:
        return bool(read_plan(folder / "p.yaml", "p.yaml"))
    except PlanError:
        return False


@pytest.fixture
def both(editor, tmp_path):
    """Whether prereg, and then the editor, accepts one of the two plans after an edit."""

    def answers(old, new):
        plan = PLAN if old in PLAN else USES
        assert old in plan
        text = plan.replace(old, new, 1)
        return is_accepted(tmp_path, text), not marks(editor, loaded(text))

    return answers


def test_it_is_a_schema_with_every_key_of_the_models(editor):
    Draft7Validator.check_schema(editor.schema)
    for model, found in (
        (PlanModel, editor.schema),
        (PhaseModel, editor.schema["definitions"]["PhaseModel"]),
    ):
        assert list(found["properties"]) == [field.alias or key for key, field in model.model_fields.items()]


def test_every_plan_in_the_repository_is_valid(editor):
    plans = {file: loaded(file.read_text()) for folder in FOLDERS for file in folder.rglob("*.yaml")}
    assert len(plans) >= 9
    assert {file: found for file, plan in plans.items() if (found := marks(editor, plan))} == {}


def test_the_published_studies_are_valid(editor):
    found = [marks(editor, loaded(file.read_text())) for file in shared_studies().glob("*.yaml")]
    assert found and not any(found)


def test_every_part_of_a_plan_in_the_docs_is_valid(editor):
    sections, checked = editor.schema["properties"].keys(), 0
    for page in (ROOT / "docs").rglob("*.md"):
        for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL):
            part = loaded(block)
            if not isinstance(part, dict) or page.name == "pipelines.md":  # It has other tools' YAML.
                continue
            if all(isinstance(item, dict) and item.keys() & {"run", "uses"} for item in part.values()):
                part = {"phases": part}
            if part.keys() & sections:
                assert marks(editor, {"title": "T", "phases": {"p": {"run": "x"}}, **part}) == [], page.name
                checked += 1
    assert checked >= 12


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("title: Warmth", "title: 2027"),
        ("seed: 1", "seed: '1'"),
        ("{value: 0.15, basis: a pilot}", "1e-5"),
        ("{value: 0.15, basis: a pilot}", "'-.5'"),
        ("basis: a pilot", "unit: null"),
        ("[warm_enough]", "warm_enough"),
        ("[prompt]", "prompt"),
        ("[base, warm]}", "[base, warm, 1.10, true, null]}"),
        ("[base, warm]}", "{base: , warm: {}}, seed: 0}"),
        ("score: number", "score: {type: number, unit: nats}"),
        ("mean: agreed,", "mean: agreed, where: {claim: 7},"),
        ("rows_per_cell: 20", "rows_per_cell: 20_000, cells: {arm: [base, warm, null]}"),
        ("    table: scores.csv", "    table: scores.csv\n    private: Yes"),
        ("    table: scores.csv", "    table: scores.csv\n    private: 0"),
        ("    table: scores.csv", "    <<: {table: scores.csv}"),
        ("rank: 8", "rank: '{size.epochs}'"),
        ("rank: 8", "rank:\n      betas: [0.9, '0.99']\n      modules: q_proj"),
        ("rank: 8", "rank: 8\n    smoke: {with: {max_steps: 2}}"),
        ("  chats:", "  again: {uses: sft, with: {like: tuned, rank: 2}}\n  chats:"),
        ("{files: [a.jsonl]}", "a.jsonl"),
        ("{files: [a.jsonl]}", "[a.jsonl]"),
        ("plus: [a]", "categories: {code: [python], rest: otherwise}"),
    ],
)
def test_what_prereg_accepts_is_not_marked(both, old, new):
    assert both(old, new) == (True, True)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("title: Warmth", "titel: Warmth"),
        ("seed: 1", "seed: many"),
        ("seed: 1", "seed: -1"),
        ("seed: 1", "seed: 1.5"),
        ("value: 0.15", "value: 0,15"),
        ("{value: 0.15, basis: a pilot}", "0,15"),
        ("basis:", "bases:"),
        ("[warm_enough]", ""),
        ("score: number", "score: float"),
        ("score: number", "score: {type: number, units: nats}"),
        ("rows_per_cell", "row_per_cell"),
        ("mean: score", "maen: score"),
        ("mean: score", "mean: score, level: 95"),
        ("mean: score", "mean: score, where: {prompt: {a: b}}"),
        ("    pass:", "    if_failed: continue\n    pass:"),
        ("    pass:", "    conclusion:"),
        ("    table: scores.csv", "    table: scores.csv\n    private: maybe"),
        ("uses: sft", "uses: stf"),
        ("rank: 8", "rnak: 8"),
        ("rank: 8", "rank: eight"),
        ("'{size.plan}'", "cosinus"),
        ("rank: 8", "betas: [0.9]"),
        ("rank: 8", "skip_bad: true"),
        ("      model: org/base\n", ""),
        ("rank: 8", "rank: 8\n    smoke: {with: {max_step: 2}}"),
        ("{files: [a.jsonl]}", "{file: [a.jsonl]}"),
    ],
)
def test_a_typical_mistake_is_marked(both, old, new):
    assert both(old, new) == (False, False)


PLUG_IN = """\
from typing import Annotated
from pydantic import BeforeValidator
from prereg.plugins import PhaseType

class Sizes(PhaseType):
    sizes: Annotated[list[int], BeforeValidator(lambda given: given if type(given) is list else [given])]
"""


def test_a_plug_ins_settings_are_covered_and_a_broken_one_does_no_harm(tmp_path, monkeypatch):
    (info := tmp_path / "sized-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: sized\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[prereg.phases]\nsizes = sized:Sizes\nbroken = sized:Gone\n")
    (tmp_path / "sized.py").write_text(PLUG_IN)
    monkeypatch.syspath_prepend(tmp_path)
    editor = Draft7Validator(plan_schema())
    verdicts = [
        editor.is_valid({"title": "T", "phases": {"p": {"uses": "sizes", "with": {"sizes": given}}}})
        for given in (3, [3, 4], "{n}", "three", None)
    ]
    assert verdicts == [True, True, True, False, False]


def test_a_new_studys_plan_points_to_the_schema_which_stays_out_of_git(lab):
    lab("init", "--template", "warmth-sft")
    named = lab.read("analyses/small.yaml").splitlines()[0].partition("$schema=")[2]
    assert json.loads(lab.read(f"analyses/{named}")) == lab("schema").json
    assert "schema" not in lab.git("status", "--short") + lab.git("ls-files")
