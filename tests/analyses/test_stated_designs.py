"""The design that a plan states is held against its table."""

import numpy as np
import pytest
from analyses.tables import apart, compared, numbers, stacked, value
from pytest import approx
from scipy import stats

RNG = np.random.default_rng(18)


def without(columns, is_dropped):
    return {name: np.array(values)[~is_dropped] for name, values in columns.items()}


def test_units_that_one_arm_lacks_are_missing():
    columns = stacked(a=RNG.normal(size=60), b=RNG.normal(size=60))
    thinned = without(columns, np.arange(120) < 45)
    found = compared(thinned)
    assert (found.value, found.missing) == (None, 45)
    assert found.note.startswith("45 of 60 item units for arm=a are missing")
    allowed = compared(thinned, max_missing=0.75)
    assert allowed.missing == 45 and allowed.low == approx(compared(thinned, old=True).low)
    assert numbers(compared(thinned, unpaired="item")) == approx(numbers(compared(apart(thinned))))


def test_items_that_each_run_drops_for_itself_are_missing():
    columns = stacked(a=RNG.normal(size=(3, 30)), b=RNG.normal(size=(3, 30)))
    is_dropped = (np.array(columns["arm"]) == "a") & (np.array(columns["item"]) % 3 == columns["run"])
    found = compared(without(columns, is_dropped), cluster=["run", "item"])
    assert found.value is None and found.note.startswith("30 of 90 pairs of run and item for arm=a")


def test_four_arms_may_be_paired_in_one_column_only():
    arm, site, item = np.indices((2, 2, 10)).reshape(3, -1)
    columns = {"arm": arm, "site": site, "item": item + 10 * site, "x": RNG.normal(size=40)}
    found = value(columns, mean="x", compare={"arm": [0, 1], "site": [0, 1]}, cluster="item")
    assert found.low is not None and not found.missing


@pytest.mark.parametrize("cluster", ["item", "rows"])
def test_one_unit_an_arm_decides_nothing(cluster):
    columns = stacked(a=[1.0], b=[0.0])
    assert compared(columns, cluster).value is None
    assert compared(columns, cluster, old=True).value == 1


def test_rows_of_repeated_units_give_no_interval():
    columns = {"prompt": np.arange(200) // 10, "sample_id": range(200), "x": RNG.normal(size=200)}
    found = value(columns, mean="x", cluster="rows")
    assert (found.value, found.low, found.p) == (approx(columns["x"].mean()), None, None)
    assert "cluster: [prompt]" in found.note
    assert value(columns, mean="x", cluster="rows", fixed="prompt").design.endswith("with prompt fixed")
    assert value(columns, mean="x", cluster="rows", fixed="prompt").low is not None


def test_items_that_are_numbered_afresh_in_each_task_or_seldom_repeat_are_independent():
    x = RNG.normal(size=200)
    by_task = {"task": np.arange(200) // 50, "doc_id": np.arange(200) % 50, "x": x}
    one_twice = {"prompt": np.arange(200).clip(max=198), "x": x}
    for columns in (by_task, one_twice):
        assert value(columns, mean="x", cluster="rows").low is not None


def test_a_table_that_was_appended_twice_gives_no_interval():
    found = value({"x": np.tile(RNG.normal(size=30), 2)}, mean="x", cluster="rows")
    assert found.low is None and "occurs 2 times" in found.note
    assert value({"x": [True, False] * 20}, rate="x", cluster="rows").low is not None


@pytest.mark.parametrize("base_run", [0, 7, None])
def test_a_fixed_model_is_subtracted_from_every_run(base_run):
    tuned, base = RNG.normal(size=(4, 25)), RNG.normal(size=25)
    columns = stacked(a=tuned, b=base)
    columns["run"][100:] = [base_run] * 25
    found = compared(columns, ["run", "item"], fixed={"arm": "b"})
    assert numbers(found) == approx(
        numbers(value(stacked(a=tuned - base), mean="x", cluster=["run", "item"]))
    )
    assert "cluster: [seed, item]" in compared(columns, "run", fixed={"arm": "b"}).note
    scores = {
        "arm": [*"aaaab"],
        "run": [0, 1, 2, 3, base_run],
        "x": [*tuned.mean(axis=1).tolist(), float(base.mean())],
    }
    by_run = compared(scores, "run", fixed={"arm": "b"})
    assert (by_run.low, by_run.high) == approx(
        stats.ttest_1samp(tuned.mean(axis=1) - base.mean(), 0).confidence_interval()
    )


def test_cross_validation_gets_nadeau_and_bengios_correction():
    first, second = RNG.normal(size=(2, 3, 5))
    gains = (first - second).ravel()
    error = np.sqrt((1 / 15 + 1 / 4) * gains.var(ddof=1))
    found = compared(stacked(a=first, b=second), ["run", "item"], folds=5)
    assert (found.low, found.high) == approx(stats.t.interval(0.95, 14, gains.mean(), error))
    assert found.method == "Nadeau–Bengio corrected t"


def test_two_runs_against_ten_each_keep_their_own_t():
    few, many = np.array([0.0, 0.1]), RNG.normal(size=10)
    half = np.hypot(stats.t.ppf(0.975, 1) * stats.sem(few), stats.t.ppf(0.975, 9) * stats.sem(many))
    found = compared(stacked(a=few, b=many), "rows")
    assert found.high - found.value == approx(half) and "Banerjee" in found.method


@pytest.mark.parametrize("statistic", ["pearson", "spearman", "kendall"])
def test_rounding_noise_has_no_correlation(statistic):
    y = np.arange(1.0, 9.0)
    for noise in ((y + 0.1) - y, np.where(y > 4, np.nextafter(np.float32(0.3), 1), np.float32(0.3))):
        assert value({"x": noise.astype(float), "y": y}, **{statistic: ["x", "y"]}).value is None
