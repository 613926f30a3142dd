"""Building on earlier entries, and the rest of the record."""

import pytest

FOLLOW_UP = """\
title: A follow-up
adopt: [{entry: 1, gate: warm_enough}]
phases:
  next: {requires: [warm_enough], run: python probe.py again, table: answers.csv, columns: {agreed: boolean}}
estimates: {rate: {from: next, mean: agreed}}
hypotheses: {H2: {outcomes: {yes: rate > 0.1, no: otherwise}}}
"""


@pytest.mark.slow
def test_an_adopted_gate_brings_its_verdict_and_runs_nothing_again(passed):
    passed.write("next.yaml", FOLLOW_UP)
    passed.write("effects.py", "since changed")
    passed.add("next.yaml")
    passed.run(entry=2)
    assert passed.calls[3:] == ["probe"]
    assert (passed.verdicts("warm_enough", 2), passed.deviations(2)) == (
        ("passed", "passed", "existing_data"),
        [],
    )
    assert passed.clone()("verify", "--recompute", "--json").json["not_recomputed"] == []


@pytest.mark.slow
def test_an_adopted_gate_that_failed_still_blocks(failed):
    failed.write("next.yaml", FOLLOW_UP)
    failed.add("next.yaml")
    failed.run(entry=2, expect=3)
    assert "probe" not in failed.calls


@pytest.mark.slow
@pytest.mark.parametrize("what", ["gate: warm_enough", "estimate: lift", "phase: scores"])
def test_adoption_sheds_no_flag(failed, what):
    failed.run("--rerun", "scores", "--reason", "luck", LUCK=1)
    own = {"gate": "", "estimate": "gates: {warm_enough: {pass: lift > 0.5}}\n"}
    own["phase"] = "gates: {warm_enough: {pass: level > 0.1}}\n"
    plan = FOLLOW_UP.replace("gate: warm_enough", what) + own[what.split(":")[0]]
    failed.write(
        "next.yaml", plan.replace("estimates: {", "estimates: {level: {from: scores, mean: score}, ")
    )
    failed.add("next.yaml")
    failed.run(entry=2)
    assert (failed.deviations(2), failed.verdicts("H2", 2)[2]) == ([("rerun", True)], "deviated")


@pytest.mark.slow
def test_what_was_adopted_stays_as_it_was_when_its_source_moves_on(failed):
    failed.write("next.yaml", FOLLOW_UP)
    failed.add("next.yaml")
    failed.plan("0.15", "0.01")
    failed.amend()
    failed.edit("next.yaml", "A follow-up", "Renamed")
    failed.amend(2)
    failed.run(entry=2, expect=3)
    assert failed.verdicts("warm_enough", 2)[:2] == ("failed", "failed")


@pytest.mark.slow
def test_swapping_a_finished_cell_for_another_entrys_is_a_change_of_method(failed):
    failed.write("lucky.yaml", failed.read("plan.yaml").replace("seed: 1", "seed: 2"))
    failed.add("lucky.yaml")
    failed.run(entry=2, LUCK=1)
    failed.plan("seed: 1", "seed: 1\nadopt: [{entry: 2, phase: scores, cells: [{arm: warm}]}]")
    failed.amend()
    failed.run()
    assert (failed.deviations(), failed.verdicts("warm_enough")) == (
        [("method", True)],
        ("failed", "passed", "deviated"),
    )


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ("{entry: 9, gate: g}", "no entry 9"),
        ("{entry: 1, gate: warm}", "Did you mean|Choose from"),
        ("{entry: 1, phase: probe}", "has not finished probe"),
        ("{entry: 1}", "name one"),
    ],
)
def test_what_cannot_be_adopted_is_refused(failed, item, message):
    failed.write("next.yaml", FOLLOW_UP.replace("{entry: 1, gate: warm_enough}", item))
    errors = failed.add("next.yaml", expect=2).err
    assert "next.yaml line 2" in errors and any(part in errors for part in message.split("|"))


def test_attachments_are_hashed_committed_and_verified_unless_ignored(failed):
    failed.write(".gitignore", "private.txt\n")
    files = failed.write("proof.txt", "IDENTICAL"), failed.write("private.txt", "KEEP-OUT")
    failed("add", "note", "Evidence.", "--attach", files[0], "--attach", files[1])
    assert list(failed("show", 2, "--json").json["body"]["attachments"]) == ["proof.txt", "private.txt"]
    held = failed.everything_in_git()
    assert "IDENTICAL" in held and "KEEP-OUT" not in held and "Attached: proof.txt" in held
    next(
        file for file in (failed.root / "artifacts/shared").rglob("*/*") if file.read_bytes() == b"IDENTICAL"
    ).write_text("x")
    failed("verify", expect=4)
    failed("add", "note", "n", "--attach", "nowhere", expect=2)


@pytest.mark.slow
def test_departures_from_a_paper_are_free_up_front_and_flagged_afterwards(lab):
    lab.plan("seed: 1", "seed: 1\nreplicates: {paper: arXiv 2507.21919, departures: [another rewriter]}")
    lab.add()
    lab.run(expect=3)
    assert "Departs from it: another rewriter" in lab("audit", "--strict").out
    lab.plan("another rewriter]", "another rewriter, a smaller model]")
    lab.amend()
    assert lab.deviations() == [("reported", True)]


def test_the_conclusion_shown_is_the_one_written_before_the_gate_failed(lab):
    lab.plan("pass: lift >= min_lift", "pass: lift >= min_lift\n    conclusion: The training did not take.")
    lab.add()
    lab.run(expect=3)
    lab.plan("The training did not take.", "The meter was off.")
    lab.amend()
    assert lab.audit()["gates"]["warm_enough"]["conclusions"] == {"failed": "The training did not take."}


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        ("lift >= min_lift and second > 0", 0),
        ("lift >= min_lift or second > 0", 2),
        ("second > 0", 2),
        ("lift + second > 0", 2),
    ],
)
def test_a_cross_check_can_only_weaken_a_gate_under_any_name_or_amendment(lab, rule, code):
    lab.plan("prompt: text, score: number}", "prompt: text, score: number, judge: number}")
    lab.plan("estimates:", "cross_checks: [judged]\nestimates:\n  judged: {from: scores, mean: judge}")
    lab.add()
    lab.plan("cross_checks: [judged]\n", "")
    lab.plan("judged:", "second:")
    lab.plan("lift >= min_lift", rule)
    assert ("is a cross-check" in lab.amend(expect=code).err) == bool(code)


@pytest.mark.slow
@pytest.mark.parametrize("what", ["gate: second", "estimate: agreement", "phase: probe"])
def test_what_was_exploratory_stays_so_when_it_is_adopted(lab, what):
    lab.plan("min_lift\nhyp", "min_lift\n    if_failed: exploratory\n  second: {pass: agreement > 0}\nhyp")
    lab.add()
    lab.run()
    own = {
        "gate": "",
        "estimate": "gates: {second: {pass: agreement > 0}}\n",
        "phase": "gates: {second: {pass: level > 0}}\n",
    }[what.split(":")[0]]
    plan = FOLLOW_UP.replace("gate: warm_enough", what).replace("warm_enough", "second") + own
    lab.write("next.yaml", plan.replace("estimates: {", "estimates: {level: {from: probe, mean: agreed}, "))
    lab.add("next.yaml")
    lab.run(entry=2)
    assert (lab.verdicts("second", 2)[2], lab.verdicts("H2", 2)[2]) == ("exploratory", "exploratory")


@pytest.mark.slow
def test_a_cross_check_stays_one_through_a_chain_of_adoptions(lab):
    lab.plan("estimates:", "cross_checks: [rate]\nestimates:\n  rate: {from: probe, mean: agreed}")
    lab.edit("effects.py", "0.05", "0.3")
    lab.add()
    lab.run()
    plan = "title: t\nadopt: [{entry: %d, phase: probe}]\nphases: {next: {run: python probe.py}}\n"
    lab.write("two.yaml", plan % 1)
    lab.add("two.yaml")
    lab.write(
        "three.yaml", plan % 2 + "estimates: {m: {from: probe, mean: agreed}}\ngates: {g: {pass: m > 0.1}}"
    )
    assert "is a cross-check" in lab.add("three.yaml", expect=2).err
