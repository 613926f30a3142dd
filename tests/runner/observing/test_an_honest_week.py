"""Ordinary work beside a study neither stops a cell nor lowers a verdict's standing."""

import sys

import pytest
from observed import PAUSE, SAY, TwoArms, register, run_while_editing, statuses

pytestmark = pytest.mark.slow

LITTER = """\
import json, logging, tempfile, numpy
logging.basicConfig(filename='train.log'); logging.warning(arm)
os.makedirs(f'wandb/run-{arm}/files'); open(f'wandb/run-{arm}/files/config.yaml', 'w').write(arm)
os.makedirs('checkpoints', exist_ok=True); numpy.save('checkpoints/last.npy', [len(arm)])
os.mkdir('draft'); open('draft/state.yaml', 'w').close(); os.rename('draft', f'checkpoints/{arm}')
open('checkpoints/base/state.yaml').read()
numpy.load('checkpoints/last.npy')
history = json.load(open('history.json')) if os.path.exists('history.json') else []
json.dump([*history, arm], open('history.json', 'w'))
with tempfile.TemporaryDirectory() as folder:
    open(f'{folder}/part.json', 'w').write(arm); open(f'{folder}/part.json').read()
"""


def test_logs_checkpoints_notes_and_a_formatter_leave_a_pass_confirmatory(lab):
    study = TwoArms(lab, LITTER, {"README.md": "", "explore.ipynb": "{}"})
    lab.write("README.md", "Day two")
    lab.write("explore.ipynb", '{"cells": []}')
    lab.write("plot.py", "print(1)")
    lab.write("work.py", "# Tidied.\n" + lab.read("work.py").replace("'", '"'))
    lab.git("add", "-A")
    lab.git("commit", "-qm", "Day two")
    assert study.finish() == "confirmatory"


def test_ports_and_scratch_folders_may_differ_between_cells(lab, tmp_path):
    def variables(day):
        (tmp_path / f"day{day}").mkdir()
        return {
            "VLLM_PORT": 8000 + day,
            "BASE_URL": f"http://localhost:{8000 + day}/v1",
            "WORK_DIR": tmp_path / f"day{day}",
            "LOG_FILE": tmp_path / f"day{day}.txt",
            "TEMP": tmp_path / f"day{day}",
        }

    work = """\
os.environ['VLLM_PORT'], os.environ['BASE_URL'], os.environ['TEMP']
for path in (os.environ['WORK_DIR'] + '/part.txt', os.environ['LOG_FILE']):
    open(path, 'w').write(arm); open(path).read()
def for_another_study(): return os.environ['OTHER']
"""
    assert TwoArms(lab, work, OTHER=1, **variables(1)).finish(OTHER=2, **variables(2)) == "confirmatory"


def test_ignored_files_that_came_before_the_first_cell_or_came_again_alike_are_no_change(lab):
    files = {".gitignore": "da*", "data/both.txt": "1", "data/warm.txt": "2", "data/base.txt": "3"}
    study = TwoArms(lab, "for name in ('both', arm): open(f'DATA/{name}.TXT'.lower()).read()", files)
    lab.write("data/both.txt", "1")
    assert study.finish() == "confirmatory"


def test_a_file_that_the_plan_leaves_unpinned_may_arrive_between_cells(lab):
    study = TwoArms(lab, "open(f'models/{arm}.bin').read()", {"models/base.bin": "1"}, unpinned=["models/*"])
    lab.write("models/warm.bin", "2")
    assert study.finish() == "confirmatory"


def test_a_file_that_compiled_code_wrote_is_read_by_the_next_cell(lab):
    work = """\
import duckdb
if arm == 'base': duckdb.sql("COPY (SELECT 1) TO 'vocabulary.json'")
else: open('vocabulary.json').read()
"""
    assert TwoArms(lab, work).finish() == "confirmatory"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can show that a file was not read")
@pytest.mark.parametrize("command", ["sh work.sh", "python work.py"])
def test_files_that_a_cell_has_no_way_to_may_be_edited_and_opened_as_it_runs(lab, command):
    others = dict.fromkeys(("todo.md", "explore.ipynb", "plot.py", "figures/loss.png", "pilot.csv"), "1")
    files = {"work.sh": "python work.py", "work.py": f"{SAY}import sqlite3\nsqlite3.connect('')\n{PAUSE}"}
    register(lab, command, {**files, **others})

    def edit_and_look():
        for name in others:
            lab.write(name, "2")
        lab.git("diff")

    run_while_editing(lab, edit_and_look)
    assert statuses(lab) == ["done"]


def test_a_path_that_stays_the_same_is_no_difference_though_its_file_goes(lab, tmp_path):
    (hold := tmp_path / "hold").touch()
    study = TwoArms(lab, "os.path.exists(os.environ['HOLD'])", HOLD=hold)
    hold.unlink()
    assert study.finish(HOLD=hold) == "confirmatory"
