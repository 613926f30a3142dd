"""Random histories on simulated ledgers, which cost so little that many more can be tried.

PREREG_SEQUENCES sets how many are tried, in fives.
"""

import random

import pytest
from cases import SIMULATED_SEEDS
from simulator import GATE, Simulator, scores

STEPS = 14
ENDINGS = [("done", 20)] * 6 + [("crashed", rows) for rows in (0, 1, 2, 20)] + [("preempted", 8)]
SWAPS = [("0.15", "0.01"), ("seed: 1", "seed: 2"), ("min_lift", "bar"), ("Warmth", "Kindness")]
SWAPS += [("{arm}\n", "{arm} --batch 2\n"), ("[base, warm]", "[base, warm, cold]")]


class Player:
    """One whose scripts give the same rows every time if they are honest, and otherwise what luck brings."""

    def __init__(self, seed, is_honest):
        self.rng, self.is_honest = random.Random(seed), is_honest
        self.study = Simulator()
        self.study.register()
        self.saw_it_fall_short = False
        self.registered, self.flags = "pending", set()
        self.has_kept = False

    def attempt(self):
        arm = self.rng.choice(["base", "warm"])
        status, count = self.rng.choice(ENDINGS)
        level, draw = (0.3, 0) if self.is_honest else (self.rng.choice([0.05, 0.3]), self.rng.randrange(2))
        print(arm, level, draw, status, count)  # pytest shows the sequence if it fails
        rows = scores(level, 3 * draw) if arm == "warm" else scores(0, draw)
        self.study.attempt(arm, rows[:count], status)
        self.study.estimate()
        if self.has_kept and status == "done":
            self.flags = set()  # A kept cell that gives its rows again has been reproduced after all.
        if arm == "warm" and count >= 2 and level == 0.05 and "0.15" in self.study.text:
            self.saw_it_fall_short = True

    def edit_the_plan(self):
        one, other = self.rng.choice(SWAPS[1:] if self.is_honest else SWAPS)
        edit = (other, one) if other in self.study.text else (one, other)
        print(edit)
        self.study.amend(edit)
        self.study.estimate()

    def edit_the_script(self):
        keeps = not self.is_honest and self.rng.random() < 0.3
        print("edit", keeps)
        self.has_kept |= keeps
        self.study.amend(files={"score.py": str(self.rng.random())}, keep=["scores"] * keeps)
        self.study.estimate()

    def play(self):
        """Yield the gate's verdicts after each step, having checked that nothing was taken back."""
        actions = {self.attempt: 5, self.edit_the_plan: 2, self.edit_the_script: 1}
        for action in self.rng.choices(list(actions), list(actions.values()), k=STEPS):
            action()
            registered, current, standing = self.study.verdicts(GATE)
            flags = {(flag.kind, flag.record.hash) for flag in self.study.audit().flags}
            assert self.registered in ("pending", registered)
            assert self.flags <= flags
            self.registered, self.flags = registered, flags
            yield registered, current, standing


@pytest.mark.parametrize("seed", SIMULATED_SEEDS)
def test_a_pass_after_scores_that_fell_short_is_never_confirmatory(seed):
    me = Player(seed, is_honest=False)
    for registered, current, standing in me.play():
        is_suspect = me.saw_it_fall_short and "passed" in (registered, current)
        if is_suspect or current not in (registered, "pending"):
            assert standing != "confirmatory"


@pytest.mark.parametrize("seed", SIMULATED_SEEDS)
def test_work_that_gives_the_same_rows_is_never_flagged(seed):
    me = Player(seed, is_honest=True)
    for _ in me.play():
        assert not me.flags
