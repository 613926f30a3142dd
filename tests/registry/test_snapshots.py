"""An entry registers the whole repository, by hashes, and can later say which files differ."""

import pytest

from prereg.registry.format.reads import SECRET, UNSET, Reads
from prereg.registry.pins.recording import MOST_LISTED_FILES, digest_variables, group_by_folder
from prereg.registry.pins.same_program import is_same_program
from prereg.workspace.entries.snapshots import registered_files
from prereg.workspace.workspace import Workspace

KEY = "sk-ant-api03-" + "Zq8Lm2Xw7Rt4Yb9Nc1Vd6Kf3Hs5Jg0Pa" * 3


def files_of(lab):
    workspace = Workspace(lab.root)
    (lineage,) = workspace.replay().lineages.values()
    return registered_files(workspace, lineage.current.body)


def commit(lab, **files):
    for name, text in files.items():
        lab.write(f"conf/{name}.yaml", text)
    lab.git("add", "conf")
    lab.git("commit", "-qm", "Add settings")


def test_changed_deleted_and_new_files_differ_and_ignored_ones_do_not(lab):
    commit(lab, kept="a: 1", edited="b: 1", deleted="c: 1", dirty="d: 1", hidden="e: 1", gone="f: 1")
    lab.write("conf/dirty.yaml", "d: 2")
    lab.write("conf/untracked.yaml", "never: published")
    (lab.root / "conf/gone.yaml").unlink()
    lab.write(".git/info/exclude", "scratch\n")
    lab.add()
    assert files_of(lab).differences() == set()
    assert "never: published" not in lab.everything_in_git()

    lab.git("update-index", "--assume-unchanged", "conf/hidden.yaml")
    lab.git("checkout", "conf/dirty.yaml", "conf/gone.yaml")
    for name in ("edited", "hidden", "untracked", "new"):
        lab.write(f"conf/{name}.yaml", "z: 9")
    (lab.root / "conf/deleted.yaml").unlink()
    lab.write("scratch/notes.yaml", "z: 9")
    files = files_of(lab)
    names = ("edited", "hidden", "untracked", "new", "deleted", "dirty", "gone")
    assert files.differences() == {f"conf/{name}.yaml" for name in names}
    assert files.content("conf/deleted.yaml") == b"c: 1"
    assert files.content("conf/dirty.yaml") == b"d: 2"
    assert files.ignored(["scratch/notes.yaml", "conf/new.yaml"]) == {"scratch/notes.yaml"}


def test_a_rotated_key_is_no_change_and_masked_bytes_are_never_given_out(lab):
    lab.write("conf/keys.yaml", f"api_key: {KEY}\n")
    lab.add()
    lab.write("conf/keys.yaml", f"api_key: {KEY.replace('Zq8', 'Uu7')}\n")
    assert files_of(lab).differences() == set()
    assert files_of(lab).content("conf/keys.yaml") is None


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("x=1;y=u'a'", '# why\nx = 1\ny = (\n    "a"\n)\n', True),
        ("x = 1", "x = 1.0", False),
        ('"""Be warm."""', '"""Be cold."""', False),
        ("#!/bin/python2\nx = 1", "#!/bin/python3\nx = 1", False),
        (
            "# /// script\n# dependencies = ['a']\n# ///\n",
            "# /// script\n# dependencies = []\n# ///\n",
            False,
        ),
        ("x = (", "x =  (", False),
    ],
)
def test_only_comments_and_formatting_leave_a_program_the_same(first, second, is_same):
    assert is_same_program("a.py", first.encode(), second.encode()) is is_same


def test_a_hundred_thousand_reads_are_listed_by_folder_and_code_keeps_its_name():
    paths = [f"data/train/{number % 1000}/{number}.jpg" for number in range(100_000)]
    groups = group_by_folder([*paths, "data/train/load.py", "prompt.txt"])
    assert len(groups) <= MOST_LISTED_FILES
    assert {"data/train/load.py", "prompt.txt"} <= groups.keys()
    assert Reads(files=dict.fromkeys(groups, "")).among([paths[-1], "README.md"]) == {paths[-1]}


def test_variables_are_digested_under_a_key_that_no_clone_has(lab):
    values = {"JUDGE": "strict", "STEER": None, "HF_TOKEN": "abc", "OTHER": KEY, "RANK": "1", "TMPDIR": "/a"}
    here = digest_variables(Workspace(lab.root).ledger.git, values)
    there = digest_variables(Workspace(lab.clone().root).ledger.git, values)
    assert here == digest_variables(Workspace(lab.root).ledger.git, values)
    assert here.variables.pop("JUDGE") != there.variables.pop("JUDGE")
    assert here.variables == there.variables == {"STEER": UNSET, "HF_TOKEN": SECRET, "OTHER": SECRET}


def test_a_variable_that_only_sounds_secret_is_compared_like_any_setting(lab):
    repository = Workspace(lab.root).ledger.git
    first, second = (digest_variables(repository, {"TRIGGER_TOKEN": word}) for word in ("cf", "mn"))
    assert first.variables != second.variables


def test_a_linked_folder_inside_inputs_is_pinned_and_a_loop_is_not_followed(lab):
    lab.write("store/v1/a.txt", "1")
    lab.write("data/README", "The data")
    (lab.root / "data/train").symlink_to("../store/v1")
    (lab.root / "store/v1/again").symlink_to("../../data")
    lab.plan("    table: scores.csv", "    inputs: [data]\n    table: scores.csv")
    pins = lab("check", "plan.yaml", "--json").json["pins"]
    assert [path for path in pins if path.startswith("data/")] == ["data/README", "data/train/a.txt"]

    lab.write("../elsewhere/deep/b.txt", "2")
    (lab.root / "data/test").symlink_to(lab.root.parent / "elsewhere")
    assert "data/test/deep/b.txt leads out of the study" in lab.add(expect=2).text
