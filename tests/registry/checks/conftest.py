import pytest
from registry.checks.plans import PLAN

from prereg.registry.checks.prelaunch import check_plan
from prereg.registry.registration import read_plan


@pytest.fixture
def check(tmp_path):
    def run(rule, *edits):
        text = PLAN.replace("RULE", rule)
        for old, new in edits:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "p.yaml").write_text(text)
        plan, document = read_plan(tmp_path / "p.yaml", "p.yaml")
        warnings = check_plan(plan, document, tmp_path)
        document.raise_problems()
        return warnings

    return run
