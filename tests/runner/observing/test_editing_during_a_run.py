"""Once a run has started, or with `--as-registered`, cells get the registered code whatever is edited."""

import shutil

import pytest
from observed import PAUSE, SAY, register, run_while_editing, statuses

WORK = """\
import json
from lib import helper
say(helper.VALUE, json.load(open('conf.json')), os.path.relpath(__file__), os.path.relpath(helper.__file__))
"""
FILES = {"lib/__init__.py": "", "lib/helper.py": "VALUE = 1\n", "conf.json": "2"}
AS_REGISTERED = "1 2 work.py lib/helper.py"


def rewrite(lab):
    lab.write("work.py", "raise SystemExit(9)")
    lab.write("work.sh", "exit 9\n" * 9)
    lab.write("lib/helper.py", "VALUE = 7\n")
    lab.write("conf.json", "8")


def delete(lab):
    shutil.rmtree(lab.root / "lib")
    for name in ("work.py", "work.sh", "conf.json"):
        (lab.root / name).unlink()


@pytest.mark.slow
@pytest.mark.parametrize(("edit", "jobs", "cells"), [(rewrite, 1, 3), (delete, 2, 30)])
def test_running_and_queued_cells_finish_under_the_registered_code(lab, edit, jobs, cells):
    files = {**FILES, "work.py": SAY + PAUSE + WORK, "work.sh": ""}
    register(lab, "python work.py {n}", files, matrix={"n": list(range(cells))})
    run_while_editing(lab, lambda: edit(lab), "--jobs", jobs)
    assert (lab.calls, statuses(lab)) == ([AS_REGISTERED] * cells, ["done"] * cells)


def test_a_shell_script_that_is_rewritten_as_it_runs_goes_on_as_registered(lab):
    files = {"work.sh": 'python work.py\necho "$0 $1" >> "$CALLS"\n', "work.py": SAY + PAUSE}
    register(lab, "sh work.sh {n}", files, matrix={"n": [1, 2]})
    run_while_editing(lab, lambda: [lab.write(name, "exit 9\n" * 9) for name in files])
    assert lab.calls == ["work.sh 1", "work.sh 2"]


@pytest.mark.slow
@pytest.mark.parametrize(("reading", "expect"), [("open('rows.txt').read()", 0), ("open('rows.txt')", 4)])
def test_an_edit_harms_a_cell_only_while_it_has_the_file_open(lab, reading, expect):
    register(lab, "python work.py", {"work.py": f"{SAY}rows = {reading}\n{PAUSE}", "rows.txt": "old"})
    run_while_editing(lab, lambda: lab.write("rows.txt", "newer"), expect=expect)


def test_a_file_that_another_program_reads_after_an_edit_sets_the_cell_aside(lab):
    files = {"work.sh": "python work.py; . ./lib.sh", "work.py": SAY + PAUSE, "lib.sh": "A=1"}
    register(lab, "sh work.sh", files)
    assert "lib.sh is not the file" in run_while_editing(lab, lambda: lab.write("lib.sh", "A=2"), expect=4)
    assert statuses(lab) == ["pin_changed"]


@pytest.mark.parametrize("edit", [rewrite, delete])
def test_as_registered_goes_on_in_a_working_tree_that_has_moved_on(lab, edit):
    register(lab, "python work.py", {**FILES, "work.py": SAY + WORK, "work.sh": ""})
    edit(lab)
    lab.git("commit", "-qam", "Move on")
    assert "--as-registered" in lab.run(expect=4).err
    assert statuses(lab) == []
    lab.run("--as-registered")
    assert lab.calls == [AS_REGISTERED]


def test_as_registered_computes_a_custom_statistic_with_its_registered_code(lab):
    lab.write("middle.py", "from offsets import OFFSET\ndef middle(rows): return OFFSET\n")
    lab.write("offsets.py", "OFFSET = 0.25\n")
    lab.plan(
        "estimates:\n",
        "estimates:\n  mid: {from: scores, custom: [score], function: 'middle.py:middle'}\n",
    )
    lab.add()
    lab.write("offsets.py", "OFFSET = 9\n")
    lab.run("--as-registered", expect=3)
    assert lab.audit()["estimates"]["mid"][0]["value"] == 0.25
