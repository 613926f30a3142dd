"""The manual builds as a site, in which every page can be found."""

import re
import shutil
import subprocess
import sys
from collections import Counter

import pytest
from manual import ROOT
from markdown_it import MarkdownIt

DOCS = ROOT / "docs"
PAGES = {page.relative_to(DOCS).as_posix() for page in DOCS.glob("*/*.md")}


def build(folder):
    command = [sys.executable, "-m", "zensical", "build"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def blocks_of(html):
    return Counter(re.findall(r"<(ul|ol|li|table|tr|pre|h[1-6])\b", html))


@pytest.fixture
def copy(tmp_path):
    pytest.importorskip("zensical", reason="needs the extra docs")
    shutil.copytree(DOCS, tmp_path / "docs")
    shutil.copy(ROOT / "zensical.toml", tmp_path)
    return tmp_path


@pytest.mark.parametrize("listing", ["docs/README.md", "zensical.toml"])
def test_the_index_and_the_navigation_have_every_page(listing):
    assert set(re.findall(r"[\w-]+/[\w-]+\.md", (ROOT / listing).read_text())) == PAGES


@pytest.mark.slow
def test_the_site_has_every_page_in_its_search_and_lays_it_out_as_github_does(copy):
    built = build(copy)
    assert built.returncode == 0, built.stdout + built.stderr
    index = (copy / "site/search.json").read_text()
    github = MarkdownIt("commonmark").enable("table")
    for page in sorted(PAGES):
        address = page.removesuffix(".md") + "/"
        assert f'"{address}"' in index
        article = (
            (copy / "site" / address / "index.html").read_text().split("<article")[1].split("</article")[0]
        )
        assert blocks_of(article) == blocks_of(github.render((DOCS / page).read_text())), page


@pytest.mark.slow
def test_a_broken_anchor_fails_the_build(copy):
    with open(copy / "docs/README.md", "a") as page:
        page.write("\n[Gone](reference/plans.md#no-such-heading)\n")
    built = build(copy)
    assert built.returncode != 0 and "anchor does not exist" in built.stderr
