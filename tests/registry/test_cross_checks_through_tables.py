"""A cross-check stays one in whichever table its measure turns up, and marks no other measure."""

import pytest
from cases import slow_except

PLAN = """\
title: Warmth
phases:
  scores:
    run: python score.py base
    table: scores.csv
    columns: {prompt: text, score: number, judge: number}
  other: {run: python probe.py, table: answers.csv, columns: {prompt: text, judge: number}}
  first: {requires: [scores, other], sql: "QUERY"}
  second: {requires: [first], sql: SELECT x AS y FROM first}
estimates:
  judged: {from: scores, mean: judge}
  level: {from: second, mean: y}
cross_checks: [judged]
gates:
  warm: {pass: level > 0}
"""


QUERIES_OF_THE_JUDGE = [
    "SELECT judge AS x FROM scores",
    "SELECT prompt, avg(score + JUDGE) AS x FROM scores GROUP BY prompt",
    "SELECT judge AS j, j + 1 AS x FROM scores",
    "WITH a(p, x) AS (SELECT prompt, judge FROM scores) SELECT * FROM a",
    "SELECT * RENAME (judge AS x) FROM scores",
    "SELECT score AS x FROM (SELECT * REPLACE (judge AS score) FROM scores)",
    "SELECT score AS x FROM scores UNION ALL SELECT judge FROM scores",
    "SELECT score AS x FROM scores UNION ALL BY NAME SELECT 1 AS z, judge AS x FROM scores",
    "SELECT (SELECT max(judge) FROM scores) AS x FROM other",
    "SELECT count(*) AS x FROM (FROM scores WHERE judge > 3)",
    "SELECT score AS x FROM scores ORDER BY judge LIMIT 5",
    "SELECT rank() OVER w AS x FROM scores WINDOW w AS (ORDER BY judge)",
    "SELECT value AS x FROM (UNPIVOT scores ON judge)",
    "SELECT s.judge AS x FROM (SELECT scores AS s FROM scores)",
    "SELECT unnest({'x': judge}) AS ignored FROM scores",
    "SELECT score AS x FROM scores UNION BY NAME SELECT COLUMNS('jud.*') AS x FROM scores",
    "SELECT #3 AS x FROM scores",
    "SELECT COLUMNS('jud.*') AS x FROM scores",
    "SELECT u.x FROM scores, unnest([judge]) AS u(x)",
    "SELECT judge AS x FROM query_table('scores')",
    "SELECT judge_1 AS x FROM (SELECT other.judge, scores.judge FROM other, scores)",
]


@pytest.mark.parametrize("query", slow_except(QUERIES_OF_THE_JUDGE, *QUERIES_OF_THE_JUDGE[:5]))
def test_a_query_does_not_shed_the_mark(lab, query):
    lab.write("plan.yaml", PLAN.replace("QUERY", query))
    assert "level is a cross-check" in lab.add(expect=2).err


QUERIES_OF_THE_SCORE = [
    "SELECT score AS x, judge FROM scores ORDER BY judge",
    "SELECT score AS x FROM (SELECT DISTINCT * FROM scores WHERE prompt <> 'a')",
    "SELECT o.judge AS x, s.judge FROM scores s JOIN other o USING (prompt)",
    "SELECT judge AS x FROM (SELECT * EXCLUDE (judge), score AS judge FROM scores)",
    "WITH a AS (SELECT prompt, avg(score) AS x, avg(judge) FROM scores GROUP BY ALL) FROM a",
    "SELECT count(*) AS x FROM scores",
    "SELECT unnest([score, -score]) AS x, unnest([judge, -judge]) AS j FROM scores",
    "SELECT score AS x FROM (SELECT * FROM scores, unnest([judge]) AS u(j))",
    "SELECT score AS x, COLUMNS('jud.*') FROM scores",
]


@pytest.mark.parametrize("query", slow_except(QUERIES_OF_THE_SCORE, *QUERIES_OF_THE_SCORE[:3]))
def test_another_measure_in_the_same_query_may_bind(lab, query):
    lab.write("plan.yaml", PLAN.replace("QUERY", query))
    assert "Registered entry 1" in lab.add().out


@pytest.mark.parametrize(("column", "code"), [("judge", 2), ("score", 0)])
def test_a_mark_on_a_querys_column_is_also_on_the_column_that_it_came_from(lab, column, code):
    lab.write("plan.yaml", PLAN.replace("QUERY", "SELECT judge AS x FROM scores WHERE score > 0"))
    lab.plan("mean: judge", f"mean: {column}")
    lab.plan("[judged]", "[level]")
    lab.plan("level > 0", "judged > 0")
    assert ("judged is a cross-check" in lab.add(expect=code).err) == bool(code)


def test_renaming_the_phase_does_not_shed_the_mark(lab):
    plan = PLAN.replace("QUERY", "SELECT score AS x FROM scores")
    lab.write("plan.yaml", plan)
    lab.add()
    lab.write("plan.yaml", plan.replace("scores", "rated").replace("cross_checks: [judged]\n", ""))
    lab.plan("level > 0", "judged > 0")
    assert "judged is a cross-check" in lab.amend(expect=2).err


PICKING = """\
title: Warmth
phases:
  scores:
    run: python score.py base
    table: scores.csv
    columns: {prompt: text, score: number, judge: boolean, long: boolean}
  kept: {requires: [scores], sql: "SELECT score, judge AS liked, long FROM scores"}
estimates:
  judged: {from: scores, mean: judge}
  level: {from: scores, mean: score}
cross_checks: [judged]
gates:
  warm: {pass: level > 0}
"""


@pytest.mark.parametrize(
    ("rows", "code"),
    [
        ("from: scores, where: {judge: true}", 2),
        ("from: kept, where: {liked: true}", 2),
        ("from: scores, compare: {judge: [true, false]}", 2),
        ("from: kept, where: {long: true}", 0),
    ],
)
def test_a_cross_check_may_not_pick_an_estimates_rows(lab, rows, code):
    lab.write("plan.yaml", PICKING.replace("from: scores, mean: score", f"{rows}, mean: score"))
    assert ("level is a cross-check" in lab.add(expect=code).err) == bool(code)


def test_the_classes_that_a_cross_check_tells_apart_may_still_be_compared(lab):
    lab.write("plan.yaml", PICKING.replace("mean: score", "mean: score, compare: {long: [true, false]}"))
    lab.plan("mean: judge", "kappa: [judge, long]")
    lab.add()


@pytest.mark.parametrize(
    ("requires", "rule", "doubts"),
    [
        ("kept", "level > 0", [{"kind": "cross_check", "subject": "final", "names": ["judge"]}]),
        ("kept", "level > 0 and plain > 0", []),
        ("", "level > 0", []),
    ],
)
def test_a_command_that_is_given_a_cross_check_is_told_beside_the_gate(lab, requires, rule, doubts):
    final = f"{{requires: [{requires}], run: python probe.py, table: answers.csv, columns: {{x: number}}}}"
    lab.write("plan.yaml", PICKING.replace("estimates:", f"  final: {final}\nestimates:"))
    lab.plan("  level:", "  level: {from: final, mean: x}\n  plain:")
    lab.plan("level > 0", rule)
    lab.add()
    assert lab.audit()["gates"]["warm"]["doubts"] == doubts
