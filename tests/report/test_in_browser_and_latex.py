"""The report in the programs that people read it with: Chromium, and pdflatex."""

import shutil
import subprocess

import pytest

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.mark.parametrize("width", [1280, 760, 360])
def test_it_fits_the_window_fetches_nothing_and_shows_every_figure(browser, report_file, nasty, width):
    page, requests, complaints = (
        browser.new_page(viewport={"width": width, "height": 800}, offline=True),
        [],
        [],
    )
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("dialog", lambda dialog: complaints.append(dialog.message))
    page.goto(report_file.as_uri())
    assert ([url for url in requests if not url.startswith("data:")], complaints) == (
        [report_file.as_uri()],
        [],
    )
    assert page.evaluate("document.documentElement.scrollWidth") == width
    images = page.evaluate("[...document.images].map(image => [image.naturalWidth, image.width])")
    assert len(images) == 4 and all(natural and shown >= 320 for natural, shown in images)
    assert page.inner_text("h1") == nasty
    page.click(".verdicts a >> text=H1")
    assert 0 <= page.locator("article:target").bounding_box()["y"] + 1 < 100


def test_no_figures_text_runs_off_its_edge_or_over_another(browser, eventful_study, tmp_path):
    eventful_study("report", "--figures", tmp_path, "--figure-format", "svg")
    page = browser.new_page()
    for file in tmp_path.iterdir():
        page.goto(file.as_uri())
        edge, *boxes = page.evaluate(
            "[...document.querySelectorAll('svg, text')].map(x => x.getBoundingClientRect())"
        )
        assert all(
            box["left"] >= 0 and box["right"] <= edge["right"] and box["bottom"] <= edge["bottom"]
            for box in boxes
        )
        for at, a in enumerate(boxes):
            for b in boxes[:at]:
                assert (
                    a["right"] <= b["left"]
                    or b["right"] <= a["left"]
                    or a["bottom"] <= b["top"]
                    or b["bottom"] <= a["top"]
                )


@pytest.mark.parametrize("repeats", [1, 40])
def test_the_latex_compiles_and_gives_the_text_back(failed, tmp_path, repeats):
    reason = "[a] 5% of $x_1^2$ & #3 {y} ~z \\input{z} <b> a|b --flag é ≥ α"
    failed("add", "deviation", "--reason", f"{reason} " * repeats)
    failed("report", "-o", tmp_path / "table.tex")
    package = r"\usepackage{longtable}" if repeats > 1 else ""
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}{package}\begin{{document}}\input{{table}}\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout
    text = subprocess.run(
        ["pdftotext", "-raw", "paper.pdf", "-"], cwd=tmp_path, capture_output=True, text=True
    ).stdout
    assert all(
        text.count(part) == repeats for part in ("[a]", "5%", "#3", "\\input{z}", "<b>", "a|b", "--flag", "≥")
    )
