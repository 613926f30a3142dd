"""Every export opens with the same sentences, and none of them misleads."""

import csv
import io
import json
import re
from html import unescape

import pytest
from lab import FILE_PLAN
from markdown_it import MarkdownIt

from prereg import Study, demo
from prereg.report.documents.latex import escape_latex
from prereg.report.formats import REPORT_FORMATS
from prereg.report.wording.opening import build_opening

FAMILIES = """\
title: Families
thresholds:
  least: {value: 0.25, basis: a pilot}
phases:
  scores:
    file: scores.csv
    columns: {family: text, arm: text, item: text, score: number}
    expect: {cells: {family: [a, b, c], arm: [base, warm]}}
estimates:
  lift: {from: scores, mean: score, compare: {arm: [warm, base]}, by: [family], cluster: [item]}
hypotheses:
  H1: {outcomes: {supported: lift >= least, refuted: otherwise}}
"""
GATED = """\
title: Sizes
phases:
  turns:
    run: python score.py {size}
    matrix: {size: [small, large]}
    table: t.csv
    columns: {x: number}
  quiz:
    requires: [ends_its_turns]
    run: python score.py quiz
    matrix: {size: [small, large]}
    table: t.csv
    columns: {x: number}
estimates:
  ended: {from: turns, mean: x, by: [size]}
  accuracy: {from: quiz, mean: x, by: [size]}
gates:
  ends_its_turns: {pass: ended >= 0.5}
hypotheses:
  H1: {outcomes: {non_inferior: accuracy >= 0.5, inferior: otherwise}}
"""
GATED_SCORE = """\
import os, sys
x = {"small": 0.9, "large": 0.1, "quiz": 0.7}[sys.argv[1]]
open(os.environ["PREREG_OUT"] + "/t.csv", "w").write(f"x\\n{x}\\n{x + 0.02}\\n")
"""


def without_markup(html):
    return " ".join(unescape(re.sub(r"<br ?/?>", " ", re.sub(r"<(?!br)[^>]*>", "", html))).split())


def exports(lab, entry=1):
    """Each export as its reader sees it. LaTeX stays as source."""
    study = Study(lab.root)
    report = study.report(entry, diagnostics=False)
    markdown = MarkdownIt("commonmark").enable("table")
    texts = {"terminal": " ".join(lab("audit", "--entry", entry, "--no-diagnostics").out.split())}
    texts["PREREG.md"] = without_markup(markdown.render(lab.read("PREREG.md")))
    texts["notebook"] = without_markup(study.audit(entry)._repr_html_())
    for name in REPORT_FORMATS:
        text = report.render(name)
        if name == "csv":
            text = " ".join(cell for row in csv.reader(io.StringIO(text)) for cell in row)
        elif name == "json":
            text = " ".join(" ".join(json.loads(text)["plans"][0]["opening"]).split()).replace(
                "\x1b", "\\x1b"
            )
        elif "latex" not in name:
            text = without_markup(text if name == "html" else markdown.render(text))
        texts[name] = text
    return texts


def lacking(texts, phrase):
    """The exports that do not have a phrase."""
    return [name for name, text in texts.items() if as_written(phrase, name) not in text]


def as_written(phrase, export):
    phrase = " ".join(phrase.split()).replace("\x1b", "\\x1b")
    return escape_latex(phrase) if "latex" in export else phrase


def said(lab, entry=1):
    return " ".join(build_opening(Study(lab.root).audit(entry, diagnostics=False)).paragraphs())


def write_families(lab, lifts):
    rows = ["family,arm,item,score"]
    for family, lift in lifts.items():
        for item, wobble in enumerate((-0.01, 0, 0.01)):
            rows += [f"{family},base,{item},0", f"{family},warm,{item},{lift + wobble}"]
    lab.write("scores.csv", "\n".join(rows) + "\n")


@pytest.mark.slow
def test_no_export_says_less_than_the_opening(eventful_study):
    opening = build_opening(Study(eventful_study.root).audit(1, diagnostics=False))
    phrases = [sentence.text for sentence in opening.headline + opening.notes]
    for finding in opening.findings:
        phrases += [finding.title, *(sentence.text for sentence in finding.sentences())]
    assert len(phrases) > 20
    texts = exports(eventful_study)
    assert {phrase: lacking(texts, phrase) for phrase in phrases if lacking(texts, phrase)} == {}


def test_a_verdict_comes_with_its_number_its_interval_and_its_rule(passed):
    [lift] = passed.audit()["estimates"]["lift"]
    number = f"{lift['value']:.3g} (95% interval {lift['low']:.3g} to {lift['high']:.3g})"
    text = said(passed)
    assert (
        f"lift (the mean of score, warm minus base) is {number}. The plan lets it pass if lift is at" in text
    )
    assert "It came out “supported”, and not “refuted”." in text and "is 0.4, with no interval" in text
    assert "latest" not in text and "Confirmatory" in text


@pytest.mark.slow
def test_groups_that_flip_are_counted_though_the_whole_stays_mixed(lab):
    write_families(lab, {"a": 0.1, "b": 0.2, "c": 0.3})
    lab.write("plan.yaml", FAMILIES)
    lab.add()
    lab.run()
    lab.plan("0.25", "0.15")
    lab.amend()
    lab.run()
    texts = exports(lab)
    assert lacking(texts, "1 of 3 supported, now 2 of 3 (b: refuted → supported)") == []
    assert [name for name, text in texts.items() if re.search(r"\bmixed\b|\| the same", text)] == []
    assert lacking(texts, "H1 is refuted in 2 of 3 groups and supported in 1.") == []
    assert "current: refuted for a; supported for b and c" in lab("status").out


@pytest.mark.slow
def test_groups_that_swap_verdicts_are_not_called_unchanged(lab):
    write_families(lab, {"a": 0.1, "b": 0.2, "c": 0.3})
    lab.write("plan.yaml", FAMILIES)
    lab.add()
    lab.run()
    lab.plan("lift >= least", "lift <= 0.15")
    lab.amend()
    assert "1 of 3 supported, now 1 of 3 (a: refuted → supported, c: supported → refuted)" in said(lab)


@pytest.mark.slow
def test_each_change_has_its_own_effect_and_its_own_author(failed, monkeypatch):
    failed.plan("value: 0.15", "value: 0.01")
    failed.amend(reason="too strict")
    failed.run()
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Second Person")
    failed.plan("value: 0.01", "value: 0.011")
    failed.amend(reason="a nudge")
    texts = exports(failed)
    first = (
        "Tester loosened the threshold min_lift from 0.15 to 0.01 (entry 2). The reason given: “too strict”."
    )
    second = "Second Person tightened the threshold min_lift from 0.01 to 0.011 (entry 3)."
    assert lacking(texts, f"{first} That changed the verdict: failed → passed.") == []
    assert lacking(texts, f"{second} The reason given: “a nudge”. By itself, that left the verdict") == []
    assert "its authors loosened the threshold min_lift from 0.15 to 0.01 and tightened the" in said(failed)
    effects = re.findall("effect: (.*)", failed("audit", "--no-diagnostics").out)
    assert effects == [
        "warm_enough failed → passed; H1 untested → supported",
        "warm_enough stays passed; H1 stays supported",
    ]


def turns(lab):
    found = []
    for deviation in lab.audit()["deviations"]:
        turn = deviation["effects"][0]["turn"]
        found.append((deviation["kind"], turn and (turn["before"]["verdict"], turn["after"]["verdict"])))
    return found


@pytest.mark.slow
def test_a_change_is_not_credited_with_what_a_later_rerun_or_void_did(failed):
    failed.plan("value: 0.15", "value: 0.14")
    failed.amend()
    failed.run("--rerun", "scores", "--reason", "again", LUCK=0.3)
    failed("add", "void", "--entry", 1, "--phase", "scores", "--reason", "a bad node")
    failed("add", "deviation", "--entry", 1, "--reason", "something else")
    assert turns(failed) == [
        ("recalibration", ("failed", "failed")),
        ("rerun", ("failed", "passed")),
        ("reported", ("passed", failed.verdicts("warm_enough")[1])),
        ("reported", None),
    ]


@pytest.mark.slow
def test_an_override_turns_the_hypothesis_and_not_the_gate(failed):
    failed.override()
    failed.run(expect=None)
    assert "effect: warm_enough stays failed; H1 untested → supported" in failed("audit").out
    assert "The gate was overridden" in said(failed)


@pytest.mark.slow
def test_a_group_that_failed_its_gate_is_named_and_the_rest_is_not_called_mixed(lab):
    lab.write("plan.yaml", GATED)
    lab.write("score.py", GATED_SCORE)
    lab.add()
    lab.run(expect=3)
    texts = exports(lab)
    assert lacking(texts, "non_inferior for small; untested for large, which failed ends_its_turns") == []
    assert [name for name, text in texts.items() if re.search(r"\bmixed\b", text)] == []
    assert '<p class="verdict held">It is non_inferior for small' in lab("report", "-o", "-").out


@pytest.mark.slow
def test_a_group_that_is_dropped_from_a_pooled_claim_is_named_beside_it(lab):
    plan = GATED.replace("ended >= 0.5}", "ended >= 0.5, if_failed: drop}")
    plan += "figures: {pooled: {bars: accuracy}, rows: {distribution: x, from: quiz, by: [size]}}\n"
    lab.write("plan.yaml", plan.replace("from: quiz, mean: x, by: [size]", "from: quiz, mean: x"))
    lab.write("score.py", GATED_SCORE)
    lab.add()
    lab.run(expect=None)
    assert "As planned, it leaves out large, which failed the gate ends_its_turns." in said(lab)
    left_out = "As planned, accuracy leaves out large, which failed the gate ends_its_turns."
    assert left_out in lab("report", "--format", "results").out
    warnings = " ".join(lab("report", "--figures", lab.root / "drawn").err.split())
    assert left_out in warnings and "It leaves out size=large, which did not run." in warnings


@pytest.mark.slow
def test_a_flagged_change_to_one_group_is_not_called_noise_because_another_came_out_the_same(lab):
    lab.write("plan.yaml", GATED)
    lab.write("score.py", GATED_SCORE)
    lab.add()
    lab.run(expect=None)
    lab.edit("score.py", '"large": 0.1', '"large": 0.8')
    lab.amend()
    lab.run()
    texts = exports(lab)
    assert [name for name, text in texts.items() if "noise" in text] == []
    assert lacking(texts, "Apart from what is flagged, a change or a rerun was excused") == []


@pytest.mark.slow
def test_a_change_after_results_is_told_from_one_after_a_crash(lab):
    lab.edit("score.py", "rng.gauss", "rng.guass")
    lab.add()
    lab.run(expect=None)
    lab.edit("score.py", "rng.guass", "rng.gauss")
    lab.amend()
    lab.run(expect=3)
    lab.plan("0.15", "0.01")
    lab.amend()
    texts = exports(lab)
    assert lacking(texts, "after work had begun, Tester edited score.py") == []
    assert lacking(texts, "After results had come in, Tester loosened") == []


@pytest.mark.slow
def test_a_count_stands_beside_a_verdict_only_if_its_rules_count_one_thing(lab):
    rules = "supported: all(ended > 0.95), refuted: any(ended < 0.5), unsure: otherwise"
    plan = GATED.replace("ended >= 0.5", "ended > 0")
    lab.write("plan.yaml", plan.replace("non_inferior: accuracy >= 0.5, inferior: otherwise", rules))
    lab.write("score.py", GATED_SCORE)
    lab.add()
    assert "H1 refuted" in lab.run().out


@pytest.mark.slow
def test_the_registered_title_stays_in_front_even_in_other_entries(passed):
    passed.plan("title: Warmth", "title: Coldness")
    passed.amend()
    texts = exports(passed)
    assert lacking(texts, "Retitled after work had begun: Coldness") == []
    for name in texts.keys() - {"csv"}:
        assert texts[name].index("Warmth") < texts[name].index("Coldness"), name
    passed.add()
    assert [other["title"] for other in passed.audit(3)["related"]] == ["Warmth"]


@pytest.mark.slow
@pytest.mark.parametrize("plan", [None, FILE_PLAN], ids=["never ran", "its table never came"])
def test_nothing_vouches_for_results_that_do_not_exist(lab, plan):
    if plan:
        lab.write("plan.yaml", plan)
    lab.add()
    texts = exports(lab) | {"status": lab("status").out}
    vouching = re.compile("confirmatory|external.data|rests on a table|was followed", re.IGNORECASE)
    assert [name for name, text in texts.items() if vouching.search(text)] == []
    assert [name for name, text in texts.items() if "no results" not in text.lower()] == []


@pytest.mark.slow
def test_after_a_rerun_both_intervals_are_given(failed):
    [first] = failed.audit()["estimates"]["lift"]
    failed.run("--rerun", "scores", "--reason", "again", LUCK=0.3)
    [second] = failed.audit()["estimates"]["lift"]
    assert failed.audit()["registered_estimates"] == {"lift": [first]}
    texts = exports(failed)
    for value, version in ((first, "as registered"), (second, "now")):
        interval = f"{value['low']:.3g} to {value['high']:.3g}"
        assert lacking(texts, f"(95% interval {interval}).") == []
        for name in ("terminal", "PREREG.md", "html", "notebook", "model-card"):
            assert re.search(f"lift, {version}[^()]{{1,60}}{interval}", texts[name]), name


@pytest.mark.slow
def test_a_cell_that_ran_twice_is_not_said_to_differ_from_itself(failed):
    failed.run("--rerun", "scores", "--cell", "arm=warm", "--reason", "again", LUCK=0.3)
    assert "LUCK differed between attempts at scores[arm=base], scores[arm=warm]." in said(failed)


@pytest.mark.slow
def test_a_hypothesis_that_came_late_does_not_borrow_the_plans_standing(passed):
    passed.write(
        "plan.yaml", passed.read("plan.yaml") + "  H2: {outcomes: {big: lift > 0.2, small: otherwise}}\n"
    )
    passed.amend()
    assert "H2 came out “big” (exploratory)" in said(passed)


@pytest.mark.parametrize(
    ("remote", "shown"),
    [
        ("https://me:s3cret@example.org/lab/study.git", "git clone https://example.org/lab/study.git<"),
        ("git@example.org:lab/study.git", "git clone git@example.org:lab/study.git<"),
        ("https://example.org/study.git?token=s3cret", "Ask the authors"),
        ("/home/s3cret/study", "Ask the authors"),
    ],
)
@pytest.mark.slow
def test_the_page_says_how_to_get_the_study_and_gives_no_credential_away(failed, remote, shown):
    failed.git("remote", "add", "origin", remote)
    page = Study(failed.root).report(diagnostics=False).render()
    assert shown in page and "s3cret" not in page and "prereg-ledger" in page


@pytest.mark.slow
def test_the_top_of_a_page_of_several_plans_explains_their_outcomes_and_whose_dates_it_has(tmp_path):
    top, _, _ = demo(tmp_path / "demo").report().render().partition('<section id="plan1">')
    assert "“artifact” means: “The warmth did not take" in top
    assert "dated by its authors’ clocks" in top


@pytest.mark.slow
def test_a_late_hypothesis_does_not_borrow_the_plans_standing_once_it_is_flagged(passed):
    passed.write(
        "plan.yaml", passed.read("plan.yaml") + "  H2: {outcomes: {big: lift > 0.9, small: otherwise}}\n"
    )
    passed.amend()
    passed.plan("lift > 0.9", "lift > 0.2")
    passed.amend()
    text = said(passed)
    assert "H2 came out “small” (deviated)" in text and "H2 came out “big” (deviated)" in text


@pytest.mark.slow
def test_a_flag_does_not_hide_that_the_scores_were_reused(passed):
    passed.plan("seed: 1", "seed: 1\nreuses: [1]")
    passed.add()
    passed.run(entry=2)
    passed.plan("value: 0.15", "value: 0.2")
    passed.amend(entry=2)
    gate = passed.audit(2)["gates"]["warm_enough"]
    assert (gate["standing"], gate["data"]) == ("deviated", "existing_data")
    assert "The data existed before the plan did" in said(passed, 2)


@pytest.mark.slow
def test_every_format_names_its_plan_and_its_checkpoint(passed):
    checkpoint = json.loads(passed("report", "--format", "json").out)["checkpoint"]
    texts = exports(passed)
    for name in set(REPORT_FORMATS) - {"json"}:
        assert checkpoint in texts[name].replace(r"\allowbreak{}", ""), name
        assert name == "html" or "Entry 1: Warmth" in texts[name], name
