"""A label that never reaches the work, and runs that a query pools, are found before launch."""

import pytest

from prereg.errors import PlanError
from prereg.registry.checks.prelaunch import check_plan
from prereg.registry.registration import read_plan

FUNCTIONS = """\
def by_arm(arm="base"): ...
def by_condition(condition="base", seed=0): ...
def by_anything(**labels): ...
@cached
def decorated(): ...
"""
ARMS = "matrix: {arm: [base, warm]}"
TABLE = "table: s.csv, columns: {item: text, score: number}"
COLUMNS = "columns: {item: text, score: number}"
SEEDS = f"run: 'score {{arm}}', matrix: {{arm: [base, warm], seed: [1, 2, 3]}}, {TABLE}"


@pytest.fixture
def check_phases(tmp_path):
    def run(cluster="[item]", **phases):
        lines = ["title: No harm", "phases:", *(f"  {name}: {{{keys}}}" for name, keys in phases.items())]
        lift = f"from: scores, mean: score, compare: {{arm: [warm, base]}}, cluster: {cluster}"
        (tmp_path / "p.yaml").write_text("\n".join([*lines, f"estimates: {{lift: {{{lift}}}}}"]))
        (tmp_path / "f.py").write_text(FUNCTIONS)
        plan, document = read_plan(tmp_path / "p.yaml", "p.yaml")
        warnings = check_plan(plan, document, tmp_path)
        document.raise_problems()
        return warnings

    return run


@pytest.mark.parametrize(
    "scores",
    [
        f"run: score, {ARMS}, {TABLE}",
        f"run: 'score $arm', {ARMS}, {TABLE}",
        f"run: 'score {{arm.lr}}', matrix: {{arm: {{base: {{lr: 1}}, warm: {{lr: 1}}}}}}, {TABLE}",
        f"run: 'score {{size}}', matrix: {{arm: [base, warm], size: [s, m]}}, {TABLE}",
        f"file: s.csv, {ARMS}, {COLUMNS}",
        f"call: 'f.py:by_condition', with: {{condition: base}}, {ARMS}, {COLUMNS}",
        f"call: 'f.py:by_arm', with: {{arm: base}}, {ARMS}, {COLUMNS}",
        f"call: 'f.py:by_anything', with: {{arm: base}}, {ARMS}, {COLUMNS}",
        f"requires: [rows], sql: 'SELECT * FROM rows', {ARMS}, {COLUMNS}",
    ],
)
def test_arms_that_do_the_same_work_are_refused(check_phases, scores):
    with pytest.raises(PlanError, match="scores does the same work for warm as for base"):
        check_phases(rows=f"run: rows, {TABLE}", scores=scores)


@pytest.mark.parametrize(
    "scores",
    [
        f"run: 'score {{arm}}', {ARMS}, {TABLE}",
        f"run: 'score {{arm.lr}}', matrix: {{arm: {{base: {{lr: 1}}, warm: {{lr: 2}}}}}}, {TABLE}",
        f"run: 'score {{lr}}', cells: [{{arm: base, lr: 1}}, {{arm: warm, lr: 2}}], {TABLE}",
        f"run: score, {ARMS}, table: '{{arm}}.csv', {COLUMNS}",
        f"run: score, requires: [train], {ARMS}, {TABLE}",
        f"call: 'f.py:by_arm', {ARMS}, {COLUMNS}",
        f"call: 'f.py:by_condition', with: {{condition: '{{arm}}'}}, {ARMS}, {COLUMNS}",
        f"call: 'f.py:by_anything', {ARMS}, {COLUMNS}",
        f"call: 'f.py:decorated', {ARMS}, {COLUMNS}",
    ],
)
def test_arms_that_differ_in_any_way_are_accepted(check_phases, scores):
    assert check_phases(train=f"run: 'train {{arm}}', {ARMS}", scores=scores) == []


@pytest.mark.parametrize(
    "scores",
    [
        f"requires: [train], run: score, {ARMS}, {TABLE}",
        "requires: [train], sql: 'SELECT arm, item, score FROM train'",
    ],
)
def test_label_that_an_earlier_phase_ignores_is_a_warning(check_phases, scores):
    [warning] = check_phases(train=f"run: train, {ARMS}, {TABLE}", scores=scores)
    assert "does the same work for warm as for base" in warning


def test_seeds_that_a_query_pools_are_a_warning_however_far_up(check_phases):
    [warning] = check_phases(
        runs=SEEDS,
        means="requires: [runs], sql: 'SELECT arm, item, avg(score) AS score FROM runs GROUP BY ALL'",
        scores="requires: [means], sql: 'SELECT * FROM means'",
    )
    assert "the query behind scores leaves out seed" in warning


@pytest.mark.parametrize(
    ("query", "cluster"),
    [
        ("SELECT * FROM runs", "[seed, item]"),
        ("SELECT arm, item, score FROM runs WHERE seed = 1", "[item]"),
        ("SELECT arm, avg(score) AS score FROM runs GROUP BY arm, seed", "rows"),
    ],
)
def test_query_that_keeps_or_picks_its_seeds_is_accepted(check_phases, query, cluster):
    assert check_phases(cluster, runs=SEEDS, scores=f"requires: [runs], sql: '{query}'") == []
