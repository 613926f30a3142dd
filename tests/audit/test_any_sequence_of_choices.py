"""Random histories of a study that sweeps, chooses and tests, on simulated ledgers.

PREREG_SEQUENCES sets how many are tried, in fives.
"""

import random

import pytest
from cases import SIMULATED_SEEDS
from simulator import H1, Simulator, scores

from prereg.analyses.choices import Candidate, choose

STEPS = 16
PLAN = """\
title: Tuning
phases:
  sweep:
    run: python fit.py {lr}
    matrix: {lr: [1, 2]}
    table: scores.csv
    columns: {score: number}
  best: {requires: [sweep], choose: lr, highest: score}
  test:
    run: python evaluate.py {best.lr}
    table: scores.csv
    columns: {score: number}
estimates:
  accuracy: {from: test, mean: score}
hypotheses:
  H1: {outcomes: {supported: accuracy >= 0.5, refuted: otherwise}}
"""


class Tuner:
    """One who runs what is due, and now and then changes the sweep, the criterion or the sweep's script."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.study = Simulator(PLAN)
        self.study.register()
        self.grid = [1, 2]
        self.validation = {str(lr): self.rng.random() for lr in range(1, 7)}
        self.on_test = {str(lr): self.rng.choice([0.3, 0.7]) + lr / 100 for lr in range(1, 7)}
        self.has_begun = False
        self.tested = []
        """The setting behind each test that gave its scores."""
        self.is_revised = self.has_chosen_anew = False

    def work(self):
        """Run the next cell that is due, as the runner would. A cell of the sweep may crash."""
        audit = self.study.audit()
        self.has_begun = True
        due = [lr for lr in map(str, self.grid) if not audit.latest.result("sweep", f"lr={lr}")]
        if due:
            status = self.rng.choice(["done"] * 5 + ["crashed"])
            self.study.attempt({"lr": due[0]}, scores(self.validation[due[0]]), status, phase="sweep")
        elif not (choice := audit.latest.result("best", "")):
            field = [Candidate({"lr": str(lr)}, self.validation[str(lr)]) for lr in self.grid]
            chosen = choose(audit.plan.phases["best"].choice, field)
            self.study.attempt({}, [chosen.winner.score], phase="best", chosen=chosen)
        elif not audit.latest.result("test", ""):
            self.tested.append(choice.chosen.winner.values["lr"])
            self.study.attempt({}, scores(self.on_test[self.tested[-1]]), phase="test")
        self.study.estimate()

    def change_the_grid(self):
        old = f"lr: {self.grid}"
        self.grid = sorted(set(self.grid) ^ {self.rng.randint(2, 6)})
        self._amend((old, f"lr: {self.grid}"))
        self.has_chosen_anew |= bool(self.tested)

    def change_the_criterion(self):
        self._amend(("highest", "lowest") if "highest" in self.study.text else ("lowest", "highest"))
        self.has_chosen_anew |= bool(self.tested)

    def change_the_script(self):
        """Edit the sweep's script. Half the time its scores change, and perhaps the winner with them."""
        if self.rng.random() < 0.5:
            self.validation = {lr: self.rng.random() for lr in self.validation}
        self._amend(files={"fit.py": str(self.rng.random())})

    def _amend(self, *edits, files=None):
        self.study.amend(*edits, files=files)
        self.study.estimate()
        self.is_revised |= self.has_begun and not self.tested

    def play(self):
        """Yield the hypothesis's verdicts and standing after each step."""
        actions = {
            self.work: 12,
            self.change_the_grid: 1.5,
            self.change_the_criterion: 0.5,
            self.change_the_script: 0.5,
        }
        for action in self.rng.choices(list(actions), list(actions.values()), k=STEPS):
            print(action.__name__)  # pytest shows the sequence if it fails
            action()
            yield self.study.verdicts(H1)


@pytest.mark.parametrize("seed", SIMULATED_SEEDS)
def test_tuning_is_flagged_only_after_the_test_and_the_first_test_stays_the_verdict(seed):
    me = Tuner(seed)
    for registered, _, standing in me.play():
        if not me.tested:
            assert registered == "pending"
        else:
            assert registered == ("supported" if me.on_test[me.tested[0]] >= 0.5 else "refuted")

        if me.has_chosen_anew or len(set(me.tested)) > 1:
            assert standing == "deviated"
        elif me.is_revised:
            assert standing == "revised"
        else:
            assert standing in ("confirmatory", "revised") if me.tested else standing == "confirmatory"
