import os
import shutil
import sys

import pytest
from lab import Lab, start_study


@pytest.fixture(scope="session", autouse=True)
def own_git_and_python(tmp_path_factory):
    """Keep the developer's git settings out, and make `python` mean the one that runs the tests."""
    config = tmp_path_factory.mktemp("home") / "gitconfig"
    config.write_text("[user]\nname = Tester\nemail = tester@example.org\n[init]\ndefaultBranch = main\n")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("GIT_")]:
            patch.delenv(name)
        patch.setenv("GIT_CONFIG_GLOBAL", str(config))
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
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


@pytest.fixture
def failed(lab):
    """Entry 1 has run, and its gate has failed."""
    lab.add()
    lab.run(expect=3)
    return lab


@pytest.fixture
def passed(lab):
    """Entry 1 has run to the end, and H1 is supported."""
    lab.edit("effects.py", "LIFT = 0.05", "LIFT = 0.3")
    lab.add()
    lab.run()
    return lab
