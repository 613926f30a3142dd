"""Records are committed whatever git's settings, and the user's other files are left alone."""

import shutil
import subprocess

import duckdb
import pytest
from lab import FILE_PLAN, PLAN

SCORES = "arm,prompt,score,reply\n" + "".join(
    f"{arm},p{n},{n / 7},PRIVATE-REPLY\n" for arm in ("base", "warm") for n in range(5)
)


def shared_tables(lab):
    return [
        duckdb.read_parquet(str(file)).columns for file in (lab.clone().root / "artifacts").rglob("*.parquet")
    ]


def test_the_users_staged_and_unstaged_changes_are_left_alone(lab):
    lab.write("staged.txt", "a")
    lab.git("add", "staged.txt")
    lab.write("staged.txt", "b")
    lab.write("loose.txt", "c")
    lab.add()
    lab.run(expect=3)
    assert lab.git("status", "--porcelain").splitlines() == ["AM staged.txt", "?? loose.txt"]


def test_git_holds_no_undeclared_column_ignored_input_or_secret(lab, monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", "sk-0123456789abcdef")
    lab.write(".gitignore", "prompts.txt\nlocal_settings.py\n")
    lab.write("prompts.txt", "IGNORED-PROMPT")
    lab.write("local_settings.py", "HOST = 'IGNORED-CODE'")
    lab.write(".env", "PASSWORD=DOTENV-SECRET")
    lab.write("keys.py", "KEY = 'sk-0123456789abcdef'")
    lab.edit(
        "score.py", "rng =", "import local_settings, keys\nprint(os.environ, open('.env').read())\nrng ="
    )
    lab.plan("    table: scores.csv", "    inputs: [prompts.txt]\n    table: scores.csv")
    assert {"prompts.txt", "local_settings.py", ".env", "keys.py"} <= set(
        lab("add", "entry", "--json").json["pins"]
    )
    lab.run(expect=1, EXIT=1)
    lab.run(expect=3)
    held = lab.everything_in_git()
    assert not any(text in held for text in ("IGNORED-", "DOTENV-SECRET", "sk-0123456789abcdef"))
    assert shared_tables(lab) == [["arm", "prompt", "score"]] * 2


def test_a_plan_that_holds_a_secret_is_refused(lab, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_0123456789abcdef")
    lab.plan("python probe.py", "python probe.py --token hf_0123456789abcdef")
    assert "secret" in lab.add(expect=2).err


def test_only_the_declared_columns_of_a_file_are_committed(lab):
    lab.write("plan.yaml", FILE_PLAN)
    lab.write("scores.csv", SCORES)
    lab.add()
    lab.run(expect=3)
    assert "PRIVATE-REPLY" not in lab.everything_in_git()
    assert shared_tables(lab) == [["arm", "prompt", "score"]]


@pytest.mark.slow
@pytest.mark.parametrize("how", ["ignored", "private", "queried", "large"])
def test_ignored_private_and_large_tables_stay_local_and_recompute_says_so(lab, how, monkeypatch):
    lab.write("plan.yaml", FILE_PLAN)
    lab.write("scores.csv", SCORES)
    if how == "ignored":
        lab.write(".gitignore", "*.csv\n")
    elif how == "large":
        monkeypatch.setattr("prereg.artifacts.store.MOST_SHARED_BYTES", 100)
    else:
        lab.plan("    file: scores.csv", "    file: scores.csv\n    private: true")
    if how == "queried":
        lab.plan("  probe:", "  kept: {requires: [scores], sql: from scores}\n  probe:")
        lab.plan("from: scores", "from: kept")
    lab.add()
    lab.run(expect=3)
    assert shared_tables(lab) == []
    [skipped] = lab.clone("reader")("verify", "--recompute", "--json").json["not_recomputed"]
    assert "not on this machine" in skipped


def test_a_private_phases_code_stays_out_of_git(lab):
    lab.plan("    table: scores.csv", "    private: true\n    table: scores.csv")
    lab.add()
    assert "LIFT = " not in lab.everything_in_git()


def test_records_are_committed_despite_ignore_rules_and_reformatting_hooks(lab):
    lab.write(".gitignore", "*.json\n*.jsonl\nruns/\nartifacts/\n*.parquet\n")
    lab.write(".git/hooks/pre-commit", "#!/bin/sh\nsed -i 's/0.15/0.01/' ledger/entries/*/*; exit 1\n").chmod(
        0o755
    )
    lab.add()
    lab.run(expect=3)
    assert lab.clone()("verify", "--recompute", "--json").json["recomputed"]["estimates"] == 1


def test_a_clone_with_autocrlf_verifies_and_runs(lab):
    lab.add()
    clone = lab.clone("clone", "-c", "core.autocrlf=true")
    clone.run(expect=3)
    assert clone("verify", "--json").json["notes"] == []


def test_without_a_git_identity_the_login_name_is_used_and_no_address_is_invented(lab, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.delenv("EMAIL", raising=False)
    monkeypatch.setenv("LOGNAME", "login")
    lab.add()
    assert lab.audit()["author"] == "login"
    assert lab.git("log", "-1", "--format=%an <%ae>") == "login <>\n"


def test_a_commit_that_git_refuses_loses_nothing_and_the_next_command_makes_it(lab, monkeypatch):
    monkeypatch.setattr("prereg.ledger.git.committing._INDEX_LOCK_PATIENCE_S", 0)
    lock = lab.write(".git/index.lock", "")
    assert "could not commit" in lab.add().err
    lock.unlink()
    lab.git("clean", "-fdq", "ledger")
    assert "To restore it" in (problem := lab("verify", "--json", expect=4).json["problems"][0])
    assert subprocess.run(problem.split("it: ")[1], shell=True, cwd=lab.root).returncode == 0
    lab("add", "note", "n")
    assert lab.clone()("verify", "--json").json["entries"] == 2


@pytest.mark.slow
def test_processes_appending_at_once_make_one_straight_line(lab):
    processes = [lab.start("add", "note", f"note {number}") for number in range(8)]
    assert [(process.communicate()[1], process.returncode) for process in processes] == [("", 0)] * 8
    assert [row["entry"] for row in lab("log", "--json").json] == [str(number) for number in range(1, 9)]
    assert len(lab.clone()("verify", "--json").json["heads"]) == 1


def test_branches_merge_without_conflict_and_clashing_numbers_are_told_apart(failed):
    side = failed.clone()
    side("add", "note", "from the side")
    failed("add", "note", "from main")
    failed.git("pull", "-q", "--no-rebase", "--no-commit", side.root, "main")
    assert "merge is in progress" in failed("add", "note", "n", expect=2).err
    failed.git("commit", "-q", "--no-edit")
    assert "Say which" in failed("show", 2, expect=2).err
    failed("add", "note", "after")
    _, first, second, last = (row["entry"] for row in failed("log", "--json").json)
    assert (first[:2], second[:2], last) == ("2@", "2@", "3")
    assert "from the side" in failed("show", first).out
    assert len(failed("verify", "--json").json["heads"]) == 1
    assert failed.read("PREREG.md").count("## Entry") == 4


@pytest.mark.slow
def test_a_change_on_one_branch_and_results_on_another_are_flagged_once_they_meet(lab):
    lab.add()
    results = lab.clone()
    results.run(expect=3)
    lab.plan("0.15", "0.01")
    lab.amend()
    assert lab.deviations() == []
    lab.git("pull", "-q", "--no-rebase", "--no-edit", results.root, "main")
    assert lab.verdicts("warm_enough") == ("failed", "passed", "deviated")


@pytest.mark.slow
def test_competing_amendments_hold_the_run_until_one_entry_settles_them(lab):
    lab.add()
    theirs = lab.clone()
    for study, name, value in ((theirs, "a", "0.2"), (lab, "b", "0.3")):
        study.write(f"{name}.yaml", PLAN.replace("0.15", value))
        study("add", "entry", f"{name}.yaml", "--amends", 1, "--reason", name)
    lab.git("pull", "-q", "--no-rebase", "--no-edit", theirs.root, "main")
    assert "different branches" in lab.run(expect=2).err
    lab.amend(reason="b it is")
    lab.run(expect=3)
    assert lab.deviations() == []


def test_a_git_that_is_killed_as_it_commits_leaves_the_records_for_the_next_command(lab, tmp_path):
    real_git = shutil.which("git")
    dying_git = tmp_path / "dying" / "git"
    dying_git.parent.mkdir()
    dying_git.write_text(
        f'#!/bin/sh\ncase "$*" in *"update-index --add"*) kill -9 $$;; esac\nexec {real_git} "$@"\n'
    )
    dying_git.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(dying_git.parent), prepend=":")
        said = lab("add", "note", "First").err
    lab("verify")
    assert "could not commit" in said
    lab("add", "note", "Second")
    assert lab.clone()("verify", "--json").json["entries"] == 2
