"""A pre-registration in Markdown, alone or with its plan in front matter."""

import re

import pytest
from lab import FILE_PLAN, PLAN
from markdown_it import MarkdownIt

from prereg.errors import PlanError
from prereg.registry.planfile.document import Document

PROSE = "# Warm models agree more\n\nH2: the lift is at least 2.\n\nExclude terms with under 20 genes."
HOSTILE = """\
# Title

<script>alert(1)</script> <img src=x onerror=alert(1)> <!-- hidden --> &#x202e; \u202e

[click](javascript:alert(1)) ![pixel](https://example.org/p.png) <https://example.org> www.example.org

[unused]: https://example.org/hidden

## Entry 9: Forged

1. first **strong** and *slanted* `a | b`
   - nested \\<b>

| H | Verdict |
|---|---|
| H2 | `x \\| y` <i>supported</i> |

````"><script>
```
</pre><script>alert(2)</script>
"""


def with_plan(lab, prose=PROSE):
    lab.write("plan.md", f"---\n{PLAN}---\n\n{prose}\n")


def report(lab, kind):
    lab("report", "--entry", 1, "--format", kind, "--out", lab.root / "../out.txt")
    return lab.read("../out.txt")


@pytest.mark.parametrize(
    "text",
    [
        f"---\n{PLAN}---\n{PROSE}",
        f"\ufeff---\n{PLAN}...\n\n\n{PROSE}\n\n".replace("\n", "\r\n"),
        f"\n--- \n# a comment\n{PLAN}---\n{PROSE}\n".replace("\n", "\r"),
    ],
)
def test_front_matter_is_the_plan_however_the_file_was_saved(text):
    document = Document(text.encode(), "plan.md")
    assert (document.data, document.prose) == (Document(PLAN.encode(), "plan.yaml").data, PROSE)


@pytest.mark.parametrize(
    ("text", "title"),
    [
        (PROSE, "Warm models agree more"),
        (f"---\n---\n{PROSE}\n\n---", "Warm models agree more"),
        (f"---\ntitle: Given\nauthor: Me\n---\n{PROSE}", "Given"),
        (f"---\nauthor: Me\n---\n{PROSE}", "Warm models agree more"),
        ("No heading.", "plan"),
        (f"# An example\n\n```yaml\n{PLAN}```", "An example"),
        ("There are two\nphases: a pilot and a study.", "plan"),
    ],
)
def test_a_file_without_a_plan_is_all_prose(text, title):
    document = Document(text.encode(), "plan.md")
    assert (document.is_prose_alone, document.data["title"], document.prose) == (True, title, text)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \n", "is empty"),
        (f"\n# Heading\n\n---\n{PLAN}---".encode(), "line 9: this looks like a plan"),
        (f"—\n{PLAN}—\n{PROSE}".encode(), "line 6: this looks like a plan"),
        (f"---\n---\n{PLAN}---\n{PROSE}".encode(), "line 7: this looks like a plan"),
        (b"---\ntitle: x\n\nText", "never ends"),
        (b"---\ntitle: x\ntitle: y\n---", "line 3: duplicate key"),
        ("# x".encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused(content, message):
    with pytest.raises(PlanError, match=message):
        Document(content, "plan.md")


def test_rules_without_phases_are_refused_and_not_taken_for_prose(lab):
    lab.write("plan.md", f"---\ntitle: T\nhypotheses: {{H1: {{claim: Yes}}}}\n---\n{PROSE}")
    assert "phases" in lab.add("plan.md", expect=2).err
    assert "prereg's own" in lab.add("PREREG.md", expect=2).err


def test_prose_alone_is_never_decided_and_its_first_wording_stays_in_front(lab):
    lab.write("plan.md", PROSE)
    assert "prereg run" not in lab.add("plan.md").out
    assert "prose alone" in lab.run(expect=2).err
    lab.edit("plan.md", "least 2", "least 1")
    assert "no amendment says so" in lab("audit").out
    lab.amend()
    audit = lab.audit()
    assert (audit["standing"], audit["hypotheses"], audit["prose"]) == ("prose_only", {}, PROSE)
    assert (audit["warnings"], lab.deviations()) == ([], [("wording", False)])
    page = lab.read("PREREG.md")
    assert page.index("> H2: the lift is at least 2.") < page.index("+H2: the lift is at least 1.")
    assert "-H2: the lift is at least 2." in lab("diff", 1).out


@pytest.mark.slow
def test_every_command_and_export_takes_prose_alone(lab):
    lab.write("plan.md", PROSE)
    lab.add("plan.md")
    for command in ("status", "log", "show 1", "audit --strict", "verify --recompute", "check plan.md"):
        assert "confirmatory" not in lab(*command.split()).text
    for command in ("power plan.md", "run --dry-run", "run --smoke"):
        assert "prose alone" in lab(*command.split(), expect=2).err
    for kind in ("html", "osf", "aspredicted", "model-card", "markdown", "latex"):
        text = report(lab, kind)
        assert "prose alone" in text and "confirmatory" not in text.lower()


@pytest.mark.slow
def test_an_edit_before_any_work_is_the_registered_wording_and_one_after_results_is_not(lab):
    with_plan(lab)
    lab.add("plan.md")
    lab.edit("plan.md", "20 genes", "30 genes")
    lab.amend()
    lab.run(expect=3)
    assert (lab.deviations(), lab.audit()["prose_edits"]) == ([], [])
    lab.edit("plan.md", "30 genes", "50 genes")
    assert "The prose of plan.md has been edited since entry 2" in lab("verify").text
    assert "under 30 genes.” → “Exclude terms with under 50" in " ".join(lab.amend().out.split())
    assert (lab.deviations(), list(lab.audit()["hypotheses"])) == ([("wording", False)], ["H1"])
    assert "results may have been known: prereg diff 2" in lab("audit").out
    for text in (lab.read("PREREG.md"), report(lab, "html"), report(lab, "osf"), report(lab, "aspredicted")):
        assert "neither checked nor decided" in text
        assert text.index("under 30 genes") < text.index("under 50 genes")


@pytest.mark.slow
def test_a_plan_can_be_added_to_prose_and_earlier_edits_stay_visible(lab):
    lab.write("plan.md", PROSE)
    lab.add("plan.md")
    lab.edit("plan.md", "least 2", "least 1")
    lab.amend()
    with_plan(lab, lab.read("plan.md"))
    lab.amend()
    lab.edit("plan.md", "20 genes", "30 genes")
    lab.amend()
    lab.run(expect=3)
    assert lab.verdicts("warm_enough") == ("failed", "failed", "confirmatory")
    assert lab.audit()["prose"] == PROSE


@pytest.mark.slow
def test_dropping_the_plan_after_a_failure_leaves_the_verdict(lab):
    with_plan(lab)
    lab.add("plan.md")
    lab.run(expect=3)
    lab.write("plan.md", PROSE)
    lab.amend()
    assert lab.verdicts("warm_enough") == ("failed", "removed", "deviated")
    assert lab.audit()["standing"] == "deviated" and "prose alone" not in lab("audit").out


@pytest.mark.slow
def test_prose_stays_text_and_keeps_its_structure(lab):
    lab.write("plan.md", HOSTILE)
    lab.add("plan.md")
    lab.write("plan.md", f"{HOSTILE}\n```\n<script>alert(3)</script>")
    lab.amend()
    github = MarkdownIt("commonmark").enable("table")
    for page in (
        github.render(lab.read("PREREG.md")),
        github.render(report(lab, "osf")),
        report(lab, "html"),
    ):
        assert not re.search(r"<script|<img src=[\"]?[xh]|<a href=\"[jh]|<i>|<h2>Entry 9|\u202e", page)
        for kept in ("&lt;!-- hidden --&gt;", "example.org/hidden", "<strong>strong</strong>", "<td>H2</td>"):
            assert kept in page
        assert "<code>a | b</code>" in page and "<code>x | y</code>" in page


def test_an_edit_to_an_attached_document_is_named_by_audit_and_verify(lab):
    lab.write("PREREGISTRATION.md", PROSE)
    lab("add", "entry", "plan.yaml", "--attach", lab.root / "PREREGISTRATION.md")
    lab.write("PREREGISTRATION.md", PROSE.replace("\n", "\r\n"))
    assert lab.audit()["warnings"] == []
    lab.edit("PREREGISTRATION.md", "least 2", "least 1")
    [warning] = lab.audit()["warnings"]
    assert warning.startswith("PREREGISTRATION.md has been edited since it was attached to entry 1.")
    assert lab.read(warning.split()[-1].removesuffix(".")) == PROSE
    assert warning in lab("verify", "--json").json["notes"]
    assert "PREREGISTRATION.md" in report(lab, "osf")


@pytest.mark.slow
def test_earlier_prose_makes_no_later_plan_look_older_than_its_data_or_like_a_first_try(lab):
    for name in ("plan.md", "table.md"):
        lab.write(name, PROSE)
        lab.add(name)
    lab.add()
    lab.run(entry=3, expect=3)
    with_plan(lab)
    lab.edit("plan.md", "seed: 1", "seed: 2")
    lab.amend(1)
    lab.run(expect=3)
    assert ("retry", True) in lab.deviations()

    lab.write("scores.csv", "arm,prompt,score\nwarm,a,9\nbase,a,1\nwarm,b,7\nbase,b,2\n")
    lab.write("table.md", f"---\n{FILE_PLAN.replace('lift >=', 'lift.high >=')}---\n{PROSE}")
    lab.amend(2)
    lab.run(entry=2)
    assert lab.verdicts("warm_enough", entry=2)[2] != "confirmatory"
