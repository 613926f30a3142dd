"""The manual's three-stage design holds its error rate, and saves what `power` says that it does."""

import numpy as np
import pytest
from lab import prereg
from manual import blocks
from scipy import stats

from prereg.power import analysis

pytestmark = pytest.mark.slow

PLAN = blocks("docs/how-to/stages.md", "yaml")[0]
NO_FUTILITY = ("    futility: lift.high < min_lift\n", "")


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    monkeypatch.setattr(analysis, "needed_sizes", lambda *_: [])

    def run(options, *edits):
        text = PLAN
        for old, new in edits:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "p.yaml").write_text(text)
        return prereg(tmp_path, "power", "p.yaml", "--json", *options.split()).json

    return run


def by_scipy(effect, sizes):
    """Return the chance of success and the mean saving of t tests at a third of 0.05, with no futility."""
    draws = np.random.default_rng(1).normal(effect, 1, (20_000, sizes[-1]))
    successes = []
    for size in sizes:
        successes.append(
            stats.ttest_1samp(draws[:, :size], 0, axis=1, alternative="greater").pvalue < 0.025 / 3
        )
    used = np.select(successes, sizes, sizes[-1])
    return np.any(successes, axis=0).mean(), 1 - used.mean() / sizes[-1]


def test_three_stages_hold_the_error_rate_and_save_a_third_of_the_cells(simulate):
    answer = simulate("--effect lift=0.8 --sd lift=1 --simulations 3000", NO_FUTILITY)
    chance, saving = by_scipy(0.8, [9, 18, 27])
    hypothesis = answer["hypotheses"]["H1"]
    assert hypothesis["null"]["supported"]["share"] <= 0.025
    assert hypothesis["effect"]["supported"]["share"] == pytest.approx(chance, abs=0.02)
    assert answer["stages"]["effect"]["saving"]["share"] == pytest.approx(saving, abs=0.02)
    assert answer["stages"]["effect"]["saving"]["share"] > 1 / 3


@pytest.mark.parametrize("cluster", ["[item]", "rows"])
def test_stages_of_batches_add_items(simulate, cluster):
    batches = ("over: seed", "over: batch"), ("      seed: [", "      batch: ["), ("{seed}", "{batch}")
    items = ("{accuracy: number}", "{item: text, accuracy: number}\n    expect: {rows_per_cell: 4}")
    # An effect of 0.3 on differences with a spread of 1: two unpaired arms each have 1 / √2 of that.
    spread = 1 if cluster == "[item]" else 0.5**0.5
    options = f"--effect lift=0.3 --sd lift={spread} --simulations 600"
    answer = simulate(options, NO_FUTILITY, *batches, items, ("cluster: [seed]", f"cluster: {cluster}"))
    _, saving = by_scipy(0.3, [36, 72, 108])
    assert answer["stages"]["effect"]["saving"]["share"] == pytest.approx(saving, abs=0.04)


def test_an_early_stage_draws_on_all_of_a_pilot_whose_units_differ_in_size(simulate, tmp_path):
    """The pilot's first seeds gain and its last lose. A stage that took only the first would succeed."""
    lines = ["arm,seed,accuracy"]
    for seed, gain in enumerate(np.linspace(2, -2, 30)):
        lines += [f"new,{seed},{gain}", f"old,{seed},0"] * (1 + seed % 2)
    (tmp_path / "pilot.csv").write_text("\n".join(lines))
    answer = simulate("--pilot scores=pilot.csv --simulations 200", NO_FUTILITY)
    assert answer["hypotheses"]["H1"]["null"]["supported"]["share"] < 0.07
