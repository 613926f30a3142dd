"""No git filter touches a record or a shared artifact, and a study that one has touched is mended."""

import re
import shutil
import subprocess

import pytest
from lab import Lab

needs_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")


def assert_git_has_the_exact_bytes(lab):
    files = [*lab.root.glob("ledger/*/*/*"), *lab.root.glob("artifacts/shared/*/*")]
    paths = [str(file.relative_to(lab.root)) for file in files]
    committed = lab.git("rev-parse", *(f"HEAD:./{path}" for path in paths))
    assert paths and committed == lab.git("hash-object", "--no-filters", *files)


def use_base64(lab):
    lab.git("config", "filter.coded.clean", "base64")
    lab.git("config", "filter.coded.smudge", "base64 -d")


def commit_through(lab, driver):
    """Leave a history in which every record and artifact went in through a filter."""
    lab.write("ledger/.gitattributes", "* -text\n")
    lab.write("artifacts/.gitattributes", "shared/** -text\n")
    lab.write(".gitattributes", "".join(f"*.{kind} filter={driver}\n" for kind in ("json*", "parquet")))
    lab.git("checkout", "-q", "--orphan", "filtered")
    lab.git("add", "--renormalize", ".")
    lab.git("commit", "-qm", "Everything")


@pytest.fixture
def pointed(failed):
    failed.git("lfs", "install", "--local")
    commit_through(failed, "lfs")
    assert "oid sha256" in failed.git("show", f"HEAD:{failed.files('runs')[0].relative_to(failed.root)}")
    return failed


@pytest.mark.parametrize(
    "source", [".gitattributes", "artifacts/.gitattributes", "ledger/entries/.gitattributes", "info", "user"]
)
def test_no_source_of_attributes_converts_what_prereg_commits(lab, source):
    use_base64(lab)
    lab.git("config", "core.attributesFile", str(lab.root / "user"))
    rule = "filter=coded ident text eol=crlf working-tree-encoding=latin1"
    patterns = ("*.json", "*/shared/**", "shared/**")
    file = ".git/info/attributes" if source == "info" else source
    lab.write(file, "".join(f"{pattern} {rule}\n" for pattern in patterns))
    lab.write("effects.py", "LIFT = 0.05  # café $Id: kept $\r\n")
    lab.add()
    assert_git_has_the_exact_bytes(lab)
    shutil.rmtree(lab.root / "ledger/entries/0000")
    lab.git("restore", "ledger/entries/0000")
    assert lab("verify", "--json").json["notes"] == []


def test_a_study_whose_folder_is_named_like_a_pattern_is_protected(lab):
    use_base64(lab)
    lab.write(".git/info/attributes", "*.json filter=coded")
    lab("init", name := 'a [b] "é"*')
    inner = Lab(lab.root / name)
    inner("add", "note", "n")
    assert_git_has_the_exact_bytes(inner)
    assert lab.git("check-attr", "filter", "own.json").split()[-1] == "coded"


@needs_lfs
def test_pointers_to_the_records_own_bytes_verify_and_the_next_append_replaces_them(pointed):
    shutil.rmtree(pointed.root / ".git/lfs")
    pointed.git("branch", "published")
    assert pointed("verify", "--recompute", "--against", "published", "--json").json["notes"] == []
    pointed("add", "note", "Mended")
    assert_git_has_the_exact_bytes(pointed)
    assert pointed.clone()("verify", "--recompute", "--json").json["recomputed"]["estimates"] == 1


@pytest.mark.slow
@needs_lfs
@pytest.mark.parametrize("has_objects", [True, False])
def test_a_cut_tail_is_still_found_under_a_pointer(pointed, has_objects):
    if not has_objects:
        shutil.rmtree(pointed.root / ".git/lfs")
    [file] = pointed.files("runs")
    file.write_bytes(b"".join(file.read_bytes().splitlines(keepends=True)[:-1]))
    assert ("tail cut off" if has_objects else "git lfs fetch") in pointed("verify", expect=4).out


@pytest.mark.slow
@needs_lfs
def test_pointers_that_were_never_downloaded_are_named_with_a_remedy_that_works(pointed):
    clone = pointed.clone()
    for _ in ("records", "artifacts"):
        problems = clone("verify", "--json", expect=4).json["problems"]
        assert all("is a Git LFS pointer" in problem for problem in problems)
        for remedy in re.findall("To restore it: (.*)", "\n".join(problems)):
            subprocess.run(remedy, shell=True, cwd=clone.root, check=True, capture_output=True)
    clone("verify", "--recompute")


def test_a_history_that_another_filter_made_unreadable_is_noted_and_mended(failed):
    use_base64(failed)
    commit_through(failed, "coded")
    assert "could not be ruled out" in failed("verify").out
    failed("add", "note", "Mended")
    assert_git_has_the_exact_bytes(failed)
    assert "could not be ruled out" in failed.clone()("verify", "--recompute").out


def test_a_deleted_file_whose_only_copy_git_has_lost_is_noted(failed):
    [file] = failed.files("runs")
    path = str(file.relative_to(failed.root))
    blob = failed.git("rev-parse", f"HEAD:./{path}").strip()
    failed.git("rm", "-q", path)
    failed.git("commit", "-qm", "Tidy up")
    (failed.root / ".git" / "objects" / blob[:2] / blob[2:]).unlink()
    assert any(path in note for note in failed("verify", "--json").json["notes"])
