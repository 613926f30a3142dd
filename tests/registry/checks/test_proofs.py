"""What the prover calls impossible never happens, and it gives up in time."""

import random
import time

from registry.checks.plans import PLAN

from prereg.analyses.estimate import Value
from prereg.analyses.rules.prover import Prover
from prereg.analyses.rules.ruling import decide
from prereg.analyses.rules.statements import opposite, statement_of
from prereg.analyses.rules.syntax import parse
from prereg.registry.checks.plan_rules import facts_of
from prereg.registry.registration import read_plan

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
        claim = statement_of(parse(rule), facts)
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
