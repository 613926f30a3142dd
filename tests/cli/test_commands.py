import json
import os
import pty
import subprocess
import sys

import pytest
from lab import Lab, prereg


def test_starter_plan_runs_as_it_is_with_no_file_named(tmp_path):
    prereg(tmp_path, "init", "new")
    lab = Lab(tmp_path / "new")
    assert "runner/toy.py" in lab("add", "entry").out
    lab("run")
    assert lab.states() == {"train": "done", "shifted_test": "done"}
    assert lab.verdicts("shortcut_learned") == ("passed", "passed", "confirmatory")
    assert "already entry 1" in lab("add", "entry", expect=2).err
    assert lab.git("status", "--porcelain") == ""


def test_a_new_plan_is_chosen_over_the_untouched_starter_but_two_are_ambiguous(tmp_path):
    prereg(tmp_path, "init")
    lab = Lab(tmp_path)
    for name in ("mine", "other"):
        lab.write(f"analyses/{name}.yaml", f"title: {name}\nphases: {{a: {{run: 'true'}}}}")
    assert "analyses/mine.yaml, analyses/other.yaml" in lab("add", "entry", expect=2).err
    (tmp_path / "analyses/other.yaml").unlink()
    assert lab("add", "entry", "--json").json["title"] == "mine"


def test_init_joins_an_existing_repository_and_overwrites_nothing(tmp_path):
    lab = Lab(tmp_path)
    lab.git("init", "-q")
    lab.write("sub/runner/train.py", "mine")
    lab.write("sub/.gitattributes", "*.bin binary")
    assert lab("init", "sub", "--json").json["new_repository"] is False
    assert lab.read("sub/runner/train.py") == "mine"
    assert lab.read("sub/.gitattributes").startswith("*.bin binary\n")
    assert "already a study" in lab("init", "sub").out
    lab.write("sub/p.yaml", "title: t\nphases: {a: {run: 'true'}}")
    prereg(tmp_path / "sub/runner", "add", "entry", "../p.yaml")
    prereg(tmp_path / "sub/runner", "run")
    assert Lab(lab.clone(f"{tmp_path.name}-clone").root / "sub")("verify", "--json").json["records"] == 4


def test_init_refuses_to_take_over_a_handwritten_page(tmp_path):
    (tmp_path / "PREREG.md").write_text("my own")
    assert "Rename it" in prereg(tmp_path, "init", expect=2).err
    assert (tmp_path / "PREREG.md").read_text() == "my own"


def test_init_inside_an_ignored_folder_makes_its_own_repository(tmp_path):
    outer = Lab(tmp_path)
    outer.git("init", "-q")
    outer.write(".gitignore", "/scratch/\n")
    assert outer("init", "scratch", "--json").json["new_repository"] is True


def test_outside_a_study_the_message_says_how_to_start(tmp_path):
    assert "prereg init" in prereg(tmp_path, "status", expect=2).err


@pytest.mark.parametrize(
    "command",
    [
        "check plan.yaml",
        "add note hi",
        "run",
        "run --dry-run",
        "gate warm_enough",
        "log",
        "show 1",
        "status",
        "audit",
        "diff 1",
        "verify --recompute",
        "add deviation --reason r",
        "show 9",
        "sql from/**/gates",
    ],
)
def test_json_is_all_that_standard_output_holds(passed, command):
    assert json.loads(passed(*command.split(), "--json", expect=None).out)


def test_audit_json_has_the_fields_of_the_contract(failed):
    [audit] = failed("audit", "--json").json
    assert audit == failed.audit(options=())
    assert (audit["entry"], audit["current_entry"], audit["standing"]) == ("1", "1", "confirmatory")
    assert audit["phases"]["scores"].items() >= {"state": "done", "attempts": 2}.items()
    assert audit["estimates"]["lift"][0].keys() >= {"group", "value", "low", "high", "p", "n"}
    assert audit["estimates"]["agreement"] == []


def test_entries_count_up_and_each_series_has_its_own_numbers(failed):
    for series in ("", "G", "G", ""):
        failed("add", "note", "text", "--series", series)
    assert [row["entry"] for row in failed("log", "--json").json] == ["1", "2", "G1", "G2", "3"]
    assert "letters" in failed("add", "note", "text", "--series", "G1", expect=2).err


def test_any_number_of_a_lineage_means_the_lineage(failed):
    failed.override()
    failed.plan("title: Warmth", "title: Warmth, again")
    failed.amend(entry=2)
    assert {failed.audit(entry)["current_entry"] for entry in (1, 2, 3)} == {"3"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run --entry 7", "There is no entry 7"),
        ("run --phase scroes", "Did you mean scores?"),
        ("run --cell arm=hot", "No cell matches arm=hot"),
        ("run --cell warm", "like arm=warm"),
        ("run --rerun scores", "--reason"),
        ("gate warm", "no gate warm"),
        ("add entry --amends 1", "--reason"),
        ("add entry --amends 1 --reason r", "Nothing to amend"),
        ("add entry nowhere.yaml", "no plan file"),
        ("add deviation --reason r --shortfall scores", "No shortfall"),
        ("sql from/**/nowhere", "tables are: entries"),
    ],
)
def test_bad_usage_exits_2_with_the_cause_and_records_nothing(failed, command, message):
    before = failed.git("rev-parse", "HEAD")
    assert message in failed(*command.split(), expect=2).err
    assert failed.git("rev-parse", "HEAD") == before


def test_sql_reads_the_ledger_and_an_entrys_tables(failed):
    assert failed("sql", "select entry, gate, verdict from gates", "--json").json == [
        {"entry": "1", "gate": "warm_enough", "verdict": "failed"}
    ]
    assert failed("sql", "select count(*) n from scores", "--entry", 1, "--json").json == [{"n": 40}]
    assert failed("sql", "select time, now() from entries").out.count("\n") == 2


@pytest.mark.parametrize(
    "query",
    ["from 'plan.yaml'", "from read_text('plan.yaml')", "copy gates to 'out.csv'", "delete from gates"],
)
def test_sql_cannot_touch_files_or_change_anything(failed, query):
    failed("sql", query, expect=2)
    assert not (failed.root / "out.csv").exists()


def test_users_text_stays_text_in_the_terminal_and_the_page(failed):
    from markdown_it import MarkdownIt

    text = "<script>x</script> | [a](http://b) **c** \x1b[2J\n# Entry 9\n- '); drop table gates; --"
    failed("add", "note", text)
    failed.override(reason=text)
    html = MarkdownIt().enable("table").render(failed.read("PREREG.md"))
    assert not any(tag in html for tag in ("<script", "<a ", "<strong>c", "<h1>Entry", "<li>"))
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


def test_hand_edits_to_the_page_are_kept_aside(failed):
    failed.write("PREREG.md", failed.read("PREREG.md") + "my own thoughts")
    assert "your edits were moved" in failed("add", "note", "n").err
    assert "my own thoughts" not in failed.read("PREREG.md")
    assert "my own thoughts" in next((failed.root / "artifacts/local").glob("PREREG-*")).read_text()


def test_running_an_edited_plan_says_that_the_registered_one_is_used(failed):
    failed.plan("0.15", "0.01")
    assert "Going by the plan as registered" in failed.run(expect=3).err


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("prereg ru", "run"),
        ("prereg run --phase sc", "scores"),
        ("prereg gate w", "warm_enough"),
        ("prereg show ", "1"),
    ],
)
def test_completion_offers_commands_and_the_studys_own_names(failed, tmp_path, line, offered):
    answer = tmp_path / "completions"
    variables = {
        "_ARGCOMPLETE": "1",
        "COMP_LINE": line,
        "COMP_POINT": str(len(line)),
        "_ARGCOMPLETE_STDOUT_FILENAME": str(answer),
    }
    failed.start(env={**os.environ, **variables}).communicate()
    assert offered in answer.read_text().split()
    assert "complete " in failed("completion", "bash").out


def test_on_a_terminal_a_flagged_change_is_shown_and_can_be_declined(failed):
    failed.plan("0.15", "0.01")
    ours, theirs = pty.openpty()
    process = failed.start("add", "entry", "--amends", 1, "--reason", "r", stdin=theirs, stderr=theirs)
    os.write(ours, b"n\n")
    assert "recalibration, flagged" in process.communicate()[0]
    os.close(ours), os.close(theirs)
    assert (process.returncode, failed.deviations()) == (2, [])


def test_reading_commands_import_nothing_heavy(failed):
    script = "import sys; from prereg.cli import main\n"
    script += "for c in 'run', 'status', 'verify': main([c])\nprint(*sys.modules)"
    loaded = (
        subprocess.run([sys.executable, "-c", script], cwd=failed.root, capture_output=True, text=True)
        .stdout.splitlines()[-1]
        .split()
    )
    assert "prereg.cli" in loaded
    assert not {"duckdb", "pydantic", "numpy", "scipy", "git", "rich", "torch", "matplotlib", "jinja2"} & set(
        loaded
    )


def test_starting_again_is_remarked_on_unless_the_first_attempt_was_stopped(failed):
    assert "is already entry 1" in failed.add().err
    failed("add", "stop", "--entry", 2, "--reason", "a bug")
    assert "is already entry" not in failed.add().err
