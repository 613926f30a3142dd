"""No format of an anonymous report names an author, and each says all else that the plain one does."""

import base64
import html
import json
import re
import zlib

import pytest

from prereg import Study, Trust
from prereg.report.formats import REPORT_FORMATS

pytestmark = pytest.mark.slow


def readable(text):
    """Return a document with its pictures decoded, and without the escapes that could split a name."""
    pictures = [base64.b64decode(data).decode() for data in re.findall(r"base64,([\w+/=]+)", text)]
    text = html.unescape(" ".join([re.sub(r"base64,[\w+/=]+", "", text), *pictures]))
    return re.sub(r"\\allowbreak\{\}|\\", "", text)


@pytest.fixture(scope="module")
def reports(named_study):
    study = Study(named_study.root)
    options = {"with_text": True, "trust": Trust(signers=str(named_study.root.parent / "signers"))}
    return study.report(**options), study.report(anonymous=True, hide="Nightjar", **options)


@pytest.mark.parametrize("format", REPORT_FORMATS)
def test_no_format_names_anybody(reports, leaks, format):
    plain, anonymous = (readable(report.render(format)) for report in reports)
    assert leaks(plain) and leaks(anonymous) == []
    assert "Author 2" in anonymous and "0.01" in anonymous


def test_the_page_had_every_kind_of_identity_to_lose(reports, leaks):
    plain, anonymous = (readable(report.render()) for report in reports)
    assert len(leaks(plain)) >= 18
    assert "https://arxiv.org/abs/2507.21919" in anonymous and "Signed by anon" in anonymous


def test_the_json_has_the_audits_numbers(reports, named_study):
    [audit, _] = json.loads(reports[1].render("json"))["plans"]
    assert audit["estimates"] == named_study.audit()["estimates"] and audit["author"] == "Author 1"


def test_figures_name_nobody_in_their_texts_metadata_or_names(named_study, leaks, tmp_path):
    named_study("report", "--anonymous", "--figures", tmp_path)
    files = list(tmp_path.iterdir())
    assert len([file for file in files if re.fullmatch(r"1-anon\d+_lift", file.stem)]) == 3
    for file in files:
        content = file.read_bytes()
        if file.suffix == ".pdf":
            for stream in re.findall(rb"stream\n(.*?)\nendstream", content, re.DOTALL):
                text = zlib.decompressobj().decompress(stream)
                content = content.replace(stream, text.replace(b"\0", b"") if b"BT" in text else b"")
        elif file.suffix == ".png":
            content = content[: content.index(b"IDAT")]
        assert leaks(file.name + content.decode(errors="replace")) == []


def test_the_blinded_checkpoint_binds_the_study(named_study, failed, reports):
    [line] = set(re.findall(r"prereg1:[\w:+]+", reports[1].render("results")))
    assert line != named_study("checkpoint").out.strip()
    assert named_study("verify", "--checkpoint", line, "--json").json["witnessed"][0]["entry"] == "4"
    failed("verify", "--checkpoint", line, expect=4)


def test_hub_accounts_and_their_commits_are_hidden_unless_kept(lab):
    commit = "c0ffee12" * 5
    lab.plan(
        "    run: python probe.py", f"    run: python probe.py\n    hub: {{ours: pika-lab/warm@{commit}}}"
    )
    lab.add()
    lab.plan("title: Warmth", f"title: The adapter of pika-lab, at {commit[:8]}")
    lab.amend()
    said = lab("report", "--anonymous", "--format", "json")
    assert "pika-lab" not in said.out and "c0ffee" not in said.out and "pika-lab" in said.err
    assert (
        "pika-lab, at c0ffee12" in lab("report", "--anonymous", "--keep", "pika-lab", "--format", "json").out
    )


def test_hiding_needs_anonymity(failed):
    assert "--anonymous" in failed("report", "--hide", "Nightjar", expect=2).err


def test_an_excerpt_of_edited_prose_does_not_end_in_half_a_name(lab):
    lab.git("config", "user.name", "Zoë Quillfeather")
    lab.write("notes.md", "# Notes\n\nNothing yet.\n")
    lab.add("notes.md")
    lab.write("notes.md", f"# Notes\n\n{'and ' * 58}Quillfeather rates.\n")
    lab.amend()
    assert "Quill" not in lab("report", "--anonymous", "--format", "json").out
