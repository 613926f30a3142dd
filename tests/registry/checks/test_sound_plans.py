"""Sound plans pass the checks, and cheaply."""

import subprocess
import sys

import pytest
from lab import shared_studies

from prereg.authoring.template_files import TEMPLATES
from prereg.registry.checks.prelaunch import check_plan
from prereg.registry.registration import read_plan


def test_checks_import_nothing_heavy(lab):
    lab.plan("lift >= min_lift", "lift.low > 0 and lift.p < 0.05")
    code = "import sys; from prereg.cli import main; main(['check', 'plan.yaml']); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], cwd=lab.root, capture_output=True, text=True)
    assert "can be registered" in done.stdout
    assert not {"numpy", "scipy", "duckdb"} & set(done.stdout.split())


@pytest.mark.parametrize("name", ["starter", "personas", "published"])
def test_real_plans_are_accepted(name):
    folder = shared_studies() if name == "published" else TEMPLATES / name
    for file in folder.rglob("*.yaml"):
        plan, document = read_plan(file, file.name)
        assert all("guards nothing" in warning for warning in check_plan(plan, document, folder))
        document.raise_problems()
