"""The recipes for held-out sets and for agents print what they quote."""

import shutil

import pytest
from lab import Lab
from manual import ROOT, follow


@pytest.mark.slow
def test_the_example_of_a_held_out_set(tmp_path):
    follow((ROOT / "docs/how-to/held-out.md").read_text(), tmp_path)
    assert Lab(tmp_path).audit()["hypotheses"]["H1"]["held_out"] == [{"name": "test", "look": 2, "budget": 1}]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("age"), reason="the age program is not installed")
def test_the_recipe_for_an_agent(tmp_path):
    follow((ROOT / "docs/how-to/agents.md").read_text(), tmp_path)
    assert Lab(tmp_path / "agent").audit()["phases"]["final"]["attempts"] == 1
    assert "41\n42\n43\n" not in Lab(tmp_path / "ci").everything_in_git()
