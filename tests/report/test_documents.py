"""The paper's table, the forms and the model card give the plan as registered, with text as text."""

import csv
import io
from html import unescape

import pytest
from markdown_it import MarkdownIt

from prereg.report.documents.latex import escape_latex

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.mark.parametrize("kind", ["markdown", "model-card", "osf", "aspredicted"])
def test_users_text_stays_text_in_markdown_and_no_deviation_is_left_out(eventful_study, nasty, kind):
    html = MARKDOWN.render(eventful_study("report", "--format", kind).out)
    assert f"<td>{nasty}</td>" in unescape(html)
    assert not any(tag in html for tag in ("<script", "<a ", "<i>", "<b>", "<em>b"))
    assert "UTC by Tester" in html
    assert "recalibration, flagged" in html and "shortfall, flagged" in html


def test_the_forms_give_the_plan_as_registered_and_say_that_data_exist(eventful_study):
    form = eventful_study("report", "--format", "aspredicted").out
    assert form.count("\n## ") == 10
    assert "min_lift is 0.25" in form and "min_lift is 0.15" not in form
    assert (
        "existed at registration: references.csv" in form
        and "have given results: references, scores, probe" in form
    )


def test_the_osf_form_leaves_the_level_of_foreknowledge_open_and_explains_it(eventful_study):
    sections = eventful_study("report", "--format", "osf").out.split("\n## ")
    answers = dict(section.split("\n\n", 1) for section in sections[1:])
    assert "yourself" in answers["Foreknowledge of data or evidence"]
    explanation = answers["Explanation of foreknowledge and managing unintended influences"]
    assert "existed at registration: references.csv" in explanation
    assert answers["Blinding of experimental treatments"].startswith("*The plan does not say")


def test_before_a_run_they_say_that_there_are_no_results_and_no_deviations(lab):
    lab.add()
    assert "has given no results yet" in lab("report", "--format", "aspredicted").out
    assert "No deviation is recorded from entry 1" in lab("report", "--format", "latex").out


def test_the_model_card_leads_with_the_registered_verdict(eventful_study):
    card = eventful_study("report", "--format", "model-card").out
    assert 0 < card.index("By the registered plan, H1 is untested") < card.index("supported")


def test_no_text_becomes_a_formula_in_a_spreadsheet(eventful_study, nasty, tmp_path):
    eventful_study("report", "-o", tmp_path / "deviations.csv")
    rows = list(csv.DictReader(io.StringIO((tmp_path / "deviations.csv").read_text("utf-8-sig"))))
    assert [(row["Kind"], row["Why"]) for row in rows if row["Kind"] != "summary"] == [
        ("recalibration, flagged", f"'{nasty}"),
        ("shortfall, flagged", ""),
    ]
    query = "SELECT DISTINCT family AS \"@x\", -1.5 AS n, NULL AS e FROM scores WHERE family LIKE '=%'"
    assert eventful_study("sql", "--csv", query).out == "'@x,n,e\n'=cmd|x,-1.5,\n"


def test_no_text_becomes_a_command_in_latex(eventful_study):
    latex = eventful_study("report", "--format", "latex").out
    assert r"\textbackslash" in latex and r"5\% \#1" in latex and r"\input" not in latex


def test_a_file_name_that_tells_no_format_is_refused(eventful_study):
    assert "does not tell the format" in eventful_study("report", "-o", "x.pdf", expect=2).err


def test_latex_breaks_a_models_name_only_between_its_parts():
    parts = escape_latex("Qwen/Qwen2.5-Coder-32B-Instruct").split(r"\allowbreak{}")
    assert parts == ["Qwen/", "Qwen2.5-", "Coder-32B-", "Instruct"]
