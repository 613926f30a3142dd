"""An archive can be checked without git, shows tampering, and holds nothing that stays local."""

import json
import shutil
import subprocess
import sys
import zipfile

import pytest
from lab import Lab, prereg

from prereg import Study, UsageError

pytestmark = pytest.mark.slow


def contents(file):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rezip(files, file):
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file


def findings(audits):
    return [
        (
            audit["standing"],
            audit["estimates"],
            [(item["kind"], item["flagged"]) for item in audit["deviations"]],
            [(item["registered"], item["current"], item["standing"]) for item in audit["gates"].values()],
            [
                (item["registered"], item["current"], item["standing"])
                for item in audit["hypotheses"].values()
            ],
        )
        for audit in audits
    ]


@pytest.fixture(scope="module")
def archive(named_study, tmp_path_factory):
    file = tmp_path_factory.mktemp("archive") / "study.zip"
    assert named_study("archive", file).out == named_study("checkpoint").out
    return file


def test_it_is_verified_audited_and_reported_on_with_no_git_on_the_path(named_study, archive, tmp_path):
    def without_git(*arguments):
        command = [sys.executable, "-m", "prereg", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, env={"PATH": str(tmp_path)}, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    checkpoint = named_study("checkpoint").out
    options = ("--recompute", "--run-code", "--checkpoint", checkpoint, "--json")
    verified = json.loads(without_git("verify", archive, *options))
    assert verified["recomputed"] == named_study("verify", *options).json["recomputed"]
    assert verified["recomputed"]["estimates"] == 3 and verified["not_recomputed"] == []
    assert verified["witnessed"] and not verified["history"]
    assert not any("PREREG.md" in note for note in verified["notes"])
    audits = json.loads(without_git("audit", archive, "--json"))
    assert findings(audits) == findings(named_study("audit", "--json").json)
    without_git("report", archive)
    assert "Registered figures" in (tmp_path / "report.html").read_text()


def test_unpacked_in_another_repository_it_is_read_and_never_written_to(archive, lab):
    shutil.unpack_archive(archive, lab.root / "review")
    unpacked = Lab(lab.root / "review" / "study")
    assert unpacked("verify", "--recompute", "--json").json["ok"]
    assert unpacked("sql", "SELECT count(*) AS n FROM scores", "--entry", 1, "--json").json == [{"n": 40}]
    assert "This is an archive" in unpacked("add", "note", "Mine now", expect=2).err
    assert "This is an archive" in unpacked.run(expect=2).err


def test_a_manifest_does_not_switch_off_the_checks_of_a_repository(archive, failed):
    older = failed("checkpoint").out.strip()
    failed("add", "note", "Awkward")
    failed.write("prereg-archive.json", json.dumps({"checkpoint": older}))
    failed.files("entries")[-1].unlink()
    failed("verify", expect=4)


def last(files, part):
    return max(name for name in files if part in name)


def edit_a_record(files):
    name = last(files, "/1-")
    files[name] = files[name].replace(b"0.15", b"0.01")


def edit_a_table(files):
    first, *_, second = (name for name in files if name.endswith(".parquet"))
    files[first] = files[second]


def cut_the_tail(files):
    """The last entry goes, with the file of the seal that follows it."""
    del files[last(files, "/4-")]
    for name in [name for name in files if "/runs/" in name]:
        if not files[name].count(b'"kind":"run"'):
            del files[name]


@pytest.mark.parametrize(
    "tamper",
    [
        edit_a_record,
        edit_a_table,
        cut_the_tail,
        lambda files: files.pop(last(files, ".parquet")),
        lambda files: files.pop(last(files, "/2-")),
        lambda files: files.update({"study/prereg-archive.json": b"{}"}),
    ],
)
def test_tampering_is_caught(archive, tmp_path, tamper):
    files = contents(archive)
    tamper(files)
    prereg(tmp_path, "verify", "--recompute", rezip(files, tmp_path / "changed.zip"), expect=4)


def test_a_cut_tail_fails_the_manifest_and_with_that_rewritten_the_papers_checkpoint(failed, tmp_path):
    failed("archive", tmp_path / "early.zip")
    failed("add", "deviation", "--reason", "We peeked")
    checkpoint = failed("archive", tmp_path / "late.zip").out
    files = contents(tmp_path / "late.zip")
    del files[last(files, "/2-")]
    cut = rezip(files, tmp_path / "cut.zip")
    assert "removed or rewritten" in prereg(tmp_path, "audit", cut, expect=4).err
    prereg(tmp_path, "verify", "early.zip", "--checkpoint", checkpoint, expect=4)


def test_a_strangers_zip_writes_nothing_else(archive, tmp_path):
    strays = ["study/../escaped.py", "study//tmp/escaped.py", "study/.git/config", "study/artifacts/local/x"]
    study = Study(rezip(contents(archive) | dict.fromkeys(strays, b"x"), tmp_path / "stray.zip"))
    assert study.verify()
    assert not [file for file in study.root.rglob("*") if file.is_file() and file.read_bytes() == b"x"]
    assert not (study.root.parent / "escaped.py").exists()


def test_what_is_no_archive_is_refused_with_its_cause(archive, tmp_path):
    (tmp_path / "short.zip").write_bytes(archive.read_bytes()[:5000])
    (tmp_path / "page.zip").write_text("<html>Sign in</html>")
    rezip({"a.txt": b""}, tmp_path / "other.zip")
    assert "cannot be unpacked" in prereg(tmp_path, "verify", "short.zip", expect=4).err
    assert "neither a study's folder nor" in prereg(tmp_path, "verify", "page.zip", expect=2).err
    assert "not from `prereg archive`" in prereg(tmp_path, "verify", "other.zip", expect=2).err
    assert "There is no archive" in prereg(tmp_path, "verify", "absent.zip", expect=2).err


def test_it_holds_no_secret_held_out_set_private_table_or_output(lab, tmp_path, monkeypatch):
    secret = "correct-horse-battery-staple-42"
    monkeypatch.setenv("SERVICE_API_KEY", secret)
    lab.write("effects.py", f"LIFT = 0.3\nUNUSED = '{secret}'\n")
    lab.write("test.csv", "a sealed question\n")
    lab.write(".env", "an untracked setting\n")
    lab.plan("phases:", "held_out: {test: test.csv}\nphases:")
    lab.plan("run: python probe.py", "run: python probe.py test.csv\n    opens: [test]\n    private: true")
    lab.add()
    lab.run()
    archived = Study(lab.root).archive(tmp_path / "study.zip")
    assert archived.absent_tables == ["probe in entry 1"]
    files = contents(archived.file)
    local = [secret, "a sealed question", "an untracked setting", "undeclared reply\n", 'answers.csv", "w']
    assert not [text for text in local if any(text.encode() in content for content in files.values())]
    stored = {name.removeprefix("study/") for name in files if "/artifacts/" in name}
    assert stored == set(lab.git("ls-files", "artifacts/shared").split())
    [skipped, *_] = Study(archived.file).verify(recompute=True).not_recomputed
    assert "agreement: its table is private" in skipped


def test_without_its_tables_nothing_is_said_to_agree_until_they_are_imported(lab, tmp_path):
    lab.plan("    table: scores.csv", "    table: scores.csv\n    private: true")
    lab.add()
    lab.run(expect=3)
    assert "It lacks the tables of scores in entry 1" in lab("archive", tmp_path / "study.zip").err
    said = prereg(tmp_path, "verify", "study.zip", "--recompute").out
    assert "No estimate or verdict was derived again" in said and "agree" not in said
    assert "Not recomputed: entry 1, lift" in said

    lab("artifacts", "export", tmp_path / "export")
    shutil.unpack_archive(tmp_path / "study.zip", tmp_path / "review")
    unpacked = Lab(tmp_path / "review" / "study")
    unpacked("artifacts", "import", tmp_path / "export")
    assert "1 estimate and 2 verdicts were derived again" in unpacked("verify", "--recompute").out


def test_a_command_leaves_no_unpacked_copy_behind(archive, tmp_path):
    command = [sys.executable, "-m", "prereg", "verify", archive]
    subprocess.run(command, env={"TMPDIR": str(tmp_path)}, capture_output=True, check=True)
    assert list(tmp_path.iterdir()) == []


def test_a_statistic_that_an_anonymous_copy_leaves_out_is_skipped_and_is_no_damage(lab, tmp_path):
    lab.write(
        "top.py",
        "# From /home/zquill/stats, by zq77@wexmoor.test\ndef top(scores):\n    return scores.max()\n",
    )
    lab.plan("gates:", "  top: {from: scores, custom: [score], function: 'top.py:top'}\ngates:")
    lab.add()
    lab.run(expect=3)
    assert "Left out top.py" in lab("archive", tmp_path / "blind.zip", "--anonymous").err
    said = prereg(tmp_path, "verify", "blind.zip", "--recompute", "--run-code").out
    assert "Not recomputed: entry 1, top: its code" in said


def test_a_damaged_study_is_not_archived(failed, tmp_path):
    next((failed.root / "artifacts/shared").rglob("*.parquet")).unlink()
    assert "is missing" in failed("archive", tmp_path / "study.zip", expect=4).err
    assert not (tmp_path / "study.zip").exists()


def test_an_anonymous_copy_names_nobody_and_gives_the_same_findings(named_study, leaks, archive, tmp_path):
    assert len(leaks(b"".join(contents(archive).values()).decode(errors="replace"))) > 20
    file = tmp_path / "blind.zip"
    made = named_study("archive", file, "--anonymous", "--hide", "Nightjar", "--json").json
    files = contents(file)
    assert leaks(" ".join([*files, *(content.decode(errors="replace") for content in files.values())])) == []
    assert {"score.py of entry 2", "approval.pdf of entry 3"} <= made["left_out"].keys()
    audits = prereg(tmp_path, "audit", file, "--json").json
    assert findings(audits) == findings(named_study("audit", "--json").json)
    assert (audits[0]["author"], audits[0]["deviations"][0]["author"]) == ("Author 1", "Author 2")

    options = ("--recompute", "--run-code", "--json")
    verified = prereg(tmp_path, "verify", file, *options, "--checkpoint", made["checkpoint"]).json
    assert verified["recomputed"] == named_study("verify", *options).json["recomputed"]
    [note] = [note for note in verified["notes"] if "anonymous copy" in note]
    assert named_study("verify", "--checkpoint", note, "--json").json["witnessed"]
    assert "is of the study itself" in prereg(tmp_path, "verify", file, "--checkpoint", note, expect=2).err


def test_a_name_in_a_command_cannot_be_hidden_from_an_archive(lab, tmp_path):
    lab.plan("score.py {arm}", "score.py {arm} --cache=/home/zquill/cache")
    lab.add()
    lab.run(expect=3)
    study = Study(lab.root)
    with pytest.raises(UsageError, match=r"zquill \(in phases.scores of entry 1\)"):
        study.archive(tmp_path / "blind.zip", anonymous=True)
    assert not (tmp_path / "blind.zip").exists()
    assert Study(study.archive(tmp_path / "blind.zip", anonymous=True, keep="zquill").file).verify(
        recompute=True
    )


def test_an_anonymous_copy_keeps_adoptions_kept_cells_and_reproductions(passed, tmp_path):
    passed("reproduce")
    passed.edit("score.py", "arm = ", "unused = 1\narm = ")
    passed("add", "entry", "--amends", 1, "--reason", "tidy", "--keep", "scores")
    passed.write(
        "second.yaml",
        "title: Again\nadopt: [{entry: 1, phase: scores}, {entry: 1, estimate: lift}]\n"
        "phases: {more: {requires: [scores], sql: SELECT score FROM scores, columns: {score: number}}}\n"
        "estimates: {level: {from: more, median: score}}\n",
    )
    passed.add("second.yaml")
    passed.run(entry=3)
    passed("archive", tmp_path / "blind.zip", "--anonymous")
    copied = prereg(tmp_path, "audit", "blind.zip", "--json").json
    assert findings(copied) == findings(passed("audit", "--json").json)
    assert copied[0]["reproductions"][0]["author"] == "Author 1"
    assert prereg(tmp_path, "verify", "blind.zip", "--recompute", "--json").json["not_recomputed"] == []
