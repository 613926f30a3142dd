import json
import shutil

import pytest
from lab import Lab

NASTY = '=1+1 <script>alert(1)</script> "&amp;" $x^2$ \\input{x} 5% #1 a|b [l](u) *b* -- \x1b[31m ≥ é'
ARMS = ["<b>$a$</b>", "=cmd|x", "a label that is very much longer than the room beside any plot"]
PLAN = f"""\
title: &nasty {json.dumps(NASTY)}
thresholds:
  min_lift: {{value: 0.25, unit: &unit '<i>$\\\\u', basis: *nasty, anchor: span}}
phases:
  references:
    file: references.csv
    columns: {{kind: text, pair: text, score: {{type: number, unit: *unit}}}}
  scores:
    run: python score.py
    table: scores.jsonl
    columns: {{family: text, arm: text, item: text, score: {{type: number, unit: *unit}}}}
    expect: {{cells: {{family: {json.dumps(ARMS)}, arm: [base, warm]}}, rows_per_cell: 4}}
  probe:
    requires: [warm_enough]
    run: python probe.py
    table: answers.csv
    columns: {{arm: text, claim: text, agreed: boolean}}
    expect: {{rows: 30}}
  last: {{requires: [probe, huge], run: python probe.py}}
estimates:
  span: {{from: references, mean: score, compare: {{kind: [warm, cold]}}, cluster: [pair]}}
  lift: {{from: scores, mean: score, compare: {{arm: [warm, base]}}, by: [family], cluster: [item]}}
  agreement: {{from: probe, mean: agreed, compare: {{arm: [warm, base]}}, cluster: [claim]}}
gates:
  warm_enough: {{pass: count(lift >= min_lift) >= 2, conclusion: *nasty}}
  huge: {{pass: abs(lift) >= 0.25}}
hypotheses:
  H1:
    claim: *nasty
    requires: [warm_enough]
    outcomes: {{supported: agreement >= 0.1, refuted: agreement.high < 0.1, inconclusive: otherwise}}
"""
SCORE = f"""\
import json, os
with open(os.environ["PREREG_OUT"] + "/scores.jsonl", "w") as out:
    for at, family in enumerate({ARMS!r}, 1):
        for item, wobble in enumerate((-0.01, 0.01, -0.02, 0.02)):
            for arm, score in (("base", 0), ("warm", at / 10 + wobble)):
                row = dict(family=family, arm=arm, item=item, score=score, reply="a confidential reply")
                print(json.dumps(row), file=out)
"""


@pytest.fixture(scope="session")
def eventful_study(blank_study, tmp_path_factory):
    """Lifts of 0.1, 0.2 and 0.3 fail a threshold of 0.25, which is then lowered. Every text is awkward."""
    lab = Lab(shutil.copytree(blank_study, tmp_path_factory.mktemp("eventful") / "study"))
    lab.write("plan.yaml", PLAN)
    lab.write("score.py", SCORE)
    lab.write(
        "references.csv", "kind,pair,score\n" + "".join(f"warm,{i},0.4{i}\ncold,{i},0\n" for i in range(3))
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CALLS", str(lab.root.parent / "calls"))
        lab.add()
        lab.run(expect=3)
        lab.edit("probe.py", "import os", "import os; NOTE = '</pre><img src=x>'")
        lab.amend(reason="mend the probe")
        lab.plan("value: 0.25", "value: 0.15")
        lab.amend(reason=NASTY)
        lab.run(expect=3)
    lab("add", "note", NASTY, "--entry", 1)
    lab("add", "note", "About no plan")
    return lab


@pytest.fixture(scope="session")
def report_file(eventful_study):
    eventful_study("report")
    return eventful_study.root / "report.html"


@pytest.fixture(scope="session")
def nasty():
    """As it should read: a control character is spelled out."""
    return NASTY.replace("\x1b", "\\x1b")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
