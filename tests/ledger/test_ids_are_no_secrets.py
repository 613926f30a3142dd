"""Random ids in a column called `key` are labels. A credential under that name still stays out of git."""

import hashlib
import json
import random
import string

import pytest

from prereg.ledger.secrets.search import find_secrets

IDS = ["".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=24)) for seed in range(12)]
ROWS = [{"key": key, "score": number} for number, key in enumerate(IDS)]


@pytest.mark.slow
def test_an_estimate_is_grouped_and_filtered_by_ids(lab):
    lab.write("rows.jsonl", "".join(f"{json.dumps(row)}\n" for row in ROWS[:3]))
    lab.write(
        "plan.yaml",
        f"""\
title: Ids
phases:
  scores: {{file: rows.jsonl, columns: {{key: text, score: number}}}}
  best: {{requires: [scores], choose: key, highest: score}}
estimates:
  level: {{from: scores, mean: score, by: [key]}}
  one: {{from: scores, mean: score, where: {{key: {IDS[1]}}}}}
""",
    )
    assert "secret" not in lab.add().text + lab.run().text
    assert {value["group"]["key"] for value in lab.audit()["estimates"]["level"]} == set(IDS[:3])
    assert lab.git("ls-files", "plan.yaml") == "plan.yaml\n"
    assert "Not recomputed" not in lab.clone()("verify", "--recompute").text


def test_a_matrix_key_may_hold_ids(lab):
    lab.write(
        "plan.yaml",
        f"""\
title: Ids
phases:
  scores:
    run: python score.py {{key}}
    matrix:
      key: [{IDS[0]}, {IDS[1]}, {IDS[2]}]
    exclude: [{{key: {IDS[2]}}}]
    table: scores.csv
    columns: {{score: number}}
estimates:
  level: {{from: scores, mean: score, by: [key]}}
""",
    )
    assert "secret" not in lab.add().text + lab.run().text
    assert {value["group"]["key"] for value in lab.audit()["estimates"]["level"]} == set(IDS[:2])
    assert "Not recomputed" not in lab("verify", "--recompute").text


HASHES = [hashlib.sha256(name.encode()).hexdigest() for name in IDS]
DECLARED = "phases:\n  ask:\n    columns: {key: text}\n"


@pytest.mark.parametrize("digits", [32, 40, 64])
def test_hexadecimal_under_a_bare_key_is_kept_out_of_git_but_stays_in_the_pin(digits):
    [secret] = find_secrets(f'service = {{"key": "{HASHES[0][:digits]}"}}')
    assert not secret.is_credential


def test_a_column_of_hashes_holds_no_secret():
    assert find_secrets("".join(f'{{"key": "{digest}"}}\n' for digest in HASHES[:3])) == []


@pytest.mark.parametrize("value", [IDS[0], HASHES[0]])
@pytest.mark.parametrize(
    ("lines", "is_secret"),
    [
        ("    with: {key: VALUE}\n", True),
        ("    run: python ask.py key=VALUE\n", True),
        ("    exclude: [{key: a}]\n    with:\n      key: VALUE\n", True),
        ("    exclude:\n    - key: a\n    with:\n      key: VALUE\n", True),
        ("    exclude:\n    - key: a\n\n    - key: VALUE\n", False),
        ("estimates:\n  one:\n    where:\n      key: VALUE\n", False),
        ('estimates: {"one": {"where": {"arm": ["a", "b"],\n"key": "VALUE"}}}\n', False),
    ],
)
def test_a_declared_column_excuses_only_the_places_where_a_plan_has_labels(value, lines, is_secret):
    assert bool(find_secrets(DECLARED + lines.replace("VALUE", value))) == is_secret


def test_a_table_in_json_holds_no_secret():
    assert find_secrets(json.dumps(ROWS, indent=2)) == []


@pytest.mark.parametrize(
    "settings",
    [
        json.dumps({"search": {"key": IDS[0]}, "judge": {"key": IDS[1]}}),
        json.dumps([{"key": IDS[0]}, {"key": IDS[1]}], indent=2),
        f'{{"key": "{IDS[0]}"}}\n' * 20,
        f"sort: {{key: text}}\nservice: {{key: {IDS[0]}}}",
        f"columns: {{key: text}}\nservice: {{serviceKey: {IDS[0]}}}",
    ],
)
def test_a_credential_in_settings_stays_out_of_git(lab, settings):
    lab.write("effects.py", f"LIFT = 0.05\nSETTINGS = '''\n{settings}\n'''\n")
    assert "so it stays on this machine" in lab.add().err
    assert IDS[0] not in lab.everything_in_git()
