"""`PREREG.md` follows from the ledger, and users' text stays text in it."""

import prereg
from prereg.audit import replay
from prereg.ledger import inspection
from prereg.report.documents import ledger_page
from prereg.report.documents.ledger_page import _decision_row
from prereg.report.summary.structs import Decision, GroupVerdicts


def test_users_text_stays_text_in_the_terminal_and_the_page(failed):
    from markdown_it import MarkdownIt

    text = "<script>x</script> | [a](http://b) **c** \x1b[2J\n# Entry 9\n- '); drop table gates; --"
    failed("add", "note", text)
    failed.override(reason=text)
    html = MarkdownIt().enable("table").render(failed.read("PREREG.md"))
    assert not any(tag in html for tag in ("<script", "<a ", "<strong>c", "<h1>Entry", "<li>');"))
    assert "&lt;script&gt;x&lt;/script&gt; | [a](http://b) **c**" in html
    assert "\x1b" not in failed("audit").out + failed("log").out + failed("show", 2).out
    assert failed("sql", "select text from entries where entry = '2'", "--json").json == [{"text": text}]


def test_page_is_the_same_whether_extended_or_regenerated(failed):
    failed("add", "note", "1. first", "--entry", 1)
    failed.add()
    failed("add", "note", "last")
    assert not any("PREREG.md" in note for note in failed("verify", "--recompute", "--json").json["notes"])
    failed.edit("PREREG.md", "failed", "passed")
    assert "PREREG.md is not what the ledger gives" in failed("verify", "--recompute").out


def calls_of(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: calls.append(arguments) or function(*arguments))
    return calls


def test_a_further_try_reads_the_ledger_once_and_writes_only_its_own_section(failed, monkeypatch):
    before = failed.read("PREREG.md")
    readings = calls_of(monkeypatch, inspection, "read_chain")
    summaries = calls_of(monkeypatch, ledger_page, "summarise")
    decoded = calls_of(monkeypatch, replay, "body_of")
    failed.add()
    assert len(readings) == 1
    assert [record.kind for (record,) in decoded].count("run") == 1
    assert [audit.name for (audit,) in summaries] == ["2"]
    page = failed.read("PREREG.md")
    assert page.startswith(before)
    assert "try 2 of 2" in page.removeprefix(before)
    assert "PREREG.md is not what the ledger gives" not in failed("verify", "--recompute").out


def test_page_has_an_entry_that_came_between_a_preview_and_its_registration(failed):
    study = prereg.Study(failed.root)
    draft = study.preview_entry(failed.root / "plan.yaml")
    failed.override()
    study.add_entry(draft)
    assert "PREREG.md is not what the ledger gives" not in failed("verify", "--recompute").out


def test_hand_edits_to_the_page_are_kept_aside(failed):
    failed.write("PREREG.md", failed.read("PREREG.md") + "my own thoughts")
    assert "your edits were moved" in failed("add", "note", "n").err
    assert "my own thoughts" not in failed.read("PREREG.md")
    assert "my own thoughts" in next((failed.root / "artifacts/local").glob("PREREG-*")).read_text()


def test_a_groups_verdict_that_begins_like_the_registered_one_is_not_called_the_same():
    decision = Decision(
        registered="mixed",
        current="mixed",
        standing="deviated",
        attempts=1,
        try_number=1,
        tries=1,
        other_tries=[],
        waivers=[],
        awaiting=[],
        diffs=[],
        conclusions={},
        registered_steps=[],
        unreached=[],
        current_steps=[],
        registered_behind=[],
        current_behind=[],
        groups=[GroupVerdicts({"family": "llama"}, "supported_weakly", "supported", "deviated")],
    )
    assert _decision_row("H1", decision)[2] == "**mixed**<br>llama: supported"


def test_a_draft_that_is_registered_twice_gives_two_entries_on_the_page(failed):
    study = prereg.Study(failed.root)
    draft = study.preview_entry(failed.root / "plan.yaml")
    assert [study.add_entry(draft).entry for _ in range(2)] == ["2", "3"]
    assert "PREREG.md is not what the ledger gives" not in failed("verify", "--recompute").out
