"""A cell that reads a changed file is stopped, however it finds the file. Other changes hold nothing up."""

import sys

import pytest
from observed import SAY, reads, register, statuses

READERS = {
    "open": "say(open('conf/' + 'a.cfg').read())",
    "a descriptor": "say(os.read(os.open('conf/' + 'a.cfg', os.O_RDONLY), 9))",
    "a caught error": "try: open('conf/' + 'a.cfg')\nexcept BaseException: say('went on')",
    "a pool": "import multiprocessing as m\nm.get_context('fork').Pool(1).map(open, ['conf/' + 'a.cfg'])",
    "another program": "os.system('cat con' + 'f/a.cfg')",
    "an isolated Python": "os.system(sys.executable + ''' -I -c \"open('con' + 'f/a.cfg').read()\"''')",
}


@pytest.mark.parametrize("reader", READERS)
def test_a_changed_file_with_a_computed_path_stops_the_run(lab, reader):
    register(lab, "python work.py", {"work.py": SAY + READERS[reader], "conf/a.cfg": "old"})
    lab.write("conf/a.cfg", "new")
    message = lab.run(expect=4).err
    assert "conf/a.cfg is not the file that entry 1 registered" in message
    assert "--amends 1" in message and "--as-registered" in message
    assert (lab.calls, statuses(lab)) == ([], ["pin_changed"])


@pytest.mark.parametrize(
    "code",
    [
        "os.path.exists('zoo/' + 'b.py')",
        "os.listdir('zoo')",
        "try: __import__('zoo.' + 'b')\nexcept ImportError: pass",
    ],
)
def test_a_deleted_file_that_a_script_would_do_without_stops_the_run(lab, code):
    register(lab, "python work.py", {"work.py": SAY + code, "zoo/a.py": "", "zoo/b.py": ""})
    (lab.root / "zoo/b.py").unlink()
    assert "zoo/b.py, which entry 1 registered, is missing" in lab.run(expect=4).err


def test_a_link_that_now_leads_to_other_registered_files_stops_the_run(lab):
    (lab.root / "current").symlink_to("v1")
    files = {"work.py": "open('curr' + 'ent/x.txt')", "v1/x.txt": "1", "v2/x.txt": "2"}
    register(lab, "python work.py", files)
    (lab.root / "current").unlink()
    (lab.root / "current").symlink_to("v2")
    assert "current" in lab.run(expect=4).err


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can show that a file was not read")
@pytest.mark.parametrize("command", ["python work.py", "sh work.sh"])
def test_changes_to_files_that_no_cell_reads_hold_nothing_up(lab, command):
    files = {"work.py": "'see README.md'", "work.sh": "python work.py", "README.md": "", "other.yaml": "a: 1"}
    register(lab, command, files)
    for name in ("README.md", "other.yaml", "effects.py", "new.sh"):
        lab.write(name, "LIFT = 2")
    lab.run()
    assert "work.py" in reads(lab)["files"]


def test_without_a_watch_another_program_is_taken_to_read_all_settings(lab, monkeypatch):
    register(lab, "sh work.sh", {"work.sh": "true", "other.yaml": "a: 1"})
    lab.write("other.yaml", "a: 2")
    monkeypatch.setattr("prereg.runner.observing.open_watch.OpenWatch.start", lambda *_: None)
    assert "What sh reads cannot be seen" in lab.run(expect=4).err


def test_a_registered_file_that_one_cell_rewrites_is_read_by_the_next_as_it_was_left(lab):
    work = SAY + "if sys.argv[1] == 'a': open('state.json', 'w').write('new')\nsay(open('state.json').read())"
    register(lab, "python work.py {arm}", {"work.py": work, "state.json": "old"}, matrix={"arm": ["a", "b"]})
    lab.run()
    assert lab.calls == ["new", "new"]
    assert list(reads(lab)["files"]) == ["work.py"]


def test_settings_that_a_shell_rewrites_are_never_swapped_for_the_registered_ones(lab):
    files = {"work.sh": "echo new > c.yaml; python work.py", "c.yaml": "old"}
    register(lab, "sh work.sh", {**files, "work.py": SAY + "say(open('c.yaml').read())"})
    assert "list it under `unpinned`" in lab.run(expect=4).err
    assert lab.calls == []


def test_a_python_that_turns_out_not_to_be_traced_is_taken_to_read_all_code(lab, tmp_path):
    wrapper = tmp_path / "python"
    wrapper.write_text(f'#!/bin/sh\nexec {sys.executable} -E "$@"\n')
    wrapper.chmod(0o755)
    register(lab, f"{wrapper} work.py", {"work.py": "__import__('hel' + 'per')", "helper.py": "X = 1"})
    lab.write("helper.py", "X = 2")
    assert "helper.py is not the file" in lab.run("--as-registered", expect=4).err
    assert reads(lab)["unobserved"] == ["python"]


def test_a_script_that_checks_a_gate_is_not_taken_to_read_what_prereg_compares(lab):
    work = "import prereg\nprereg.Study('.').dry_run(1)"
    register(lab, "python work.py", {"work.py": work, "notes.txt": "a"})
    lab.write("notes.txt", "b")
    lab.run()
