"""Thirty long names in the programs that people read them with: Chromium, and pdflatex."""

import re
import shutil
import subprocess
from itertools import combinations

import pytest

pytestmark = pytest.mark.browser


def test_no_label_of_a_figure_is_cut_or_covers_another(wide_study, tmp_path):
    from playwright.sync_api import sync_playwright

    wide_study("report", "--figures", tmp_path, "--figure-format", "svg")
    models = [item["group"]["model"].replace(" ", "") for item in wide_study.audit()["estimates"]["gap"]]
    quiet = ["--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        for name in ("paired", "gaps", "tradeoff", "doses", "spread", "single", "response", "ratings"):
            page.goto((tmp_path / f"1-{name}.svg").as_uri())
            edge, *boxes = page.evaluate(
                "[...document.querySelectorAll('svg, text')].map(x => x.getBoundingClientRect())"
            )
            for box in boxes:
                assert box["left"] >= 0 and box["right"] <= edge["right"], name
                assert box["top"] >= 0 and box["bottom"] <= edge["bottom"], name
            for a, b in combinations(boxes, 2):
                across = min(a["right"], b["right"]) - max(a["left"], b["left"])
                down = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
                assert across <= 0 or down <= 1, name  # The boxes of a name's lines may touch.
            text = "".join("".join(page.locator("text").all_text_contents()).split())
            assert name in ("single", "response", "ratings") or all(model in text for model in models), name


@pytest.mark.parametrize("options", ["", "twocolumn"])
def test_the_results_compile_and_fit_the_page(wide_study, tmp_path, options):
    wide_study("report", "--format", "results-latex", "-o", tmp_path / "results.tex")
    body = r"See Table~\ref{tab:results-1-gap}. \input{results}"
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass[{options}]{{article}}\begin{{document}}{body}\end{{document}}"
    )
    for _ in range(2):
        done = subprocess.run(
            ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, text=True
        )
    assert done.returncode == 0 and not re.search("Overfull|too large|undefined", done.stdout), done.stdout
    text = subprocess.check_output(["pdftotext", "-raw", "paper.pdf", "-"], cwd=tmp_path, text=True)
    for item in wide_study.audit()["estimates"]["by_dose"]:
        assert "{value:.2f} [{low:.2f}, {high:.2f}]".format(**item) in text
    assert "Qwen3-23B" in text and "<b>$a$ & 5%</b>" in text
