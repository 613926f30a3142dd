"""All that goes with a standing is in every export, and a harmless change is no fault in any."""

import pytest

from prereg import Study
from prereg.report.formats import REPORT_FORMATS


def plain(text):
    """Take out what Markdown and LaTeX add to a phrase."""
    return text.replace(r"\allowbreak{}", "").replace("\\", "")


@pytest.mark.slow
def test_every_format_shows_the_try_the_attempts_the_diff_and_the_waivers(failed):
    failed.plan("seed: 1", "seed: 2\nfollows: {entry: 1, reason: a stronger rewrite}")
    failed.edit("effects.py", "0.05", "0.3")
    failed.add()
    failed.run(entry=2)
    failed.edit("score.py", "arm = ", "PLOT = True\narm = ")
    failed.amend(entry=2)
    end_of_run = failed.run(entry=2).out
    failed.edit("score.py", "PLOT = True", "PLOT = False")
    failed.amend(entry=2)

    study = Study(failed.root)
    report = study.report(2, diagnostics=False)
    views = {name: report.render(name) for name in REPORT_FORMATS}
    views["notebook"] = study.audit(2)._repr_html_()
    views["page"] = failed.read("PREREG.md")
    views["audit"] = failed("audit", "--entry", 2, "--no-diagnostics").out
    views["status"] = failed("status", "--entry", 2).out
    views["gate"] = failed("gate", "warm_enough", "--entry", 2, expect=3).out
    phrases = [
        "revised",
        "try 2 of 2",
        "entry 1 failed",
        "2 attempts",
        "prereg diff 1 2",
        "a stronger rewrite",
        "was excused, because the",
    ]
    for phrase in phrases:
        assert phrase in end_of_run
    for name, text in views.items():
        for phrase in [
            *phrases,
            "awaiting reproduction",
            "prereg diff 3 4",
            "Tester edited score.py (entry 4)",
        ]:
            assert phrase in plain(text), name

    query = "SELECT entry, try, tries, attempts, len(awaiting), waivers[1] FROM gates ORDER BY entry"
    assert failed("sql", "--csv", query).out.splitlines()[1:] == ["1,1,2,1,0,", "2,2,2,2,2,reproduced"]
    assert "effects.py" in failed("diff", 1, 2).out


def test_renamed_parts_are_shown_once_and_are_no_deviation(passed):
    passed.plan("min_lift", "floor")
    passed.plan("lift", "gain")
    passed.plan("  probe:", "  ask:")
    passed.plan("from: probe", "from: ask")
    passed.amend()
    passed.run()

    audit = passed("audit", "--no-diagnostics").out
    assert "Deviations: none" in audit and "wording, free" in audit
    assert list(passed.audit()["thresholds"]) == ["floor"]
    html = Study(passed.root).report(diagnostics=False).render()
    assert html.count("Forest plot of gain") == 1 and "Forest plot of lift" not in html
    assert ">removed<" not in html
