"""The docs' examples work, and their links lead somewhere."""

import re
import runpy
import subprocess
import sys
from contextlib import chdir

import pytest
from lab import Lab
from manual import ROOT, blocks, follow

from prereg.registry.registration import read_plan

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_readme_puts_a_gate_on_ones_own_script(tmp_path):
    rows = "arm,prompt,score\\n" + "".join(f"warm,{n},0.{n + 3}\\nbase,{n},0.{n % 2}\\n" for n in range(6))
    (tmp_path / "score.py").write_text(f"open('results/scores.csv', 'w').write('{rows}')")
    (tmp_path / "train.py").write_text("open('trained', 'w')")
    section = (ROOT / "README.md").read_text().partition("## A gate on your own script")[2]
    assert "warm_enough passed" in follow(section, tmp_path) and (tmp_path / "trained").exists()


@pytest.mark.slow
def test_the_tutorial_prints_what_it_quotes(tmp_path):
    assert "derived again" in follow((ROOT / "docs/tutorials/tutorial.md").read_text(), tmp_path)
    study = Lab(tmp_path / "noise")
    assert [item["entry"] for item in study.audit(4)["related"]] == ["1"]
    for line in blocks("docs/how-to/reports.md", "sh")[0].splitlines()[1:]:
        study(*line.partition("#")[0].split()[1:])
    assert "recalibration" in study.read("deviations.tex")


@pytest.mark.slow
def test_the_python_pages_script_can_be_run_twice(tmp_path):
    guard, script = blocks("docs/how-to/python.md", "python")
    (tmp_path / "study.py").write_text(script)
    for _ in range(2):
        subprocess.run([sys.executable, "study.py"], cwd=tmp_path, check=True)
    assert len(Lab(tmp_path / "warmth").files("entries")) == 1 and (tmp_path / "report.html").exists()
    with chdir(tmp_path / "warmth"):
        exec(guard)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        "tutorials/paper.md",
        "how-to/running.md",
        "how-to/drafts.md",
        "how-to/power.md",
        "reference/checks.md",
        "reference/estimates.md",
    ],
)
def test_a_guide_prints_what_it_quotes(tmp_path, page):
    assert "@quoted" in follow((ROOT / "docs" / page).read_text(), tmp_path)


def test_the_generated_pages_are_current():
    for path, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert path.read_text() == text, "Run `python docs/generate.py`, and commit what it changes."


def test_ci_runs_the_readmes_test_command():
    assert blocks("README.md", "sh")[1].splitlines()[1] in (ROOT / ".ci/run").read_text()


def test_the_example_plan_is_valid(tmp_path):
    (tmp_path / "p.yaml").write_text(blocks("docs/reference/plans.md", "yaml")[0])
    assert list(read_plan(tmp_path / "p.yaml", "p.yaml")[0].gates) == ["warmth_implanted"]


def test_the_format_pages_verifier_agrees_with_ours(failed):
    def theirs():
        script = blocks("docs/reference/format.md", "python")[0]
        return subprocess.run([sys.executable, "-c", script], cwd=failed.root, capture_output=True, text=True)

    assert theirs().stdout == f"{failed('verify', '--json').json['records']} records\n"
    failed.edit(failed.files("entries")[0], "0.15", "0.01")
    assert theirs().returncode == 1


def test_the_plug_in_pages_example_runs(lab, tmp_path, monkeypatch):
    (info := tmp_path / "site/word_meter-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: word-meter\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[prereg.phases]\nwords = word_meter:Words\n")
    (info.parent / "word_meter.py").write_text(blocks("docs/how-to/plugins.md", "python")[0])
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.setenv("PYTHONPATH", str(info.parent))
    lab.write(
        "data/replies.csv", "arm,prompt,reply\nwarm,1,a b c\nbaseline,1,a\nwarm,2,a b c\nbaseline,2,a\n"
    )
    lab.write(
        "plan.yaml", "title: T\n" + blocks("docs/reference/phases.md", "yaml")[0].replace("sociot", "words")
    )
    lab.add()
    lab.run()
    assert lab.audit()["estimates"]["lift"][0]["value"] == 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_page_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = (page.parent / (path or page.name)).read_text(errors="ignore")
        headings = re.findall(r"^#+ (.*)", target, re.MULTILINE)
        assert anchor in [
            "",
            *(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings),
        ], (path, anchor)


def test_the_architecture_page_names_files_that_exist():
    page = (ROOT / "docs/explanation/architecture.md").read_text().partition("## Local state")[0]
    paths = set(re.findall(r"`([\w/]+(?:/|\.py))`", page)) - {"src/prereg/"}
    assert len(paths) > 50
    assert [path for path in paths if not (ROOT / "src" / "prereg" / path).exists()] == []
