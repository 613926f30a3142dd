"""Commands that only read work on a study that cannot be written to."""

import os
import shutil
import subprocess
import sys

import pytest

# Root ignores file modes until it gives up these capabilities.
AS_A_READER = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.getuid() == 0 else []
READING = """
import os, sys
import prereg
from prereg.cli import main

elsewhere = sys.argv[1]
for root in sys.argv[2:]:
    os.chdir(root)
    assert not os.access(root, os.W_OK)
    for command in (
        "verify --recompute", "gate warm_enough", "audit", "status", "log", "show 1", "diff 1", "checkpoint",
        "run --dry-run", f"report -o {elsewhere}/report.md",
        "artifacts list", f"artifacts export {elsewhere}/exported",
    ):
        assert main(command.split()) == 0, command
    assert main(["sql", "from scores"]) == 0
    study = prereg.Study()
    assert len(study.table("scores")) == 40
    assert [row["verdict"] for row in study.sql("from gates")] == ["passed"]
    assert prereg.require_gate("warm_enough").open
"""


@pytest.mark.slow
@pytest.mark.skipif(bool(AS_A_READER) and not shutil.which("setpriv"), reason="root can write anywhere")
def test_a_read_only_study_and_a_read_only_clone_can_be_read(passed, tmp_path):
    roots = [passed.root, passed.clone().root]
    (passed.root / "registry/prereg.duckdb").unlink()
    subprocess.run(["chmod", "-R", "a-w", *roots], check=True)
    try:
        command = [*AS_A_READER, sys.executable, "-c", READING, tmp_path, *roots]
        done = subprocess.run(command, capture_output=True, text=True)
    finally:
        subprocess.run(["chmod", "-R", "u+w", *roots], check=True)
    assert done.returncode == 0, done.stderr


def test_nothing_is_appended_without_the_lock(lab, monkeypatch):
    """In a shared repository, the lock's file may belong to a colleague."""
    monkeypatch.setattr("prereg.ledger.ledger.can_write", lambda path: path.name != "prereg.lock")
    assert "prereg.lock" in lab("add", "note", "Unguarded", expect=2).err
    assert lab("verify", "--json").json["entries"] == 0
