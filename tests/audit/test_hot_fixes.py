"""A fix that keeps finished work hides no change to the scores."""

import shutil

import pytest
from lab import Lab

BOTH = """\
import os, pathlib, sys
out = pathlib.Path(os.environ["PREREG_OUT"])
print(*sys.argv[1:], file=open(os.environ["CALLS"], "a"))
TOKENS, SCALE = "abc", 1
if sys.argv[1] == "score":
    (out / "t.csv").write_text(f"x\\n{SCALE}\\n")
else:
    (out / "weights").write_text(TOKENS)
"""
LUCKY = BOTH.replace(", 1\n", ', os.environ.get("LUCK", 1)\n') + 'sys.exit(int(os.environ.get("EXIT", 0)))\n'
PLAN = """\
title: t
phases:
  train: {run: "python both.py train {seed}", matrix: {seed: [0, 1]}}
  score: {requires: [train], run: python both.py score, table: t.csv, columns: {x: number}}
  fingerprint: {run: python both.py fingerprint}
estimates: {m: {from: score, mean: x}}
gates: {g: {pass: m > 0}}
"""


@pytest.fixture
def both(lab):
    lab.write("both.py", BOTH)
    lab.write("plan.yaml", PLAN)
    return lab


def amend(lab, *options, expect=0):
    return lab("add", "entry", "--amends", 1, "--reason", "a fix", *options, expect=expect)


def trained(lab):
    return [call for call in lab.calls if call.startswith("train")]


@pytest.mark.slow
def test_a_fix_to_the_scoring_half_costs_no_retraining_and_the_audit_shows_it(both):
    both.edit("both.py", "{SCALE}", "{SCAEL}")
    both.add()
    both.run(expect=1)
    both.edit("both.py", "{SCAEL}", "{SCALE}")
    assert "train keeps 2 cells from before the change" in amend(both, "--keep", "train").out
    both.run()
    assert trained(both) == ["train 0", "train 1"]
    assert both.audit()["phases"]["train"]["made_by"] == {"seed=0": "1", "seed=1": "1"}
    assert len(both("sql", "from runs where phase = 'train'", "--json").json) == 2
    assert "2 cells made by entry 1's code" in both("audit", "--strict").out
    assert both.verdicts("g") == ("passed", "passed", "revised")
    both.plan("title: t", "title: u")
    both.amend()
    assert both.states()["train"] == "done"


@pytest.mark.slow
def test_keeping_hides_no_change_to_the_scores(both):
    both.edit("both.py", '"abc", 1', '"abc", -1')
    both.add()
    both.run(expect=3)
    both.edit("both.py", '"abc", -1', '"abc", 1')
    amend(both, "--keep", "train")
    both.run()
    assert (len(trained(both)), both.verdicts("g")) == (2, ("failed", "passed", "deviated"))


@pytest.mark.slow
def test_cells_of_one_phase_made_by_two_versions_before_any_score_are_revised(both):
    both.add()
    both.run("--cell", "seed=0")
    both.edit("both.py", "abc", "xyz")
    amend(both, "--keep", "train")
    both.run()
    assert (trained(both), both.verdicts("g")[2]) == (["train 0", "train 1"], "revised")


@pytest.mark.slow
def test_a_phase_cannot_be_kept_if_what_it_reads_is_remade(both):
    both.add()
    both.run()
    both.edit("both.py", "abc", "xyz")
    assert "Keep that phase as well" in amend(both, "--keep", "score", expect=2).err
    assert "no phase trian" in amend(both, "--keep", "trian", expect=2).err


@pytest.mark.slow
@pytest.mark.parametrize(("tokens", "standing"), [('"ab" + "c"', "revised"), ('"xyz"', "deviated")])
def test_a_swap_after_scores_is_revised_if_its_proof_gives_the_same_output(both, tokens, standing):
    both.plan("run: python both.py score,", "run: python both.py score, matrix: {seed: [0, 1]},")
    both.add()
    both.run("--phase", "fingerprint")
    both.run("--cell", "seed=0")
    both.edit("both.py", '"abc"', tokens)
    amend(both, "--proof", "fingerprint")
    both.run("--phase", "train", expect=3)
    both.run()
    assert both.calls[3:] == ["fingerprint", "train 1", "score"]
    assert both.verdicts("g")[2] == standing


def test_a_proof_must_have_run_and_must_run_the_swapped_code(both):
    both.write("other.py", "import os; open(os.environ['PREREG_OUT'] + '/x', 'w').write('x')")
    both.plan("estimates:", "  other: {run: python other.py}\nestimates:")
    both.add()
    both.run("--phase", "other", "--phase", "train")
    both.edit("both.py", "abc", "xyz")
    assert "only if it has finished" in amend(both, "--proof", "fingerprint", expect=2).err
    assert "proves nothing" in amend(both, "--proof", "other", expect=2).err


@pytest.mark.slow
def test_the_same_log_proves_nothing_about_weights_that_a_later_phase_reads(both):
    both.edit("both.py", "if sys.argv", '(out / "log.csv").write_text("steps\\n100\\n")\nif sys.argv')
    both.plan("[0, 1]}}", "[0, 1]}, table: log.csv, columns: {steps: number}}")
    both.write("other.py", BOTH)
    both.plan("both.py score", "other.py score")
    both.add()
    both.run()
    both.edit("both.py", "abc", "xyz")
    amend(both, "--proof", "train")
    both.run()
    assert "the same output under both versions" not in both("audit").out


@pytest.fixture
def lucky(both):
    both.write("both.py", LUCKY)
    both.add()
    both.run("--phase", "train", "--phase", "fingerprint")
    return both


def swap_with_proof(lab):
    lab.edit("both.py", "TOKENS, ", "FASTER = True\nTOKENS, ")
    amend(lab, "--proof", "fingerprint")
    lab.run()


@pytest.mark.slow
@pytest.mark.parametrize(("luck", "standing"), [(-1, "deviated"), (1, "revised")])
def test_a_proven_swap_does_not_excuse_scores_that_a_crash_threw_away(lucky, luck, standing):
    lucky.run(LUCK=luck, EXIT=1, expect=1)
    swap_with_proof(lucky)
    assert lucky.verdicts("g")[1:] == ("passed", standing)


@pytest.mark.slow
def test_a_proven_swap_does_not_excuse_other_scores_on_another_branch(lucky):
    other = Lab(shutil.copytree(lucky.root, lucky.root.with_name("other")))
    swap_with_proof(lucky)
    other.run(LUCK=-1, expect=3)
    lucky.git("pull", "-q", "--no-rebase", "--no-edit", other.root, "main")
    assert lucky.verdicts("g")[2] == "deviated"


@pytest.mark.slow
def test_a_flagged_change_to_one_group_does_not_excuse_another_groups_lost_scores(both):
    both.plan("run: python both.py score,", 'run: "python both.py score {arm}.txt", matrix: {arm: [a, b]},')
    both.plan("mean: x}", "mean: x, by: [arm]}")
    both.write("both.py", LUCKY)
    both.write("a.txt", "one")
    both.add()
    both.run("--phase", "train", "--phase", "fingerprint")
    both.run(LUCK=-1, EXIT=1, expect=1)
    both.write("a.txt", "two")
    amend(both)
    swap_with_proof(both)
    groups = both.audit()["gates"]["g"]["groups"]
    found = [(item["registered"], item["current"], item["standing"]) for item in groups]
    assert found == [("failed", "passed", "deviated")] * 2
