"""A label that no row will have is refused or warned of."""

import pytest
from lab import FILE_PLAN

from prereg.errors import PlanError


@pytest.mark.parametrize("keys", ["compare: {g: [g1x, g0]}", "where: {g: g1x}"])
def test_misspelt_label_is_refused(check, keys):
    with pytest.raises(PlanError, match=r"p lists no g g1x\. Did you mean g1\?"):
        check("x > 0", ("rate: ok, cluster", f"rate: ok, {keys}, cluster"))


def test_label_that_an_existing_file_lacks_is_a_warning(check, tmp_path):
    (tmp_path / "t.csv").write_text("arm,g,item,s,u,ok\na,g0,i,1,1,1\nbb,g0,i,1,1,1\n")
    assert any("t.csv has no row whose arm is b. Did you mean bb?" in warning for warning in check("x > 0"))


@pytest.mark.parametrize(
    ("ignored", "private", "is_quoted"),
    [(False, "", True), (True, "", False), (False, "private: true", False)],
)
def test_labels_of_a_table_that_stays_local_are_kept_out_of_the_entry(lab, ignored, private, is_quoted):
    lab.write("plan.yaml", FILE_PLAN.replace("file: scores.csv", f"file: scores.csv\n    {private}"))
    lab.write("scores.csv", "arm,prompt,score\nwarm,p,1\npatient-4711,p,0\n")
    lab.write(".gitignore", lab.read(".gitignore") + "scores.csv\n" * ignored)
    assert "has no row whose arm is base" in lab.add().err
    assert ("patient-4711" in lab.everything_in_git()) == is_quoted


def test_a_label_that_only_a_figure_asks_for_is_sought_in_an_existing_file(lab):
    figure = "figures:\n  spread: {distribution: score, from: scores, where: {topic: maths}}\n"
    lab.write("plan.yaml", FILE_PLAN.replace("arm: text,", "arm: text, topic: text,") + figure)
    lab.write("scores.csv", "arm,topic,prompt,score\nwarm,math,p,1\nbase,math,p,0\n")
    assert "no row whose topic is maths. Did you mean math?" in lab.add().err
