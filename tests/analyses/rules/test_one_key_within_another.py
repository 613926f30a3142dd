"""With `by`, a function goes over one key within another, and all that reads rules follows it."""

import itertools
import random
import re

import pandas as pd
import pytest

from prereg.analyses.estimate import Value
from prereg.analyses.rules.direction import direction_of_rule
from prereg.analyses.rules.prover import Prover
from prereg.analyses.rules.ruling import decide
from prereg.analyses.rules.shapes import Shape, Symbol, check_rule
from prereg.analyses.rules.statements import Facts, opposite, statement_of
from prereg.analyses.rules.syntax import RuleError, parse, picks_of

GRID = [{"layer": layer, "direction": direction} for layer in range(4) for direction in "ab"]
TWO_OF_FOUR = 'count(any(x > 0, by="layer")) >= 2'


def inputs(numbers, groups=GRID):
    return {"x": [Value(group=group, value=number) for group, number in zip(groups, numbers, strict=True)]}


@pytest.mark.parametrize(
    ("numbers", "truth", "working"),
    [
        ([1.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0], False, "1 of 4 >= 2"),
        ([1.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0], True, "2 of 4 >= 2"),
        ([1.0, None, None, 1.0, 0.0, 0.0, 0.0, 0.0], True, "2 of 4 >= 2"),
        ([1.0, 1.0, None, 0.0, 0.0, 0.0, 0.0, 0.0], None, "1 of 4 (1 unknown) >= 2"),
    ],
)
def test_two_directions_of_one_layer_count_once(numbers, truth, working):
    ruling = decide(TWO_OF_FOUR, inputs(numbers))
    assert (ruling.truth, ruling.working) == (truth, working)


@pytest.mark.parametrize("function", ["mean", "median", "min", "max"])
def test_numbers_are_pooled_as_pandas_pools_them(function):
    groups = [dict(zip("fld", labels, strict=True)) for labels in itertools.product("xy", "12", "abc")]
    numbers = [random.Random(seed).random() for seed in range(len(groups))]
    expected = pd.DataFrame(groups).assign(x=numbers).groupby(["d", "f"]).x.agg(function)
    for (d, f), number in expected.items():
        rule = f'{function}(x, by=("d", "f"))["{d}", "{f}"] == {number!r}'
        assert decide(rule, inputs(numbers, groups)).truth is True


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("any(x > 0, by=layer)", 'in quotes: by="layer"'),
        ('any(x > 0, by="layers")', "no groups by layers"),
        ('any(x > 0, over="layer")', "only `by`"),
        ("any(x > 0, by=())", "with a column"),
        ('any(x > 0, by=("layer", "layer"))', "twice"),
        ('any(x > 0, by=("layer", "direction"))', "none to go over"),
        ('abs(x, by="layer") > 0', "does not go over groups"),
        ('x > mean(x, by="layer")', "other groups"),
        ('any(x > 0, by="layer")["9"]', "not a listed group"),
    ],
)
def test_a_by_that_makes_no_sense_is_refused(rule, message):
    listed = frozenset((str(group["layer"]), group["direction"]) for group in GRID)
    symbols = {"x": Symbol(Shape(by=("layer", "direction"), groups=listed), frozenset({"n"}))}
    with pytest.raises(RuleError, match=message):
        check_rule(rule, symbols)


@pytest.mark.parametrize("groups", [GRID[:4], GRID[:5]], ids=["even", "uneven"])
def test_what_the_prover_calls_impossible_never_happens(groups):
    conditions = []
    for key, label in (("layer", "0"), ("direction", "a")):
        pooled = [f'{function}(x > 0, by="{key}")' for function in ("any", "all")]
        pooled += [f'count(x > 0, by="{key}") == 2', f'count(x > 0 or x <= 0, by="{key}") == 2']
        pooled += [f'min(x, by="{key}") < max(x, by="{key}")']
        for condition in pooled:
            conditions += [f"count({condition}) == 2", f"all({condition})", f'({condition})["{label}"]']
    tables = [inputs(numbers, groups) for numbers in itertools.product([0.0, 1.0], repeat=len(groups))]
    truths = {rule: [decide(rule, table).truth for table in tables] for rule in conditions}
    facts = Facts({}, {}, {"x": groups})
    proofs = 0
    for first, second in itertools.permutations(conditions, 2):
        if not Prover(facts).may_hold(
            statement_of(parse(first), facts), opposite(statement_of(parse(second), facts))
        ):
            proofs += 1
            assert (True, False) not in zip(truths[first], truths[second], strict=True), (first, second)
    assert proofs > 20


def test_a_change_of_key_is_not_called_a_loosening():
    looser = TWO_OF_FOUR.replace(">= 2", ">= 1")
    assert direction_of_rule(TWO_OF_FOUR, looser) == "loosened"
    assert direction_of_rule(TWO_OF_FOUR, looser.replace("layer", "direction")) == ""


PLAN = """\
title: Layers
thresholds: {layer: {value: 0.5, basis: a threshold may have a column's name}}
phases:
  t:
    file: t.csv
    columns: {layer: integer, direction: text, item: integer, s: number}
    expect: {cells: {layer: [0, 1, 2, 3], direction: [a, b]}}
estimates:
  x: {from: t, mean: s, by: [layer, direction], cluster: [item]}
gates:
  two:
    pass: count(any(x.low > layer, by="layer")) >= 2
hypotheses:
  each:
    outcomes:
      holds: any(x.low > layer, by="layer")
      fails: otherwise
"""


@pytest.fixture
def layers(lab):
    means = {(0, "a"): 1, (0, "b"): 2, (2, "b"): 3}
    rows = ["layer,direction,item,s"]
    for layer, direction, item in itertools.product(range(4), "ab", range(6)):
        rows.append(f"{layer},{direction},{item},{means.get((layer, direction), 0) + (item - 2.5) / 100}")
    lab.write("t.csv", "\n".join(rows) + "\n")
    lab.write("plan.yaml", PLAN)
    return lab


@pytest.mark.slow
def test_it_goes_from_plan_to_verdicts_and_their_sensitivity(layers):
    layers.add()
    layers.run()
    audit = layers.audit()
    assert audit["gates"]["two"]["registered"] == "passed"
    by_layer = [group["registered"] for group in audit["hypotheses"]["each"]["groups"]]
    assert by_layer == ["holds", "fails", "holds", "fails"]
    # The gate stands until the bar passes the second-best layer's best lower bound, which is 2 − 0.0196.
    layers("report")
    assert re.search(r"passed.{0,80}1\.98|1\.98.{0,80}passed", layers.read("report.html"))


def test_more_layers_than_there_are_is_refused(layers):
    layers.plan(">= 2", ">= 5")
    assert "lies from 0 to 4" in layers.add(expect=2).text


def test_power_simulates_it(layers):
    options = ("--pilot", "t=t.csv", "--n", 6, "--simulations", 20, "--target", 0.01, "--json")
    gate = layers("power", "plan.yaml", *options).json["gates"]["two"]
    assert (gate["effect"]["passed"]["share"], gate["null"]["passed"]["share"]) == (1, 0)


@pytest.mark.parametrize("rule", ['any(x > 0, by="layer")[2]', '(x - mean(x))[2, "a"] > 0'])
def test_picking_from_a_pooled_result_reads_more_than_one_group(rule):
    assert set(picks_of(rule, "x")) == {None}
