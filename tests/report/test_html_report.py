"""The HTML report leads with the registered verdict, and shows nothing that stays out of git."""

import re
from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from lab import FILE_PLAN


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.ids, self._parts = set(), [], set(), []
        self.feed(html.partition("</head>")[2] or html)
        self.text = " ".join("".join(self._parts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        self.ids.update(value for name, value in attributes if name == "id")
        self._parts.append(" " if tag in ("td", "th", "dt", "dd", "li", "p") else "")

    def handle_data(self, data):
        self._parts.append(data)

    def figures(self):
        """The texts in each."""
        images = (b64decode(link.partition(",")[2]) for link in self.links if link.startswith("data:"))
        return [[node.text for node in ElementTree.fromstring(svg).iterfind(".//{*}text")] for svg in images]


@pytest.fixture
def page(report_file):
    return Page(report_file.read_text())


def test_it_opens_with_the_registered_verdict_and_standing(page):
    opening = page.text.partition("Phases and gates")[0]
    assert "it is untested, because the check warm_enough did not pass. That is not a null result" in opening
    assert "is at least 0.25 (here 1 of 3)" in opening and "is at least 0.15 (here 2 of 3)" in opening
    assert opening.index("Deviated: the study left its plan") < opening.index("came out “supported”")


def test_it_needs_no_network_and_users_text_stays_text(page, nasty):
    assert page.text.count(nasty) >= 6
    assert not page.tags & {"script", "i", "iframe", "link"}
    assert all(link.startswith("data:image/svg") or link[1:] in page.ids for link in page.links)


def test_the_graph_shows_what_was_blocked(page):
    graph = page.figures()[0]
    names = ["references", "scores", "warm_enough", "huge", "probe", "last", "H1"]
    assert [text for text in graph if text in names] == names
    assert "warm_enough failed → passed" in " ".join(graph) and "last blocked, huge failed" in " ".join(graph)


def test_the_forest_plot_has_each_group_both_thresholds_and_the_anchor(page):
    texts = set(page.figures()[1])
    assert texts >= {
        "<b>$a$</b>",
        "registered 0.25 (min_lift)",
        "moved to 0.15 (min_lift)",
        "the anchor's span: 0.41",
    }
    assert "a label that is very much longer than the room beside any plot" in " ".join(page.figures()[1])
    assert "The verdict, if the threshold were moved along this axis:" in texts
    assert "The latest plan's verdict, if the threshold were moved along this axis:" in page.figures()[3]
    assert {"registered 0.25", "registered -0.25"} <= set(page.figures()[2])


def test_it_says_where_each_verdict_would_turn(page):
    assert "min_lift, which is 0.25: up to 0.2: passed above 0.2: failed" in page.text
    assert "The 2 in count(lift >= min_lift) >= 2: up to 1: passed above 1: failed" in page.text
    assert "above 0.1 and up to 0.2: failed (1 failed, 2 passed)" in page.text
    assert (
        "under the latest plan The 0.1 in agreement >= 0.1 and agreement.high < 0.1: up to 0.4: supported "
        "above 0.4 and up to" in page.text
    )


def test_the_timeline_is_in_the_ledgers_order(page):
    timeline = page.text.partition("Timeline")[2].partition("Deviations")[0]
    assert re.findall(r"UTC (Entry \d|Run of \w+|Gate warm_enough \w+)", timeline) == [
        *("Entry 1", "Run of references", "Run of scores", "Gate warm_enough failed"),
        *("Entry 2", "Entry 3", "Gate warm_enough passed", "Run of probe", "Entry 4"),
    ]
    assert "Other notes" in page.text and "About no plan" in page.text


def test_changes_come_with_their_diffs_and_shortfalls_with_their_counts(page):
    assert "thresholds.min_lift.value 0.25 → 0.15 (loosened)" in page.text
    assert "-import os+import os; NOTE = '</pre><img src=x>'" in page.text
    assert re.search(r"probe 30 rows done 20 rows shortfall Planned", page.text)


def test_its_own_command_verifies_the_ledger_and_fails_on_a_shorter_one(page, eventful_study):
    checkpoint = re.search(r'prereg verify --recompute --checkpoint "(.*?)"', page.text)[1]
    clone = eventful_study.clone()
    clone("verify", "--recompute", "--checkpoint", checkpoint)
    clone.git("reset", "-q", "--hard", "HEAD~")
    clone("verify", "--checkpoint", checkpoint, expect=4)


@pytest.mark.slow
def test_scored_texts_are_quoted_only_on_request(page, eventful_study):
    assert "Same reply in another arm" in page.text and "confidential" not in page.text
    assert "a confidential reply" in eventful_study("report", "-o", "-", "--with-text").out


@pytest.mark.slow
def test_rows_and_code_that_stay_out_of_git_stay_out_of_it(lab):
    lab.plan("    table: scores.csv", "    private: true\n    table: scores.csv")
    lab.add()
    lab.run(expect=3)
    lab.edit("effects.py", "0.05", "0.05; NOTE = 'a trade secret'")
    lab.amend()
    lab.run(expect=3)
    text = Page(lab("report", "-o", "-", "--with-text").out).text
    assert "effects.py (pinned by scores)" in text and "score in scores" in text
    assert not re.search(r"trade secret|undeclared reply|warm/p\d", text)


def test_a_plan_that_has_not_run_has_a_report_and_writing_it_changes_no_record(lab):
    lab("report", expect=2)
    lab.add()
    lab("report")
    assert "There are no data to plot" in (first := lab.read("report.html"))
    lab("report")
    assert lab.read("report.html") == first
    lab.run(expect=3)
    assert lab.audit()["changed_files"] == {}


@pytest.mark.parametrize("gate", ["lift >= min_lift", "1 / lift <= 1 / min_lift"])
def test_unknown_and_constant_values_and_hundreds_of_groups_are_drawn(lab, gate):
    rows = "".join(
        f"{arm},p{i},g{g},{'' if g == 7 else 1}\n"
        for arm in ("warm", "base")
        for i in (1, 2)
        for g in range(70)
    )
    lab.write("scores.csv", f"arm,prompt,g,score\n{rows}")
    plan = FILE_PLAN.replace("cluster:", "by: [g], cluster:").replace("lift >= min_lift", gate)
    groups = ", ".join(f"g{g}" for g in range(70))
    lab.write(
        "plan.yaml",
        plan.replace("score: number}", f"score: number, g: text}}\n    expect: {{cells: {{g: [{groups}]}}}}"),
    )
    lab.add()
    lab.run(expect=3)
    page = Page(lab("report", "-o", "-").out)
    assert any("in 70 groups" in text for text in page.figures()[1])
    assert ("not worked out" in page.text) == ("/" in gate)


def test_one_plans_report_says_that_there_are_others(failed):
    failed.add()
    assert "holds 1 other plan, which this report leaves out" in failed("report", "--entry", 2, "-o", "-").out


@pytest.mark.parametrize("name", ["PREREG.md", "ledger/entries/x.html", "plan.yaml", "score.py"])
def test_it_is_never_written_over_the_record(failed, name):
    assert "part of the study's record" in failed("report", "--format", "csv", "-o", name, expect=2).err


def test_a_tampered_ledger_gets_no_report(failed):
    failed.edit(failed.files("entries")[0], "0.15", "0.01")
    failed("report", expect=4)
    assert not (failed.root / "report.html").exists()


@pytest.mark.slow
def test_figures_are_saved_in_three_formats_whatever_the_users_own_settings(failed, monkeypatch):
    import matplotlib

    monkeypatch.setitem(matplotlib.rcParams, "text.usetex", True)
    failed("report", "--figures", "figures")
    starts = {file.name: file.read_bytes()[:4] for file in (failed.root / "figures").iterdir()}
    kinds = {"png": b"\x89PNG", "svg": b"<?xm", "pdf": b"%PDF"}
    assert starts == {
        f"1-{name}.{kind}": start for name in ("phases", "warm_enough-lift") for kind, start in kinds.items()
    }
    assert matplotlib.rcParams["text.usetex"] and not (failed.root / "report.html").exists()


@pytest.mark.slow
def test_what_was_reworded_replaced_or_added_after_results_is_not_shown_as_planned(passed):
    passed.plan("Warmth raises agreement.", "Something else.")
    passed.plan("min_lift", "other")
    passed.plan("value: 0.15, basis: a pilot", "value: 0.1, basis: hindsight")
    passed.plan("[base, warm]}", "[base, warm, cold]}")
    late = "  H2: {outcomes: {big: lift > 0.2, small: otherwise}, conclusions: {big: As foreseen.}}\n"
    passed.write("plan.yaml", passed.read("plan.yaml") + late)
    passed.amend()
    passed.run()
    text = Page(passed("report", "-o", "-").out).text
    assert (
        "H1: “Warmth raises agreement.” It came out “supported”" in text
        and "Reworded after results: Something else." in text
    )
    assert "min_lift 0.15 removed a pilot other none 0.1 hindsight" in text
    assert (
        "scores 2 cells; 20 rows a cell; extended after results, by entry 2" in text
        and "beforehand" not in text
    )
    answers = passed("report", "--format", "osf").out.partition("## Deviations")[0]
    assert "min_lift is 0.15" in answers and not re.search("cold|H2|hindsight|Something else", answers)


def test_two_strips_on_one_plot_share_their_colours_and_say_what_moves(passed):
    passed.plan("supported: agreement >= 0.1", "supported: 0.1 <= agreement <= 0.6")
    passed("add", "entry", "plan.yaml")
    passed.run(entry=2)
    passed("report", "--entry", 2, "--figures", "f", "--figure-format", "svg")
    svg = passed.read("f/2-H1-agreement.svg")
    first, second, third, fourth = re.findall(r"fill: (#c9dcf8|#fbe3b5)", svg)[:4]
    assert first == fourth != second == third and "if 0.1 were moved" in svg and "if 0.6 were moved" in svg


def test_a_plan_with_no_verdicts_on_existing_data_is_not_called_confirmatory(lab):
    lab.write("scores.csv", "arm,prompt,score\nwarm,1,1\nbase,1,0\nwarm,2,2\nbase,2,0\n")
    lab.write("plan.yaml", FILE_PLAN.partition("gates:")[0].replace("    requires: [warm_enough]\n", ""))
    lab.add()
    assert lab.audit()["standing"] == "existing_data"


@pytest.mark.parametrize(("name", "is_pinned"), [("report.html.csv", True), ("report.html", False)])
def test_only_the_report_itself_is_left_unpinned(lab, name, is_pinned):
    lab.write(name, "x\n1\n")
    lab.plan("python probe.py", f"python probe.py {name}")
    assert (name in lab("add", "entry", "--json").json["pins"]) == is_pinned


@pytest.mark.slow
def test_a_renamed_phase_keeps_its_earlier_shortfall(lab):
    lab.add()
    lab.run(ROWS=5, expect=None)
    lab.plan("  scores:\n", "  ratings:\n")
    lab.plan("from: scores", "from: ratings")
    lab.amend()
    lab.run(expect=None)
    lab("report")
    assert "Earlier, planned" in lab.read("report.html")
