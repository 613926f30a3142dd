"""The package as users get it: installed outside the checkout, with nothing else at hand."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.install
ROOT = Path(__file__).parents[1]


def call(folder, *command):
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_the_main_job(tmp_path, source, monkeypatch):
    call(tmp_path, sys.executable, "-m", "venv", "env")
    pip, prereg = tmp_path / "env/bin/pip", tmp_path / "env/bin/prereg"
    if source == "wheel":
        call(tmp_path, pip, "wheel", "--no-deps", "--wheel-dir", "dist", ROOT)
    call(tmp_path, pip, "install", "--no-compile", next(tmp_path.glob("dist/*.whl"), f"git+file://{ROOT}"))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    starter, personas = json.loads(call(tmp_path, prereg, "demo", "demo", "--json"))
    assert starter["hypotheses"]["H1"]["registered"] == "supported"
    assert personas["hypotheses"]["H1"]["registered"] == "artifact"
    assert "agree" in call(tmp_path / "demo", prereg, "verify", "--recompute")
