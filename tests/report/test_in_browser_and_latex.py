"""The report in the programs that people read it with: Chromium, and pdflatex."""

import subprocess

import pytest

pytestmark = pytest.mark.browser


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
    page.click(".finding .verdict a")
    assert 0 <= page.locator("article:target").bounding_box()["y"] + 1 < 100


@pytest.mark.parametrize("repeats", [1, 40])
def test_the_latex_compiles_and_gives_the_text_back(failed, tmp_path, repeats):
    reason = "[a] 7% of $x_1^2$ & #3 {y} ~z \\input{z} <b> a|b --flag é ≥ α"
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
    # The reason is given beside the gate, beside the hypothesis, and in the table.
    assert all(
        text.count(part) == 3 * repeats
        for part in ("[a]", "7%", "#3", "\\input{z}", "<b>", "a|b", "--flag", "≥")
    )
