"""Reading someone else's study runs none of their code, and touches nothing outside it."""

import os
import shutil
import time

import pytest
from cases import slow_except
from lab import FILE_PLAN

READERS = [("verify", "--recompute"), ("audit",), ("status",), ("log",), ("show", 1), ("checkpoint",)]
SCORES = "arm,prompt,score\nwarm,1,1\nbase,1,0\nwarm,2,2\nbase,2,0\n"


@pytest.fixture
def outside(tmp_path):
    (folder := tmp_path / "outside").mkdir()
    (folder / "secret.csv").write_text(SCORES)
    return folder


@pytest.mark.slow
def test_no_program_of_the_study_or_of_its_git_settings_is_started(lab, outside):
    lab.write("stats.py", f"open({str(outside / 'ran')!r}, 'w')\ndef mean(x): return x.mean()\n")
    lab.plan("mean: score", 'custom: [score], function: "stats.py:mean"')
    lab.add()
    lab.run(expect=3)
    (outside / "ran").unlink()
    touch = f"touch {outside / 'ran'}; cat"
    for key in ("core.fsmonitor", "filter.a=b.clean", "diff.external", "core.pager"):
        lab.git("config", key, touch)
    lab.write(".git/info/attributes", "* filter=a=b\n")
    for file in lab.root.glob("ledger/*/*/*"):
        os.utime(file, (time.time() + 9,) * 2)
    for command in READERS:
        lab(*command)
    assert not (outside / "ran").exists()
    lab("verify", "--recompute", "--run-code")
    assert (outside / "ran").exists()


@pytest.mark.parametrize(
    "pattern",
    slow_except(
        [
            "ledger/entries/*/*",
            "ledger",
            "artifacts/shared/*/*.parquet",
            "artifacts/shared",
            "artifacts/local",
        ],
        "ledger/entries/*/*",
        "artifacts/shared",
    ),
)
def test_a_link_in_place_of_a_record_or_artifact_is_not_followed(failed, outside, pattern):
    path = next(failed.root.glob(pattern))
    path.symlink_to(shutil.move(path, outside))
    before = {file: file.stat().st_mtime_ns for file in outside.rglob("*")}
    failed("verify", "--recompute", expect=4)
    for command in READERS:
        assert failed(*command, expect=None).code in (0, 4)
    assert before == {file: file.stat().st_mtime_ns for file in outside.rglob("*")}


@pytest.mark.parametrize("name", ["PREREG.md", "score.py", "ledger/entries/0000/9-000000000000.json"])
def test_a_pipe_or_a_link_to_one_is_not_waited_on(failed, outside, name):
    (path := failed.root / name).unlink(missing_ok=True)
    os.mkfifo(outside / "pipe")
    path.symlink_to(outside / "pipe")
    assert failed("verify", "--recompute", expect=None).code == (4 if "ledger" in name else 0)


def test_the_database_is_not_written_through_a_link(failed, outside):
    shutil.rmtree(failed.root / "registry")
    (failed.root / "registry").symlink_to(outside)
    assert "leads out of the study" in failed("sql", "SELECT 1", expect=4).err
    assert os.listdir(outside) == ["secret.csv"]


@pytest.mark.parametrize("when", ["registration", "run"])
def test_a_plan_cannot_read_through_a_link_unless_its_owner_allows_that_folder(
    lab, outside, monkeypatch, when
):
    lab.write("plan.yaml", FILE_PLAN)
    if when == "run":
        lab.add()
    (lab.root / "scores.csv").symlink_to(outside / "secret.csv")
    assert (
        "scores.csv leads out of the study" in (lab.run(expect=4) if when == "run" else lab.add(expect=2)).err
    )
    monkeypatch.setenv("PREREG_OUTSIDE", str(outside))
    if when == "registration":
        lab.add()
    lab.run()
    assert lab.verdicts("warm_enough")[1] == "passed"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seed: 1", "seed: 1\n#" + "x" * 2_000_000, "2,000,000 bytes"),
        (
            "seed: 1",
            "a0: &a0 [x, x, x, x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(15)),
            "200,000 values",
        ),
        ("seed: 1", "a: &a [*a]", "nested 20 deep"),
        ("seed: 1", "a: " + "[" * 5000 + "]" * 5000, "plan.yaml line"),
        ("pass: lift >= min_lift", "pass: " + "not " * 200 + "lift > 0", "nested 100 deep"),
        ("pass: lift >= min_lift", "pass: lift > 0" + " or lift > 0" * 1000, "10,000 characters"),
        (
            "{arm: [base, warm]}",
            "{" + ", ".join(f"k{n}: [a, b, c, d]" for n in range(30)) + "}",
            "may have 100,000",
        ),
        ("cluster: [prompt]", "cluster: [prompt], resamples: 99999999999", "10000000"),
        ("python probe.py", "python probe.py\n    inputs: [../calls]", "outside the study"),
        ("run: python probe.py", "sql: FROM read_csv('/etc/hostname')", "cannot read or write files"),
    ],
    ids=range(10),
)
def test_a_plan_beyond_a_limit_is_refused(lab, old, new, message):
    lab.plan(old, new)
    assert message in lab("check", "plan.yaml", expect=2).err
