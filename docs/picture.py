"""Takes the README's picture of the demo's report. It needs the extra `dev`, and Chromium."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

import prereg

os.environ.update(GIT_AUTHOR_NAME="Demo", GIT_COMMITTER_NAME="Demo")

with TemporaryDirectory() as folder, sync_playwright() as playwright:
    report = prereg.demo(Path(folder, "demo")).report(2).save()
    quiet = ["--disable-background-networking", "--disable-component-update"]
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
    page = browser.new_page(viewport={"width": 1060, "height": 800}, device_scale_factor=1.5)
    page.goto(report.as_uri())
    # The top of the page, and then what it says and draws of the gate.
    rest = ".finding:first-of-type, .finding ~ :not(article, .finding), article ~ *, #verify, footer"
    page.add_style_tag(content=f"{rest} {{ display: none !important }} article h3 {{ margin-top: 1rem }}")
    page.locator("main").screenshot(path=Path(__file__).with_name("report.png"))
