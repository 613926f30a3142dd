import compileall
import gc
import os
import shutil
import signal
import sys
from functools import cache

import pytest
from lab import Lab, start_study

import prereg
from prereg.artifacts.engine import connect
from prereg.cli import parser
from prereg.workspace.workspace import Workspace

GIT_SETTINGS = """\
[user]
name = Tester
email = tester@example.org
[init]
defaultBranch = main
[maintenance]
auto = false
"""


def pytest_configure():
    os.environ["OMP_NUM_THREADS"] = "1"  # NumPy reads it on import, and its idle threads would spin.
    if sys.dont_write_bytecode:  # Each process that a test starts would compile prereg again.
        compileall.compile_dir(prereg.__path__[0], quiet=2)


@pytest.fixture(scope="session", autouse=True)
def own_git_and_python(tmp_path_factory):
    """Keep the developer's git settings out, and make `python` mean the one that runs the tests."""
    config = tmp_path_factory.mktemp("home") / "gitconfig"
    config.write_text(GIT_SETTINGS)
    # A background job ignores Ctrl-C, and nohup a hang-up. The commands that tests stop would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("GIT_")]:
            patch.delenv(name)
        patch.setenv("GIT_CONFIG_GLOBAL", str(config))
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        patch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
        yield


@pytest.fixture(scope="session", autouse=True)
def start_up_once():
    """Thousands of commands run in this process, and share what each would spend milliseconds making.

    Commands that tests start as processes of their own have none of this.
    """
    gc.freeze()
    gc.set_threshold(50_000)
    with pytest.MonkeyPatch.context() as patch, connect() as database:
        patch.setattr(parser, "build_parser", cache(parser.build_parser))
        for module in ("workspace.workspace", "registry.registration", "registry.resolver.surroundings"):
            patch.setattr(f"prereg.{module}.connect", lambda spill="": database.cursor())
        patch.setattr(os, "fsync", os.fstat)  # only a power cut could tell the difference
        yield


@pytest.fixture(scope="session")
def blank_study(tmp_path_factory, own_git_and_python):
    return start_study(tmp_path_factory.mktemp("blank") / "study")


@pytest.fixture
def lab(blank_study, tmp_path, monkeypatch):
    """A study with the plan and scripts of `lab.py` in place, and nothing registered."""
    shutil.copytree(blank_study, tmp_path / "study")
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    return Lab(tmp_path / "study")


@pytest.fixture(scope="session")
def after_a_run(blank_study, tmp_path_factory):
    """Gives a lab the state that its plan ends in, which is worked out once for each effect size."""

    @cache
    def made(lift, expect):
        folder = tmp_path_factory.mktemp("ran")
        lab = Lab(shutil.copytree(blank_study, folder / "study"))
        lab.edit("effects.py", "LIFT = 0.05", f"LIFT = {lift}")
        lab.add()
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("CALLS", str(folder / "calls"))
            lab.run(expect=expect)
        return folder

    def give(lab, lift, expect):
        shutil.rmtree(lab.root)
        shutil.copytree(made(lift, expect), lab.root.parent, dirs_exist_ok=True)
        Workspace(lab.root).rebuild_database()  # a copy of it counts as stale
        return lab

    return give


@pytest.fixture
def failed(lab, after_a_run):
    """Entry 1 has run, and its gate has failed."""
    return after_a_run(lab, lift=0.05, expect=3)


@pytest.fixture
def passed(lab, after_a_run):
    """Entry 1 has run to the end, and H1 is supported."""
    return after_a_run(lab, lift=0.3, expect=0)
