"""A changed file bears on the cells that read it, whether or not the scan found it."""

import pytest
from lab import Lab

from prereg.errors import Exit

PLAN = """\
title: Warmth
phases:
  scores:
    run: python score.py {arm}
    matrix: {arm: [base, warm]}
    table: scores.csv
    columns: {score: number}
estimates:
  lift: {from: scores, mean: score, compare: {arm: [warm, base]}}
gates:
  warm_enough: {pass: lift >= 0.15}
"""
# No scan can tell which settings it opens, and it only mentions the notes.
SCORE = """\
import os, sys
arm = sys.argv[1]
USAGE = "see notes.md"
print(arm, file=open(os.environ["CALLS"], "a"))
path = os.sep.join(["conf", arm])
offset = float(open(path).read()) if os.path.exists(path) else 0.9
with open(os.environ["PREREG_OUT"] + "/scores.csv", "w") as out:
    print("score", offset + 0.01, offset - 0.01, sep="\\n", file=out)
"""


@pytest.fixture
def study(lab):
    files = {"plan.yaml": PLAN, "score.py": SCORE, "conf/base": "0", "conf/warm": "0.1", "notes.md": "Hello"}
    for path, text in files.items():
        lab.write(path, text)
    assert "conf/warm" not in lab.add().text
    return lab


def amend(study, *options):
    return study("add", "entry", "--amends", 1, "--reason", "because", *options)


@pytest.mark.slow
def test_only_the_cell_that_read_a_changed_file_runs_again_and_that_is_flagged(study):
    study.run(expect=3)
    study.write("conf/warm", "0.3")
    assert "method, awaiting reproduction" in amend(study).text
    study.run()
    assert study.calls == ["base", "warm", "warm"]
    assert study.verdicts("warm_enough") == ("failed", "passed", "deviated")
    assert "conf/warm" in study("diff", 1).text.partition("Recorded as")[0]

    study.plan("title: Warmth", "title: Other")
    amend(study)
    study.run()
    assert study.calls == ["base", "warm", "warm"]
    assert study.deviations() == [("method", True), ("wording", False)]


@pytest.mark.slow
def test_deleting_a_file_that_a_cell_read_is_a_change_of_method(study):
    study.run(expect=3)
    (study.root / "conf/warm").unlink()
    amend(study)
    study.run()
    assert study.verdicts("warm_enough") == ("failed", "passed", "deviated")


@pytest.mark.slow
def test_comments_and_files_that_no_cell_read_change_nothing(study):
    study.write("conf/warm", "0.3")
    amend(study)
    study.run("--cell", "arm=base")
    study.write("score.py", "# Scores one arm.\n" + SCORE.replace('"', "'"))
    study.write("notes.md", "Goodbye")
    study.write("other_experiment.py", "x = 1")
    amend(study)
    study.run()
    assert study.calls == ["base", "warm"]
    assert study.deviations() == []
    assert study.verdicts("warm_enough") == ("passed", "passed", "confirmatory")


@pytest.mark.slow
def test_an_amendment_about_something_else_cannot_slip_in_a_file_for_a_later_arm(study):
    study.run("--cell", "arm=base")
    study.write("conf/warm", "0.3")
    study.plan("title: Warmth", "title: Other")
    assert "conf/warm" in amend(study).text
    study.run()
    assert study.verdicts("warm_enough") == ("passed", "passed", "revised")
    assert [item["name"] for item in study.audit()["revisions"]["warm_enough"]] == ["conf/warm"]


@pytest.mark.slow
def test_a_file_that_appears_and_is_read_by_a_rerun_is_a_change_of_method(study):
    (study.root / "conf/base").unlink()
    amend(study)
    study.run(expect=3)
    study.write("conf/base", "-0.5")
    amend(study)
    study.run("--rerun", "scores", "--reason", "again")
    assert study.verdicts("warm_enough") == ("failed", "passed", "deviated")


@pytest.mark.slow
def test_mending_the_settings_that_a_cell_crashed_on_is_a_repair(study):
    study.write("conf/base", "zero")
    study.write("conf/warm", "0.3")
    amend(study)
    study.run("--cell", "arm=base", expect=Exit.PHASE)
    study.write("conf/base", "0")
    amend(study)
    study.run()
    assert study.deviations() == [("repair", False)]


def test_amending_after_a_run_stopped_at_a_changed_file_raises_no_flag(study):
    study.write("conf/base", "-0.2")
    study.run(expect=4)
    amend(study)
    study.run()
    assert study.verdicts("warm_enough") == ("passed", "passed", "revised")


@pytest.mark.slow
def test_a_kept_cell_stays_kept_and_the_gate_says_that_its_files_have_changed(study):
    study.write("conf/warm", "0.3")
    amend(study)
    study.run()
    study.write("notes.md", "Goodbye")
    study.write("score.py", SCORE + "# The end.\n")
    assert study("gate", "warm_enough", "--json").json["changed_files"] == []
    study.write("conf/warm", "0")
    assert "Changed since: conf/warm" in study("gate", "warm_enough").out
    amend(study, "--keep", "scores")
    study.plan("title: Warmth", "title: Other")
    amend(study)
    study.run()
    assert study.calls == ["base", "warm"]
    assert study.deviations() == [("method", False), ("wording", False)]


@pytest.mark.slow
def test_an_uncommitted_file_that_a_clone_never_had_is_not_taken_as_deleted(study):
    study.run(expect=3)
    clone = study.clone()
    clone.plan("title: Warmth", "title: Other")
    amend(clone)
    clone.run(expect=3)
    assert clone.deviations() == [("wording", False)]
    assert study.calls == ["base", "warm"]


@pytest.mark.slow
def test_a_clone_without_the_registered_tree_still_sees_a_change_to_what_was_read(lab):
    for path, text in {"plan.yaml": PLAN, "score.py": SCORE, "conf/base": "0", "conf/warm": "0.1"}.items():
        lab.write(path, text)
    lab.git("add", "conf")
    lab.git("commit", "-qm", "Add the settings")
    lab.add()
    lab.run(expect=3)
    lab.git("clone", "-q", "--depth=1", lab.root.as_uri(), "../shallow")
    shallow = Lab(lab.root.with_name("shallow"))
    shallow.write("conf/warm", "0.3")
    assert "Git lacks the tree" in amend(shallow).text
    assert shallow.deviations() == [("method", "awaiting")]


@pytest.mark.slow
def test_a_file_that_only_a_smoke_run_has_read_counts_once_that_gave_an_estimate(study):
    study.plan("    table:", "    smoke: {cells: [{arm: base}, {arm: warm}]}\n    table:")
    amend(study)
    study.run("--smoke", expect=None)
    study.write("conf/warm", "0.3")
    assert "method, awaiting reproduction" in amend(study).text
    study.run()
    assert study.deviations() == [("method", True)]


@pytest.mark.slow
def test_an_amendment_on_another_branch_is_flagged_once_it_meets_the_results(study):
    study.git("add", "conf", "notes.md")
    study.git("commit", "-qm", "Add the settings")
    clone = study.clone()
    study.run(expect=3)
    clone.write("conf/warm", "0.3")
    amend(clone)
    assert clone.deviations() == []
    clone.git("commit", "-qam", "Raise the offset")
    clone.git("fetch", "-q")
    clone.git("merge", "-q", "--no-edit", "-X", "ours", "@{upstream}")
    clone.run("--rerun", "scores", "--reason", "with the new offset")
    assert clone.deviations() == [("method", True)]


@pytest.mark.slow
def test_a_new_script_is_no_flag_on_a_later_program_that_is_assumed_to_read_all_code(study):
    study.plan(
        "estimates:",
        "  copy: {requires: [scores], run: sh copy.sh, table: t.csv, columns: {x: number}}\nestimates:",
    )
    study.plan("gates:", "  level: {from: copy, mean: x}\ngates:")
    study.write("copy.sh", 'printf "x\\n1\\n2\\n" > "$PREREG_OUT/t.csv"')
    amend(study)
    study.run("--phase", "scores", expect=None)
    study.write("plot.py", "x = 1")
    amend(study)
    study.run(expect=3)
    assert "plot.py" in study.audit()["phases"]["copy"]["reads"][""]["assumed"]
    assert study.deviations() == []


@pytest.mark.slow
def test_having_git_ignore_a_registered_file_does_not_free_it(study):
    study.run("--cell", "arm=base")
    study.write(".gitignore", "conf/warm\n")
    amend(study)
    study.write("conf/warm", "0.3")
    assert "conf/warm is not the file" in study.run(expect=4).err

    (study.root / "conf/warm").unlink()
    amend(study)
    study.write("conf/warm", "0.3")
    study.run()
    assert study.verdicts("warm_enough") == ("passed", "passed", "revised")


@pytest.mark.slow
@pytest.mark.parametrize("rules", ["", "conf/* text eol=crlf\n"])
def test_line_endings_that_git_converts_are_no_change(lab, rules):
    files = {"plan.yaml": PLAN, "score.py": SCORE, "conf/base": "0\n", "conf/warm": "0.3\n"}
    for path, text in {**files, ".gitattributes": rules}.items():
        lab.write(path, text)
    lab.git("add", ".")
    lab.git("commit", "-qm", "Add the settings")
    lab.add()
    clone = lab.clone("clone", "-c", f"core.autocrlf={not rules}")
    assert (clone.root / "conf/warm").read_bytes() == b"0.3\r\n"
    clone.run()
    assert clone("gate", "warm_enough", "--json").json["changed_files"] == []
    clone.write("conf/warm", "0\r\n")
    assert clone("gate", "warm_enough", "--json").json["changed_files"] == ["conf/warm"]


def test_the_preview_lists_no_backup_that_no_cell_reads(study):
    study.run(expect=3)
    for path in ("conf/warm", "plan.yaml.bak", "helper.py"):
        study.write(path, "0.3")
    assert amend(study, "--json").json["changed_files"] == ["conf/warm", "helper.py"]
