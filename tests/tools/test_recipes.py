"""The recipes of docs/how-to/pipelines.md, run in the real tools."""

import os
import shutil
import subprocess
import sys

import pytest
from lab import Lab
from recipes import ROOT, add_work, recipe, shut_gate, work_done
from ruamel.yaml import YAML

pytestmark = pytest.mark.tools


@pytest.fixture(autouse=True)
def quiet_tools(tmp_path_factory, monkeypatch):
    caches = tmp_path_factory.getbasetemp() / "caches"
    monkeypatch.setenv("DVC_NO_ANALYTICS", "1")
    monkeypatch.setenv("PRE_COMMIT_HOME", str(caches / "pre-commit"))
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(caches / "dvc"))


def run(lab, *command, **variables):
    return subprocess.run(
        command,
        cwd=lab.root,
        env={**os.environ, **variables},
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def must(lab, *command, **variables):
    done = run(lab, *command, **variables)
    assert done.returncode == 0, done.stdout
    return done.stdout


class Snakemake:
    whole = ("snakemake", "--cores", "1")
    first = (*whole, "train")
    last_alone = (*whole, "--allowed-rules", "evaluate")

    @staticmethod
    def set_up(lab):
        add_work(lab)
        lab.write("Snakefile", recipe("Snakemake"))


class Dvc:
    whole = ("dvc", "repro")
    first = (*whole, "train")
    last_alone = (*whole, "--single-item", "evaluate")

    @staticmethod
    def set_up(lab):
        add_work(lab)
        lab.write(".dvc/config", "[core]\n    analytics = false\n    check_update = false\n")
        lab.write("dvc.yaml", recipe("DVC"))


@pytest.fixture(params=[Snakemake, Dvc])
def tool(request):
    return request.param


def is_stopped(lab, command):
    done = run(lab, *command)
    return done.returncode != 0 and "warm_enough" in done.stdout


def test_work_goes_on_behind_a_gate_that_passed(tool, passed):
    tool.set_up(passed)
    must(passed, *tool.whole)
    assert work_done(passed) == ["train", "evaluate"]
    passed("verify")


def test_no_work_starts_until_a_gate_passes_or_is_overridden(tool, lab):
    tool.set_up(lab)
    lab.add()
    assert is_stopped(lab, tool.whole)
    lab.run(expect=3)
    assert is_stopped(lab, tool.whole)
    assert work_done(lab) == []
    lab.override()
    must(lab, *tool.whole)
    assert work_done(lab) == ["train", "evaluate"]


def test_a_gate_that_shuts_halfway_stops_the_rest(tool, passed):
    tool.set_up(passed)
    must(passed, *tool.first)
    shut_gate(passed)
    assert is_stopped(passed, tool.whole)
    assert is_stopped(passed, tool.last_alone)
    assert work_done(passed) == ["train"]


def test_a_finished_pipeline_asks_no_gate_and_does_no_work(tool, passed):
    tool.set_up(passed)
    must(passed, *tool.whole)
    shut_gate(passed)
    must(passed, *tool.whole)
    (passed.root / "results.csv").unlink()
    assert is_stopped(passed, tool.whole) == (tool is Snakemake)
    assert (passed.root / "results.csv").exists() == (tool is Dvc)
    assert work_done(passed) == ["train", "evaluate"]


@pytest.fixture(scope="module")
def published(tmp_path_factory, own_git_and_python):
    """Fills in a recipe's placeholders with a repository that holds prereg as it now is."""
    source = Lab(tmp_path_factory.mktemp("source"))
    shutil.copytree(ROOT / "src", source.root / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, source.root)
    for command in (["init"], ["add", "."], ["commit", "-m", "prereg"]):
        source.git(*command)
    commit = source.git("rev-parse", "HEAD").strip()
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)  # the installed copy is the one to test
        yield lambda text: text.replace("PREREG_URL", source.root.as_uri()).replace("PREREG_COMMIT", commit)


def remove_the_run(lab):
    lab.git("rm", "-rq", "ledger/runs")


def lower_the_threshold(lab):
    lab.plan("value: 0.15", "value: 0.01")
    lab.amend()


def test_the_workflow_is_valid(lab):
    file = lab.write("workflow.yml", recipe("GitHub Actions"))
    must(lab, "check-jsonschema", "--builtin-schema", "vendor.github-workflows", file)


@pytest.fixture(scope="module")
def workflow(published, tmp_path_factory):
    """Plays the job as GitHub's documents describe it, and gives the step that failed with its exit code."""
    [job] = YAML(typ="safe").load(published(recipe("GitHub Actions")))["jobs"].values()
    checkout, _, install, *checks = job["steps"]
    python = Lab(tmp_path_factory.mktemp("python"))
    must(python, sys.executable, "-m", "venv", ".")
    # The runner has no git identity.
    variables = {
        "PATH": f"{python.root}/bin{os.pathsep}{os.environ['PATH']}",
        "GIT_CONFIG_GLOBAL": os.devnull,
    }
    must(python, "bash", "-ec", install["run"], **variables)
    assert (python.root / "bin/prereg").exists()

    def play(lab, depth=checkout["with"]["fetch-depth"]):
        clone = lab.clone(f"clone-{depth}", "--no-local", *([f"--depth={depth}"] if depth else []))
        clone.git("checkout", "-q", "--detach")  # as for a pull request
        for step in checks:
            if code := run(clone, "bash", "-ec", step["run"], **variables).returncode:
                return step["run"], code
        return None

    return play


def test_the_workflow_passes_an_honest_study(workflow, passed):
    assert workflow(passed) is None


def test_the_workflow_passes_an_honest_failure(workflow, failed):
    assert workflow(failed) is None


def test_the_workflow_fails_on_a_threshold_lowered_after_results(workflow, failed):
    lower_the_threshold(failed)
    assert workflow(failed) == ("prereg audit --strict", 5)


def test_the_workflow_fails_on_a_removed_run_which_a_shallow_checkout_would_miss(workflow, failed):
    remove_the_run(failed)
    failed.git("commit", "-qm", "Tidy up")
    assert workflow(failed) == ("prereg verify --recompute", 4)
    assert workflow(failed, depth=1) is None


@pytest.fixture
def hooked(failed, published):
    failed.write(".pre-commit-config.yaml", published(recipe("pre-commit")))
    failed.write("notes.txt", "one\n")
    failed.git("add", ".")
    failed.git("commit", "-qm", "Add hooks")
    must(failed, "pre-commit", "install")
    return failed


def hooks_say(lab, *command):
    """Whether git did it, and the hook's line."""
    done = run(lab, "git", *command)
    lines = [line for line in done.stdout.splitlines() if line.startswith("prereg ") and "....." in line]
    assert len(lines) == 1, done.stdout
    return done.returncode == 0, lines[0].rpartition(".")[2]


PASSED, FAILED = (True, "Passed"), (False, "Failed")


@pytest.mark.parametrize("how", [["-a"], ["--only", "notes.txt"], ["--amend", "-a"]], ids=" ".join)
def test_an_honest_commit_passes_whichever_index_git_gives_the_hook(hooked, how):
    hooked.write("notes.txt", "two\n")
    assert hooks_say(hooked, "commit", "-m", "Notes", *how) == PASSED
    assert hooked.git("status", "--porcelain") == ""


def test_a_commit_that_only_deletes_records_is_refused(hooked):
    remove_the_run(hooked)
    assert hooks_say(hooked, "commit", "-m", "Tidy up") == FAILED


def test_the_hook_judges_what_is_staged(hooked):
    [entry] = hooked.files("entries")
    honest = entry.read_bytes()
    hooked.edit(entry, "0.15", "0.01")
    hooked.write("notes.txt", "two\n")
    hooked.git("add", "notes.txt")
    assert hooks_say(hooked, "commit", "-m", "Notes alone") == PASSED
    assert hooks_say(hooked, "commit", "-am", "The edit") == FAILED
    hooked.git("add", entry)
    hooked.write(entry, honest)
    assert hooks_say(hooked, "commit", "-m", "The edit, undone on disk only") == FAILED


def test_a_merge_of_two_ledgers_passes(hooked):
    hooked.git("checkout", "-qb", "other")
    hooked("add", "note", "there")
    hooked.git("checkout", "-q", "main")
    hooked("add", "note", "here")
    assert hooks_say(hooked, "merge", "--no-edit", "other") == PASSED


def test_a_push_is_refused_once_a_deviation_is_flagged(hooked):
    hooked.git("init", "-q", "--bare", "../remote")
    hooked.git("remote", "add", "origin", "../remote")
    assert hooks_say(hooked, "push", "origin", "main") == PASSED
    lower_the_threshold(hooked)
    assert hooks_say(hooked, "push", "origin", "main") == FAILED


@pytest.mark.parametrize("is_linked", [False, True], ids=["clone", "worktree"])
def test_a_study_in_a_subfolder_is_checked(failed, published, is_linked):
    """In a linked worktree, git also gives its hooks GIT_DIR."""
    top = Lab(failed.root.with_name("top"))
    shutil.copytree(failed.root, top.root / "study", ignore=shutil.ignore_patterns(".git"))
    settings = published(recipe("pre-commit")).replace("-verify\n", "-verify\n        args: [-C, study]\n")
    top.write(".pre-commit-config.yaml", settings)
    for command in (["init"], ["add", "."], ["commit", "-m", "A study"], ["worktree", "add", "../linked"]):
        top.git(*command)
    must(top, "pre-commit", "install")
    here = Lab(top.root.with_name("linked")) if is_linked else top
    assert hooks_say(here, "commit", "--allow-empty", "-m", "Nothing") == PASSED
    here.git("rm", "-rq", "study/ledger/runs")
    assert hooks_say(here, "commit", "-m", "Tidy up") == FAILED
