import pytest
from lab import prereg
from power.plans import PLAN

from prereg.power import analysis
from prereg.power.sample_size import needed_sizes


@pytest.fixture
def power(tmp_path, monkeypatch):
    def run(options, *edits, expect=0, simulations=400, search=False):
        """The search for a sample size costs several times the rest, so it runs only where it is checked."""
        monkeypatch.setattr(analysis, "needed_sizes", needed_sizes if search else lambda *_: [])
        text = PLAN
        for old, new in edits:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "p.yaml").write_text(text)
        ran = prereg(
            tmp_path,
            "power",
            "p.yaml",
            "--simulations",
            simulations,
            "--json",
            *options.split(),
            expect=expect,
        )
        return ran.err if expect else ran.json

    return run
