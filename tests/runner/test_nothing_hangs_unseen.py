"""A run says where its work is, and never waits for something that the user cannot see."""

import os
import re
import subprocess
import sys

import pytest
from lab import wait_until

import prereg
from prereg.errors import GateError

ON_A_TERMINAL = """\
import os
os.login_tty(os.dup(1))
from prereg.cli import program
program()
"""

INTERRUPTED_WHILE_LOADING = """\
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, given: event == "import" and given[0] == {!r} and signal.raise_signal(2))
from prereg.cli import program
program()
"""


@pytest.mark.slow
def test_on_a_terminal_a_phase_that_asks_for_a_password_fails_at_once(lab):
    lab.write("ask.py", "import getpass\ngetpass.getpass('Token: ')\n")
    lab.write("plan.yaml", "title: T\nphases: {ask: {run: python ask.py}}")
    lab.add()
    screen, terminal = os.openpty()
    try:
        command = [sys.executable, "-c", ON_A_TERMINAL, "run"]
        done = subprocess.run(
            command, cwd=lab.root, env={**os.environ, "TERM": "dumb"}, stdout=terminal, timeout=30
        )
        assert done.returncode == 1
        assert b"Token" in os.read(screen, 65536)
    finally:
        os.close(screen)
        os.close(terminal)


@pytest.mark.parametrize("jobs", [1, 2])
def test_without_a_terminal_run_says_where_each_log_is(lab, jobs):
    lab.write("plan.yaml", "title: T\nphases: {say: {run: 'echo {word}', matrix: {word: [one, two]}}}")
    lab.add()
    logs = dict(re.findall(r"log of say word=(\w+): (\S+)", lab.run("--jobs", jobs).err))
    assert {word: lab.read(log) for word, log in logs.items()} == {"one": "one\n", "two": "two\n"}


@pytest.mark.slow
def test_status_says_where_a_running_cells_log_is(lab, tmp_path):
    hold = tmp_path / "hold"
    hold.touch()
    lab.write("wait.sh", f'echo halfway; echo on > "$CALLS"; while [ -e "{hold}" ]; do sleep 0.02; done')
    lab.write("plan.yaml", "title: T\nphases: {wait: {run: sh wait.sh}}")
    lab.add()
    running = lab.start("run")
    try:
        wait_until(lambda: lab.calls)
        [log] = re.findall(r"log: (\S+)", lab("status").out)
        assert lab.read(log) == "halfway\n"
    finally:
        hold.unlink()
        running.communicate()
    assert "log:" not in lab("status").out


@pytest.mark.parametrize("module", ["prereg.cli.parser", "prereg.cli.dispatch"])
def test_ctrl_c_at_start_up_exits_130_without_a_traceback(tmp_path, module):
    command = [sys.executable, "-c", INTERRUPTED_WHILE_LOADING.format(module), "status"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "")


def test_a_failed_gate_gets_a_failed_gates_advice_whatever_its_name(lab):
    lab.plan("warm_enough", "waits_ok")
    lab.add()
    with pytest.raises(GateError, match="Next: prereg run"):
        prereg.require_gate("waits_ok", study=lab.root)
    lab.run(expect=3)
    with pytest.raises(GateError, match="Next: prereg audit"):
        prereg.require_gate("waits_ok", study=lab.root)
