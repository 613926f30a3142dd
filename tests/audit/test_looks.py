"""What one look at a held-out set is, on simulated ledgers."""

import pytest
from simulator import BASE, GATE, HIGH, LOW, SEALED_PLAN, Simulator, scores

from prereg.audit.readiness import cell_blockers
from prereg.registry.format.graph import GATES, Node
from prereg.registry.format.keys import key_of
from prereg.registry.format.reads import Reads
from prereg.registry.format.records import Override

COLD = ("[base, warm]", "[base, warm, cold]")
KIND = [("[base, warm]", "[base, kind]"), ("[warm, base]", "[kind, base]")]
TWO_LOOKS = ("test: test.csv", "test: {files: test.csv, looks: 2}")
OTHER_QUESTION = [("Warmth", "Length"), ("score.py", "other.py"), ("warm_enough", "long_enough")]


@pytest.fixture
def study():
    study = Simulator(SEALED_PLAN)
    study.register()
    return study


def count(study):
    return len(study.audit().held_sets[0].looks.looks)


def is_blocked(study, arm="base"):
    return cell_blockers(study.audit(), "scores", f"arm={arm}").spent_sets == ["test"]


def override(study):
    study.append(Override(lineage=study.lineage, held_out="test", reason="because"))


def test_all_the_cells_of_a_phase_are_one_look(study):
    assert count(study) == 0
    study.attempt("base", BASE)
    assert not is_blocked(study, "warm")
    study.attempt("warm", HIGH)
    study.estimate()
    assert (count(study), study.verdicts()) == (1, ("passed", "passed", "confirmatory"))


@pytest.mark.parametrize("status", ["crashed", "preempted", "interrupted"])
@pytest.mark.parametrize("rows", [0, 1, 8, 20])
def test_a_crash_and_its_repair_are_the_same_look(study, status, rows):
    study.attempt("base", BASE)
    study.attempt("warm", HIGH[:rows], status)
    study.amend(files={"score.py": "mended"})
    assert not is_blocked(study, "base") and not is_blocked(study, "warm")
    study.attempt("warm", HIGH)
    assert not is_blocked(study, "base")
    study.attempt("base", BASE)
    assert count(study) == 1 and not study.audit().flags


def test_a_preempted_cell_that_samples_afresh_is_the_same_look(study):
    study.attempt("warm", LOW[:8], "preempted")
    study.run(warm=HIGH)
    assert count(study) == 1 and not study.audit().flags


@pytest.mark.parametrize("crash_rows", [[], LOW])
def test_a_repair_that_gives_other_scores_was_a_second_look(study, crash_rows):
    if not crash_rows:
        study.attempt("base", scores(0, 1))
    study.attempt("warm", crash_rows, "crashed")
    study.amend(files={"score.py": "tuned"})
    study.run(warm=HIGH)
    assert count(study) == 2 and ("look", True) in study.deviations()


def test_a_changed_method_takes_an_override_for_each_look(study):
    study.run()
    for number, rows in ((2, scores(0.1)), (3, HIGH)):
        study.amend(files={"score.py": f"tuned {number}"})
        assert is_blocked(study)
        override(study)
        assert not is_blocked(study)
        study.run(warm=rows)
        assert count(study) == number
    assert study.deviations().count(("override", True)) == 2
    assert study.verdicts() == ("failed", "passed", "deviated")


def test_an_override_that_gives_the_same_rows_costs_nothing(study):
    study.run()
    study.amend(files={"score.py": "with a plot"})
    override(study)
    study.run()
    assert (count(study), study.verdicts()) == (1, ("failed", "failed", "confirmatory"))
    assert ("override", False) in study.deviations()


@pytest.mark.parametrize(
    ("arm", "edits", "files"), [("cold", [COLD], {}), ("warm", [], {"score.py": "tuned"})]
)
def test_an_override_that_gave_the_same_rows_does_not_cover_the_next_change(study, arm, edits, files):
    study.run()
    study.amend(files={"score.py": "with a plot"})
    override(study)
    study.run()
    study.amend(*edits, files=files)
    assert is_blocked(study, arm)
    override(study)
    study.attempt(arm, HIGH)
    assert [flagged for kind, flagged in study.deviations() if kind == "override"] == [False, True]


def test_an_override_lasts_through_a_repair_and_a_new_title(study):
    study.run()
    override(study)
    study.amend(files={"score.py": "with a plot"})
    study.attempt("base", BASE)
    study.amend(("Warmth", "Kindness"))
    assert not is_blocked(study, "warm")
    study.attempt("warm", status="crashed")
    study.amend(files={"score.py": "with a plot that works"})
    assert not is_blocked(study, "warm")


def test_an_override_is_not_spent_on_a_look_that_came_before_it(study):
    study.attempt("base", scores(0, 1))
    study.attempt("warm", status="crashed")
    study.amend(files={"score.py": "mended"})
    study.run()
    study.amend(files={"score.py": "tuned"})
    override(study)
    assert not is_blocked(study)
    assert ("look", True) in study.deviations() and ("override", False) in study.deviations()


def test_a_renamed_set_takes_one_override_and_one_flag_for_a_look(study):
    study.run()
    study.amend(("{test:", "{final:"), ("opens: test", "opens: final"), files={"score.py": "tuned"})
    assert cell_blockers(study.audit(), "scores", "arm=base").spent_sets == ["final"]
    study.append(Override(lineage=study.lineage, held_out="final", reason="because"))
    assert not cell_blockers(study.audit(), "scores", "arm=base")
    study.run(warm=HIGH)
    study.amend(("{final:", "{last:"), ("opens: final", "opens: last"))
    assert [flag.kind for flag in study.audit().flags if flag.kind != "method"] == ["override"]


def test_an_arm_that_is_added_after_scores_is_a_look_and_flags_only_what_reads_it(study):
    study.run()
    study.amend(COLD)
    assert is_blocked(study, "cold")
    override(study)
    study.attempt("cold", HIGH)
    assert count(study) == 2 and ("override", True) in study.deviations()
    assert study.audit().standing(GATE) == "confirmatory"


def test_a_crash_lets_no_arm_be_added(study):
    study.attempt("base", BASE)
    study.attempt("warm", status="crashed")
    study.amend(COLD)
    assert is_blocked(study, "cold") and not is_blocked(study, "warm")


def test_an_arm_cannot_be_tuned_on_the_scores_of_another(study):
    study.attempt("base", BASE)
    study.amend(files={"score.py": "tuned"})
    assert is_blocked(study, "warm")


def test_changes_before_any_scores_are_free(study):
    study.attempt("base", status="crashed")
    study.amend(COLD, files={"score.py": "mended"})
    study.run()
    study.attempt("cold", LOW)
    assert count(study) == 1


def test_a_new_title_or_rule_between_cells_is_no_look(study):
    study.attempt("base", BASE)
    study.amend(("Warmth", "Kindness"), ("0.15", "0.2"), files={"probe.py": "edited"})
    assert not is_blocked(study, "warm")


def test_renaming_the_set_or_the_phase_gives_no_look_back(study):
    study.run()
    study.amend(("{test:", "{final:"), ("opens: test", "opens: final"))
    study.amend(("  scores:", "  marks:"), ("from: scores", "from: marks"))
    assert cell_blockers(study.audit(), "marks", "arm=base").spent_sets


@pytest.mark.parametrize(
    ("rows", "looks", "standing"), [(LOW, 1, "confirmatory"), (scores(0.06), 2, "deviated")]
)
def test_a_renamed_arm_is_another_look_only_if_its_numbers_differ(study, rows, looks, standing):
    study.run()
    study.amend(*KIND)
    assert is_blocked(study, "kind")
    override(study)
    study.attempt("kind", rows)
    study.estimate()
    assert (count(study), study.verdicts()) == (looks, ("failed", "failed", standing))


def test_an_arm_that_is_added_beside_a_renamed_one_is_another_look(study):
    study.run()
    study.amend(*KIND, ("[base, kind]", "[base, kind, cold]"))
    override(study)
    study.attempt("kind", LOW)
    study.attempt("cold", HIGH)
    study.estimate()
    assert count(study) == 2 and ("override", True) in study.deviations()


def test_an_arm_that_is_tried_and_then_given_the_old_method_was_another_look(study):
    study.run()
    study.amend(*KIND, files={"score.py": "tuned"})
    override(study)
    study.attempt("kind", HIGH[:10], "crashed")
    study.amend(files={"score.py": "as it was"})
    study.attempt("base", BASE)
    study.attempt("kind", LOW)
    study.estimate()
    assert count(study) == 2 and study.verdicts()[2] == "deviated"


def test_a_set_keeps_its_looks_when_an_amendment_edits_it(study):
    study.run()
    study.amend(files={"test.csv": "without the hard rows"})
    assert is_blocked(study)


def test_a_second_plan_shares_the_budget_of_a_copy_and_cannot_raise_it(study):
    study.run()
    study.register(TWO_LOOKS, ("test.csv", "copy.csv"), *OTHER_QUESTION, files={"copy.csv": "test.csv"})
    assert is_blocked(study)


def test_a_second_plan_on_fresh_data_has_its_own_budget(study):
    study.run()
    study.register(("test.csv", "fresh.csv"), *OTHER_QUESTION)
    assert not is_blocked(study) and ("look", False) not in study.deviations()


@pytest.mark.parametrize(("was_opened", "standing"), [(True, "revised"), (False, "confirmatory")])
def test_a_second_plan_on_a_set_that_was_edited_in_place_is_revised(study, was_opened, standing):
    first = study.lineage
    if was_opened:
        study.run()
    study.register(*OTHER_QUESTION, files={"test.csv": "without the hard rows"})
    assert not is_blocked(study)
    study.run(base=scores(0, 1), warm=HIGH)
    assert study.verdicts(Node(GATES, "long_enough")) == ("passed", "passed", standing)
    assert not study.audit().flags
    assert study.audit(first).standing(GATE) == ("confirmatory" if was_opened else "revised")


def test_the_budget_can_be_raised_only_before_the_first_look(study):
    study.amend(TWO_LOOKS)
    study.run()
    study.amend(("looks: 2", "looks: 9"))
    study.register(*OTHER_QUESTION)
    study.run(base=scores(0, 1), warm=HIGH)
    assert count(study) == 2 and not study.audit().flags
    study.register()
    assert is_blocked(study)


def test_two_plans_that_both_looked_flag_the_later_one(study):
    first = study.lineage
    study.run()
    study.register(*OTHER_QUESTION)
    study.run(base=scores(0, 1), warm=HIGH)  # as in another clone, where nothing stopped it
    assert ("look", True) in study.deviations() and not study.audit(first).flags


def test_a_set_that_was_opened_stays_sealed_and_one_that_was_not_can_be_corrected(study):
    def sealed():
        return {path for item in study.audit().study_sets.in_force for path in item.held.files}

    study.amend(("test.csv", "right.csv"))
    assert sealed() == {"right.csv"}
    study.run()
    study.amend(("held_out: {test: right.csv}\n", ""), ("    opens: test\n", ""))
    assert sealed() == {"right.csv"}


PREPARED = SEALED_PLAN.replace("    opens: test\n", "    requires: [tokens]\n").replace(
    "phases:", "phases:\n  tokens: {run: python tokens.py, opens: test}"
)


def test_a_phase_that_only_prepares_the_set_hands_it_on():
    study = Simulator(PREPARED)
    study.register()
    study.attempt({}, phase="tokens")
    study.amend(files={"score.py": "written at leisure"})
    assert not is_blocked(study)
    study.run()
    study.amend(files={"score.py": "tuned"})
    assert count(study) == 1 and is_blocked(study)


SCORED = "table: s.csv, columns: {score: number}"


def test_any_phase_that_makes_a_table_from_the_prepared_set_takes_part_in_the_look():
    peek = f"  peek: {{run: python peek.py, requires: tokens, {SCORED}}}\n  probe:"
    study = Simulator(PREPARED.replace("  probe:", peek))
    study.register()
    study.attempt({}, phase="tokens")
    study.attempt({}, LOW, phase="peek")
    study.amend(files={"score.py": "tuned"})
    assert is_blocked(study)


@pytest.fixture
def two_phases():
    """A study in which `peek` opens the set too, although no verdict reads it."""
    phases = f"phases:\n  peek: {{run: python peek.py, opens: test, {SCORED}}}\n  aside: {{run: python a.py}}"
    study = Simulator(SEALED_PLAN.replace("phases:", phases))
    study.register()
    return study


@pytest.mark.parametrize("rows, status", [(LOW, "done"), ([], "crashed")])
def test_a_rule_that_changes_after_another_phase_opened_the_set_is_flagged(two_phases, rows, status):
    two_phases.attempt({}, rows, status, phase="peek")
    two_phases.amend(("0.15", "0.01"))
    two_phases.run()
    assert two_phases.verdicts() == ("failed", "passed", "deviated")


def test_dropping_the_phase_that_opened_the_set_first_hides_nothing(two_phases):
    two_phases.attempt({}, LOW, phase="peek")
    two_phases.amend((f"  peek: {{run: python peek.py, opens: test, {SCORED}}}\n", ""))
    two_phases.amend(("0.15", "0.01"))
    assert ("recalibration", True) in two_phases.deviations()


def test_work_that_changes_after_another_phase_crashed_on_the_set_is_revised(two_phases):
    two_phases.attempt({}, status="crashed", phase="peek")
    two_phases.amend(files={"score.py": "tuned on what was printed"})
    two_phases.run(warm=HIGH)
    assert two_phases.verdicts() == ("passed", "passed", "revised")


def test_a_crash_that_the_amendment_does_not_mend_makes_it_no_repair(two_phases):
    two_phases.attempt({}, LOW, phase="peek")
    two_phases.attempt({}, status="crashed", phase="aside")
    two_phases.amend(files={"score.py": "tuned"})
    assert is_blocked(two_phases)


def test_a_second_method_within_the_budget_is_free_to_change_until_it_opens_the_set(study):
    study.amend(TWO_LOOKS)
    study.run()
    study.amend(
        ("  probe:", f"  second: {{run: python second.py, opens: test, {SCORED}}}\n  probe:"),
        ("estimates:", "estimates:\n  level: {from: second, mean: score}"),
        ("gates:", "gates:\n  high: {pass: level > 1}"),
    )
    study.amend(("level > 1", "level > 0.2"), files={"second.py": "mended"})
    study.attempt({}, HIGH, phase="second")
    study.estimate()
    assert count(study) == 2
    assert study.verdicts(Node(GATES, "high")) == ("passed", "passed", "confirmatory")


def test_dropping_a_set_to_read_it_does_not_let_its_budget_be_raised(study):
    study.amend(("held_out: {test: test.csv}\n", ""), ("    opens: test\n", ""))
    first = study.lineage
    study.register(*OTHER_QUESTION)
    study.attempt("base", BASE, reads=Reads(files={"test.csv": key_of("test.csv")}))
    study.lineage, study.text = first, SEALED_PLAN
    study.amend(TWO_LOOKS)
    assert count(study) == 1 and is_blocked(study)


def test_widening_a_sweep_over_a_held_out_validation_set_is_another_look_at_it():
    phases = (
        f"phases:\n  sweep: {{run: python sweep.py, matrix: {{lr: [1, 2]}}, opens: dev, {SCORED}}}\n"
        "  best: {requires: sweep, choose: lr, highest: score}"
    )
    text = SEALED_PLAN.replace("phases:", phases).replace("{test:", "{dev: dev.csv, test:")
    study = Simulator(text.replace("score.py {arm}", "score.py {arm} {best.lr}"))
    study.register()
    study.attempt({"lr": "1"}, LOW, phase="sweep")
    study.amend(("[1, 2]", "[1, 2, 3]"))
    assert cell_blockers(study.audit(), "sweep", "lr=3").spent_sets == ["dev"]
    assert not cell_blockers(study.audit(), "sweep", "lr=2")
