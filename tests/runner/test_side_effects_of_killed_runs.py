"""What a killed run wrote is its side effect. What the user writes after the kill is not."""

import time

import pytest
from lab import wait_until

HANG = """\
import time
if "LUCK" not in os.environ:
    time.sleep(3)
    open("cache.bin", "w").write("left by the run")
    time.sleep(60)
"""


@pytest.mark.slow
@pytest.mark.parametrize("is_closed", [False, True])
def test_a_file_written_after_the_kill_is_registered_and_the_cache_is_not(lab, is_closed):
    lab.edit("score.py", "arm = sys", f"{HANG}arm = sys")
    lab.add()
    runner = lab.start("run")
    wait_until((lab.root / "cache.bin").exists)
    runner.kill()
    runner.communicate()
    time.sleep(2.5)
    lab.write("prompts.csv", "written by the user")
    if is_closed:
        lab.run("--phase", "scores", LUCK=0, expect=3)
    lab.plan("title: Warmth", "title: Other")
    lab.amend()
    entry = max((lab.root / "ledger/entries").rglob("*.json")).read_text()
    assert "prompts.csv" in entry and "cache.bin" not in entry
