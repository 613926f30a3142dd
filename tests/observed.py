"""A study of one phase, for the tests of what a cell reads. Each cell appends what it saw to $CALLS."""

import json
import os
from pathlib import Path

from lab import wait_until

SAY = "import os, sys\ndef say(*words): print(*words, file=open(os.environ['CALLS'], 'a'))\n"
PAUSE = """\
import time
open(os.environ['CALLS'] + '.paused', 'w').close()
while not os.path.exists(os.environ['CALLS'] + '.edited'): time.sleep(0.01)
"""


_SCORES = """\
with open(os.environ['PREREG_OUT'] + '/scores.csv', 'w') as out:
    print('score', *(n + 9 * (arm == 'warm') for n in range(5)), sep=chr(10), file=out)
"""


def register(lab, command, files, **options):
    """Commit the files, and register a plan whose one phase runs the command."""
    for name, text in files.items():
        lab.write(name, text)
    lab.write("plan.yaml", json.dumps({"title": "Reads", "phases": {"work": {"run": command, **options}}}))
    lab.git("add", "-A")
    lab.git("commit", "-qm", "Add the code")
    lab.add()


def reads(lab):
    """Return what the last attempt read."""
    return lab.records("result")[-1]["reads"]


def statuses(lab):
    return [result["status"] for result in lab.records("result")]


def run_while_editing(lab, edit, *options, expect=0):
    """Run the plan, call `edit` once a cell has come to PAUSE, and return the run's messages."""
    running = lab.start("run", *options)
    wait_until(lambda: os.path.exists(os.environ["CALLS"] + ".paused") or running.poll() is not None, 120)
    edit()
    Path(os.environ["CALLS"] + ".edited").touch()
    shown = "".join(running.communicate(timeout=400))
    assert running.returncode == expect, shown
    return shown


class TwoArms:
    """A gate on two arms, whose script also does `work`. It is registered, and the first arm has run."""

    def __init__(self, lab, work, files=None, command="python work.py {arm}", unpinned=(), **variables):
        self._lab = lab
        script = f"import os, sys\narm = sys.argv[1]\n{work}\n{_SCORES}"
        for name, text in {"work.py": script, **(files or {})}.items():
            lab.write(name, text)
        phase = {
            "run": command,
            "matrix": {"arm": ["base", "warm"]},
            "table": "scores.csv",
            "columns": {"score": "number"},
            "unpinned": list(unpinned),
        }
        plan = {
            "title": "Two arms",
            "phases": {"work": phase},
            "estimates": {"lift": {"from": "work", "mean": "score", "compare": {"arm": ["warm", "base"]}}},
            "gates": {"warmer": {"pass": "lift > 0"}},
        }
        lab.write("plan.yaml", json.dumps(plan))
        lab.git("add", "-A")
        lab.git("commit", "-qm", "Add the code")
        lab.add()
        lab.run("--cell", "arm=base", expect=None, **variables)
        assert statuses(lab) == ["done"]

    def finish(self, **variables):
        """Run the second arm, and return the standing of the gate's pass."""
        self._lab.run(**variables)
        return self._lab.verdicts("warmer")[2]
