import random
import subprocess
import sys
import time
from itertools import product

import numpy as np
import pytest
from lab import FILE_PLAN, shared_studies
from msgspec.structs import replace

from prereg.analyses.estimate import Estimate, Value
from prereg.analyses.estimation.from_arrays import infer
from prereg.analyses.inference.design import Design
from prereg.analyses.rules.claims import claim_of, opposite
from prereg.analyses.rules.prover import Prover
from prereg.analyses.rules.ruling import decide
from prereg.analyses.rules.syntax import parse
from prereg.api.plans import TEMPLATES
from prereg.errors import PlanError
from prereg.registry.checks import check_plan
from prereg.registry.checks.findings import facts_of
from prereg.registry.checks.limits import least_p
from prereg.registry.checks.sizes import Size
from prereg.registry.registration import read_plan

PLAN = """\
title: T
thresholds:
  nat: {value: 0.15, unit: Nat, basis: b}
  normalised: {value: 0.15, unit: normalised units, basis: b}
  bare: {value: 0.15, basis: b}
  half: {fraction: 0.5, anchor: x}
  rho: {value: 0.5, unit: correlation, basis: b}
phases:
  p:
    file: t.csv
    columns: {arm: text, g: text, item: text, s: {type: number, unit: nats}, u: number, ok: boolean}
    expect: {cells: {arm: [a, b], g: [g0, g1, g2]}}
estimates:
  x: {from: p, mean: s, compare: {arm: [a, b]}, cluster: [item]}
  y: {from: p, mean: u, cluster: [item], interval: percentile}
  r: {from: p, rate: ok, cluster: [item]}
  g: {from: p, mean: s, compare: {arm: [a, b]}, by: [g], cluster: [item]}
  h: {from: p, rate: ok, compare: {arm: [a, b]}, by: [g]}
gates:
  gate: {pass: 'RULE'}
hypotheses:
  H: {outcomes: {a: x > 0, z: otherwise}}
"""


@pytest.fixture
def check(tmp_path):
    def run(rule, *edits):
        text = PLAN.replace("RULE", rule)
        for old, new in edits:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "p.yaml").write_text(text)
        plan, document = read_plan(tmp_path / "p.yaml", "p.yaml")
        warnings = check_plan(plan, document, tmp_path)
        document.raise_problems()
        return warnings

    return run


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("x >= normalised", "normalised is in normalised units, but x is in nats"),
        ('abs(2 * g["g0"].low - 1) / 3 < -normalised + 9', "but g.low is in nats"),
        ("count(max(g, 0) >= normalised) > 1", "but g is in nats"),
        ("x.p < nat", "x.p is a p-value"),
        ("count(g > 0) > nat", "is a count"),
        ("spearman(g, h) > nat", "is a correlation"),
        ("x / mean(g) > nat", "is a ratio"),
        ("count(g > 0) >= 4", r"never pass.*count\(g > 0\) lies from 0 to 3"),
        ("count(g > 1) > 2 and count(g > 0) < 3", "never pass"),
        ("any(h > 1)", "never pass"),
        ("r >= 1.5", "never pass"),
        ("r.low >= 1", "never pass"),
        ("r.high <= 0", "never pass"),
        ("r > nat", "r is a share"),
        ("x.p < 0", "never pass"),
        ("1 / r > 0 and r < -1", "never pass"),
        ("x > 1 and x < 0", "never pass: its conditions contradict"),
        ("x.low > x.high", "never pass"),
        ("x.low > bare and x.high < 0", "never pass"),
        ("x > half and x <= half", "never pass"),
        ("x > 0 or x <= 0", "never fail"),
        ("spearman(g, h) >= -1", "never fail"),
        ("abs(x) >= 0", "never fail"),
    ],
)
def test_doomed_gate_is_refused_with_its_line(check, rule, message):
    with pytest.raises(PlanError, match=f"p.yaml line 20: gates.gate.pass: .*{message}"):
        check(rule)


@pytest.mark.parametrize(
    "rule",
    [
        "x >= nat and x >= bare and spearman(g, h) >= rho",
        "x * x > normalised",
        "r >= 1",
        "x > half",
        "count(g > 0) >= 3",
        "y.low > y",
        "x >= 1 and x <= 0.9999999999999",
        'g["g0"] > 1 and g["g1"] < 0',
        "any(g > 1) and any(g < 0)",
    ],
)
def test_gate_that_data_could_move_is_accepted(check, rule):
    assert [warning for warning in check(rule) if "no declared unit" not in warning] == []


def test_threshold_against_a_column_with_no_unit_is_a_warning(check):
    assert "Give the column u a `unit`" in check("y > nat")[0]


def test_threshold_in_other_units_than_its_anchor_is_refused(check):
    with pytest.raises(PlanError, match=r"line 6: .* bits, but its anchor x is in nats"):
        check("x > 0", ("anchor: x", "anchor: x, unit: bits"))


def test_outcome_hidden_by_an_earlier_one_is_refused_and_a_spare_otherwise_is_not(check):
    with pytest.raises(PlanError, match=r"outcomes\.b: .* so does a, which is tried first"):
        check("x > 0", ("a: x > 0,", "a: x > 0.1, b: x > 0.2,"))
    assert check("x > 0", ("a: x > 0,", "b: x > 0.2, a: x > 0.1,")) == []
    assert "cover every value" in check("x > 0", ("a: x > 0,", "a: x > 0, b: x <= 0,"))[-1]


NUMBERS = [-2, -1, -0.5, 0, 0.15, 0.5, 1, 0.9999999999999, 1.0000000000001, 2, 3]


def random_term(rng, grouped, depth):
    if depth and rng.random() < 0.4:
        a, b = (random_term(rng, grouped, depth - 1) for _ in "ab")
        shapes = [f"({a} {op} {b})" for op in ("+", "-", "*", "/", "**")]
        shapes += [f"abs({a})", f"(-{a})", f"min({a}, {b})", f"max({a}, {b})", "spearman(g, h)"]
        shapes += [f"count(g > {rng.choice(NUMBERS)} and {random_rule(rng, True, 0)})"] * 3
        return rng.choice([*shapes, *(f"{name}(h)" for name in ("min", "max", "mean", "median"))])
    names = ["x", "x.low", "x.high", "r", "x.p", "half", 'h["g0"]']
    return rng.choice(["g", "h", "g.low", "h", "r"] if grouped else names)


def random_rule(rng, grouped, depth):
    if depth and rng.random() < 0.8:
        a, b = (random_rule(rng, grouped, depth - 1) for _ in "ab")
        over = f"{rng.choice(['all', 'any'])}(h > {rng.choice(NUMBERS)} or {random_rule(rng, True, 0)})"
        return rng.choice([f"({a} and {b})", f"({a} or {b})", f"({a} and not {b})", f"({a} and {over})"])
    right = rng.choice(NUMBERS) if rng.random() < 0.75 else random_term(rng, grouped, 1)
    return f"({random_term(rng, grouped, 1)} {rng.choice(['<', '<=', '>', '>=', '==', '!='])} {right})"


def random_evidence(rng):
    def value(least=-9, most=9, **group):
        pool = [number for number in [*NUMBERS, rng.uniform(-4, 4)] if least <= number <= most]
        low, middle, high = sorted(rng.choices(pool, k=3))
        numbers = {"low": low, "value": middle, "high": high, "p": rng.choice([0, 0.15, 0.5, 1])}
        return Value(group=group, **{key: x for key, x in numbers.items() if rng.random() > 0.07})

    return {
        "half": rng.choice([*NUMBERS, None]),
        "x": [value()],
        "r": [value(0, 1)],
        "g": [value(g=f"g{index}") for index in range(3)],
        "h": [value(-1, 1, g=f"g{index}") for index in range(3)],
    }


def test_no_evidence_refutes_a_proof_of_never(tmp_path, rules=400):
    (tmp_path / "p.yaml").write_text(PLAN.replace("RULE", "x > 0"))
    facts, rng, proofs = facts_of(read_plan(tmp_path / "p.yaml", "p.yaml")[0]), random.Random(0), 0
    evidence = [random_evidence(rng) for _ in range(300)]
    for _ in range(rules):
        rule = random_rule(rng, rng.random() < 0.2, 2)
        claim = claim_of(parse(rule), facts)
        for truth, wanted in ((True, claim), (False, opposite(claim))):
            if not Prover(facts).may_hold(wanted):
                proofs += 1
                for case in rng.sample(evidence, 25):
                    ruling = decide(rule, case)
                    assert truth not in (ruling.truth, *ruling.groups.values()), (rule, case)
    assert proofs > 50


def test_rule_too_big_to_search_is_accepted_quickly(check):
    choices = " and ".join(f"(x * {k} > y or y * {k} > x)" for k in range(2, 200))
    started = time.process_time()
    assert check(f"(r > 2 or r > 3) and {choices} and (r > 2 or r > 3) or x > 0") == []
    assert time.process_time() - started < 2


def units(count):
    return "g: [g0, g1, g2]}", f"g: [g0, g1, g2], item: {[f'i{index}' for index in range(count)]}}}"


def given_test(keys, name="x"):
    old = {"x": "cluster: [item]}\n  y", "g": "cluster: [item]}\n  h"}[name]
    return old, old.replace("}", f", {keys}}}")


@pytest.mark.parametrize(
    ("rule", "edit", "too_few", "enough"),
    [
        ("x.p < 0.05", given_test("test: permutation"), 5, 6),
        ("x.p < 0.05", given_test("test: wilcoxon, alternative: greater"), 4, 5),
        ("any(g.p_adjusted < 0.05)", given_test("test: wilcoxon, adjust: holm", "g"), 6, 7),
        ("any(g.p_adjusted < 0.05)", given_test("test: wilcoxon, adjust: bh", "g"), 5, 6),
        ("x.low > 0", given_test("level: 0.9"), 1, 2),
        ("r.low > 0", ("rate: ok, cluster", "median: s, cluster"), 5, 6),
    ],
)
def test_too_few_units_are_refused_and_one_more_is_not(check, rule, edit, too_few, enough):
    with pytest.raises(PlanError, match=f"the plan gives {too_few} item unit"):
        check(rule, edit, units(too_few))
    (warning,) = check(rule, edit, units(enough))
    assert "percentile interval is too narrow" in warning


def rate_of(rows, keys="rate: ok, cluster: rows"):
    return (
        ("rate: ok, cluster: [item]", keys),
        ("g: [g0, g1, g2]}}", f"g: [g0, g1, g2]}}, rows: {rows}}}"),
        (", interval: percentile", ""),
    )


@pytest.mark.parametrize(
    ("rule", "too_few", "enough", "limit"),
    [("r.low > 0.95", 20, 73, "at most 0.839"), ("r.high < 0.01", 50, 381, "at least 0.0713")],
)
def test_rate_with_too_few_rows_for_its_bound_is_refused(check, rule, too_few, enough, limit):
    with pytest.raises(PlanError, match=limit):
        check(rule, *rate_of(too_few))
    with pytest.raises(PlanError, match="can never move"):
        check(rule, *rate_of(enough - 1))
    assert check(rule, *rate_of(enough)) == []


def test_rate_whose_units_may_average_several_rows_is_only_a_warning(check):
    (warning,) = check("r.low > 0.95", *rate_of(20, "rate: ok, cluster: [item]"))
    assert "if each unit has one yes or no" in warning
    # Six units with 20 rows between them do clear it.
    estimate = Estimate(source="", statistic="rate", columns=["x"], cluster=["item"])
    assert infer(estimate, Design.grid(6), [np.array([14 / 15, 1, 1, 1, 1, 1])]).low > 0.95


@pytest.mark.parametrize(
    ("rule", "statistic", "too_few", "enough"),
    [
        ("r.p < 0.05", "median: s", 3, 4),
        ("r.low > 0", "median: s", 3, 4),
        ("r.p < 0.05", "mean: s, interval: percentile", 3, 4),
        ("r.p < 0.05", "improved: s", 5, 6),
        ("r.low > 0.5", "improved: s", 5, 6),
    ],
)
def test_default_methods_with_too_few_pairs_are_refused(check, rule, statistic, too_few, enough):
    edit = "rate: ok, cluster", f"{statistic}, compare: {{arm: [a, b]}}, cluster"
    with pytest.raises(PlanError, match=f"the plan gives {too_few} item unit"):
        check(rule, edit, units(too_few))
    assert all("too narrow" in warning for warning in check(rule, edit, units(enough)))


def test_more_units_than_the_plan_has_rows_are_refused(check):
    edit = ", g: [g0, g1, g2]}", "}, rows_per_cell: 100"
    with pytest.raises(PlanError, match=r"x\.n is at most 200"):
        check("x.n >= 500", edit)
    assert check("x.n >= 200 and x.n <= 200", edit) == []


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


def test_rows_of_an_existing_file_are_counted_though_no_column_is_read(check, tmp_path):
    (tmp_path / "t.csv").write_text("arm,g,item,s,u,ok\na,g0,i,1,1,1\nb,g0,i,1,1,1\n")
    only_a_count = PLAN[PLAN.index("  x: {from") : PLAN.index("gates:")], "  x: {from: p, count: rows}\n"
    assert check("x.n >= 2", only_a_count) == []
    with pytest.raises(PlanError, match=r"x\.n is at most 2, which is all that t\.csv gives"):
        check("x.n >= 3", only_a_count)


@pytest.mark.parametrize(
    ("rule", "unit"), [("x.n >=", "prompts"), ("r >", "fraction of prompts"), ("x.p <", "alpha")]
)
def test_pure_number_may_have_any_name_but_percent(check, rule, unit):
    edit = "value: 0.15, unit: normalised units", f"value: 0.15, unit: {unit}"
    assert check(f"{rule} normalised", edit) == []
    with pytest.raises(PlanError, match="not a percentage"):
        check(f"{rule} normalised", ("normalised units", "percent"))


def test_estimates_in_different_units_are_a_warning(check):
    (warning,) = check("x > y", ("u: number", "u: {type: number, unit: rating}"))
    assert "x is in nats, but y is in rating" in warning


def test_outcome_that_its_gate_rules_out_is_a_warning(check):
    edit = "a: x > 0,", "a: x > 0.5, b: x < 0,"
    (warning,) = check("x > 0.2", edit)
    assert "outcomes.b: this outcome cannot be reached once gate has passed" in warning
    assert check("x > 0.2", edit, ("'}", "', if_failed: exploratory}")) == []


def test_too_few_resamples_are_refused(check):
    with pytest.raises(PlanError, match="Add resamples"):
        check("x.p < 0.01", given_test("test: permutation, resamples: 100"))


def test_five_rows_an_arm_are_refused_only_once_they_are_known_to_be_pairs(check, tmp_path):
    edits = given_test("test: permutation"), (", g: [g0, g1, g2]}", "}, rows_per_cell: 5")
    assert "if its arms share their units" in check("x.p < 0.05", *edits)[-1]
    table = "arm,g,item,s,u,ok\n" + "".join(
        f"{arm},g0,{arm}{i},no score,1,1\n" for arm in "ab" for i in range(5)
    )
    (tmp_path / "t.csv").write_text(table)
    assert not any("reject" in warning for warning in check("x.p < 0.05", *edits))
    (tmp_path / "t.csv").write_text(table.replace(",b", ",a"))
    with pytest.raises(PlanError, match=r"at least 0\.0625, as t\.csv gives 5 item units in each arm"):
        check("x.p < 0.05", *edits)


@pytest.mark.parametrize("test", ["permutation", "wilcoxon", "mcnemar"])
def test_least_p_is_never_above_what_the_most_extreme_data_gives(test):
    base = Estimate(source="p", statistic="rate", columns=["x"], compare={"arm": ["a", "b"]}, cluster=["u"])
    estimate = replace(base, test=test)
    for count, paired, tied in product((2, 3, 5), (True, False), (True, False)):
        design = Design.grid(count, arms=2, unpaired=() if paired else (0,))
        values = np.concatenate([np.ones(count) if tied else np.linspace(0.5, 1, count), np.zeros(count)])
        if (p := infer(estimate, design, [values]).p) is not None:
            least = least_p(estimate, [Size((count, count), paired, "")])
            assert least == pytest.approx(p) if paired else least <= p + 1e-12


def test_late_table_with_one_unit_does_not_block_an_amendment(lab):
    lab.write("plan.yaml", FILE_PLAN.replace("lift >= min_lift", "lift.low > 0"))
    lab.add()
    lab.write("scores.csv", "arm,prompt,score\nwarm,p,1\nbase,p,0\n")
    assert "will always be unknown" in lab("check", "plan.yaml", expect=2).err
    lab.plan("From a file", "Renamed")
    assert "will always be unknown" in lab.amend().err


def test_checks_import_nothing_heavy(lab):
    lab.plan("lift >= min_lift", "lift.low > 0 and lift.p < 0.05")
    code = "import sys; from prereg.cli import main; main(['check', 'plan.yaml']); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], cwd=lab.root, capture_output=True, text=True)
    assert "can be registered" in done.stdout
    assert not {"numpy", "scipy", "duckdb"} & set(done.stdout.split())


@pytest.mark.parametrize("name", ["starter", "personas", "published"])
def test_real_plans_are_accepted(name):
    folder = shared_studies() if name == "published" else TEMPLATES / name
    for file in folder.rglob("*.yaml"):
        plan, document = read_plan(file, file.name)
        assert all("guards nothing" in warning for warning in check_plan(plan, document, folder))
        document.raise_problems()
