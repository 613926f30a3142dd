"""A held-out set most of whose rows were in one that was opened shares its looks."""

import json

import pytest

from prereg.artifacts.tables.row_digests import hash_rows

SCORE = """\
import json, os, sys
with open(os.environ["PREREG_OUT"] + "/t.jsonl", "w") as out:
    for row in map(json.loads, open(sys.argv[1])):
        gain = 1 + hash((row["item"], len(sys.argv[1]))) % 97 / 10
        print(json.dumps({**row, "gain": gain}), file=out)
"""
PLAN = """\
title: Scores on NAME
held_out: {NAME: data/NAME.jsonl}
phases:
  final:
    opens: [NAME]
    run: python NAME.py data/NAME.jsonl
    table: t.jsonl
    columns: {item: text, gain: number}
estimates:
  gain: {from: final, mean: gain}
hypotheses:
  H: {claim: It gains., outcomes: {supported: gain > 0, refuted: otherwise}}
"""


def write_set(lab, name, items, **more):
    rows = [{"item": n, "question": f"What comes after {n}?", "label": n % 4, **more} for n in items]
    lab.write(f"data/{name}.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def add(lab, name, plan=PLAN):
    lab.write(f"{name}.py", SCORE.replace("97", f"{97 + sum(name.encode())}"))
    lab.write(f"{name}.yaml", plan.replace("NAME", name))
    return lab("add", "entry", f"{name}.yaml", "--json").json["entry"]


def looks(lab, entry):
    return [(item["look"], item["budget"]) for item in lab.audit(entry)["hypotheses"]["H"]["held_out"]]


@pytest.fixture
def opened(lab):
    lab.write(".gitignore", lab.read(".gitignore") + "data/\n")
    write_set(lab, "test", range(60))
    lab.run(entry=add(lab, "test"))
    return lab


@pytest.mark.slow
def test_a_filtered_set_with_another_column_has_no_look_left_in_a_clone_without_the_original(opened):
    clone = opened.clone()
    assert not (clone.root / "data").exists()
    write_set(clone, "hard", range(0, 60, 3), level="hard")
    entry = add(clone, "hard")
    assert "Opening hard again would be look 2" in clone.run(entry=entry, expect=3).err
    clone("add", "override", "--entry", entry, "--held-out", "hard", "--reason", "a reviewer asked")
    clone.run(entry=entry)
    assert (looks(clone, 1), looks(clone, entry)) == ([(1, 1)], [(2, 1)])
    clone("audit", "--entry", 1, "--strict")


@pytest.mark.slow
@pytest.mark.parametrize("items", [range(60, 120), range(50, 120), range(300)], ids=str)
def test_a_set_that_is_mostly_fresh_has_its_own_look(opened, items):
    write_set(opened, "fresh", items)
    entry = add(opened, "fresh")
    opened.run(entry=entry)
    assert looks(opened, 1) == looks(opened, entry) == [(1, 1)]
    assert list(opened.audit(entry)["held_out"]) == ["fresh"]
    opened("audit", "--strict")


@pytest.mark.slow
@pytest.mark.parametrize("items, exit_code", [(range(40), 4), (range(50, 110), 0), (range(300), 0)], ids=str)
def test_a_phase_that_opens_nothing_is_stopped_only_at_rows_that_are_mostly_sealed(opened, items, exit_code):
    write_set(opened, "other", items)
    plan = "".join(line for line in PLAN.splitlines(True) if "held_out" not in line and "opens" not in line)
    answer = opened.run(entry=add(opened, "other", plan), expect=exit_code)
    assert ("data/other.jsonl is a copy of data/test.jsonl" in answer.err) == bool(exit_code)


@pytest.mark.slow
def test_a_later_phase_may_read_predictions_that_repeat_the_questions(lab):
    write_set(lab, "test", range(60))
    lab.write("plot.py", "import shutil, sys\nshutil.copy(sys.argv[1], '../kept.jsonl')\n")
    lab.write("read.py", "open('../kept.jsonl').read()\n")
    more = """phases:
  keep: {requires: final, run: python plot.py $PREREG_IN_FINAL/t.jsonl}
  plot: {requires: keep, run: python read.py}
"""
    lab.run(entry=add(lab, "test", PLAN.replace("phases:\n", more)))
    assert lab.states()["plot"] == "done"


def test_what_is_stored_of_an_ignored_set_does_not_depend_on_its_labels(opened):
    write_set(opened, "relabelled", range(60), label=9)
    add(opened, "relabelled")
    entries = sorted((opened.root / "ledger/entries").rglob("*.json"))
    sets = [json.loads(entry.read_text())["record"]["body"]["plan"]["held_out"] for entry in entries]
    first, second = sets[0]["test"]["sketch"], sets[1]["relabelled"]["sketch"]
    assert first == second and list(first) == ["texts"]


def test_a_part_of_the_set_that_a_choice_was_made_from_is_no_test_of_it(lab):
    write_set(lab, "test", range(60))
    write_set(lab, "hard", range(20))
    sweep = """held_out: {test: data/test.jsonl, hard: data/hard.jsonl}
phases:
  sweep:
    matrix: {lr: [1, 2]}
    opens: [test]
    run: python hard.py data/test.jsonl {lr}
    table: t.jsonl
    columns: {item: text, gain: number}
  best: {choose: lr, requires: sweep, highest: gain}
  final:
    requires: [best]
"""
    plan = PLAN.replace("held_out: {NAME: data/NAME.jsonl}\nphases:\n  final:\n", sweep)
    lab.write("hard.py", SCORE)
    lab.write("plan.yaml", plan.replace("NAME", "hard"))
    assert "test is no fair test of H." in lab.add(expect=2).err


def write_numbers(lab, name, items):
    rows = [{"item": n, "x": n / 7, "y": n / 13, "label": n % 4} for n in items]
    lab.write(f"data/{name}.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture
def numbers_opened(lab):
    lab.write(".gitignore", lab.read(".gitignore") + "data/test.jsonl\n")
    write_numbers(lab, "test", range(60))
    lab.run(entry=add(lab, "test"))
    return lab


@pytest.mark.slow
@pytest.mark.parametrize(("items", "exit_code"), [(range(5, 50), 4), (range(50, 110), 0)])
def test_a_filtered_copy_of_ignored_numbers_is_sealed(numbers_opened, items, exit_code):
    write_numbers(numbers_opened, "other", items)
    plan = PLAN.replace("held_out: {NAME: data/NAME.jsonl}\n", "").replace("    opens: [NAME]\n", "")
    numbers_opened.run(entry=add(numbers_opened, "other", plan), expect=exit_code)


@pytest.mark.slow
@pytest.mark.parametrize(("items", "exit_code"), [(range(5, 50), 3), (range(50, 110), 0)])
def test_a_filtered_copy_of_ignored_numbers_has_no_look_of_its_own(numbers_opened, items, exit_code):
    write_numbers(numbers_opened, "other", items)
    (numbers_opened.root / "data/test.jsonl").unlink()
    numbers_opened.run(entry=add(numbers_opened, "other"), expect=exit_code)


def test_a_reader_cannot_check_a_guess_at_an_ignored_row(lab):
    lab.write(".gitignore", lab.read(".gitignore") + "data/\n")
    write_numbers(lab, "test", range(60))
    add(lab, "test")
    entry = json.loads(lab.files("entries")[-1].read_text())["record"]["body"]
    stored = {sample["smallest"] for sample in entry["plan"]["held_out"]["test"]["sketch"].values()}
    guessed = {sample.smallest for sample in hash_rows(lab.root / "data/test.jsonl").sketch.values()}
    assert stored and guessed and stored.isdisjoint(guessed)
