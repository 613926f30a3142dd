"""Random histories around a held-out set, on simulated ledgers and through the command line.

PREREG_SEQUENCES sets how many are tried: so many real ones, and five times as many simulated.
"""

import os
import random

import pytest
from cases import SIMULATED_SEEDS
from simulator import SEALED_PLAN, Simulator, scores

from prereg.audit.readiness import cell_blockers
from prereg.registry.format.records import Override

COUNT = int(os.environ.get("PREREG_SEQUENCES", 2))
STEPS = 20
ENDINGS = [("done", 20)] * 4 + [("crashed", rows) for rows in (0, 1, 8, 20)] + [("preempted", 8)]


class Player:
    """One who obeys the runner. A method is a number, and each gives scores of its own."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.budget = self.rng.choice([1, 2])
        self.study = Simulator(SEALED_PLAN.replace("test.csv", f"{{files: test.csv, looks: {self.budget}}}"))
        self.study.register()
        self.lineages = [self.study.lineage]
        self.method = 0
        self.seen = {"base": set(), "warm": set()}
        """The plans and methods whose whole scores each arm has shown, which prereg has no part in."""

    def attempt(self):
        """Run an arm that is not finished, and return whether the runner would have let it."""
        audit = self.study.audit()
        arms = [arm for arm in self.seen if not audit.latest.result("scores", f"arm={arm}")]
        if not arms:
            return True
        arm = self.rng.choice(arms)
        if cell_blockers(audit, "scores", f"arm={arm}"):
            return False
        status, count = self.rng.choice(ENDINGS)
        print(arm, self.method, status, count)  # pytest shows the sequence if it fails
        self.study.attempt(arm, scores(0.3 * (arm == "warm"), self.method)[:count], status)
        self.study.estimate()
        if status == "done":
            self.seen[arm].add((self.study.lineage, self.method))
        return True

    def repair(self):
        """Edit the script so that it gives the same scores, if its last attempt failed."""
        attempts = list(self.study.audit().replay.attempts.values())
        if not attempts or attempts[-1].status != "done":
            print("repair")
            self.study.amend(files={"score.py": str(self.rng.random())})

    def reword(self):
        self.study.amend(("title: ", "title: More "))

    def tune(self):
        print("tune")
        self.method += 1
        self.study.amend(files={"score.py": str(self.rng.random())})

    def register_a_copy(self):
        print("a new plan")
        old = self.study.text.partition("files: ")[2].partition(",")[0]
        new = f"copy{len(self.lineages)}.csv"
        self.lineages.append(self.study.register((old, new), files={new: "test.csv"}))

    def override(self):
        audit = self.study.audit()
        if not audit.held_sets[0].looks.allows_a_look(audit.lineage, "test"):
            print("override")
            self.study.append(Override(lineage=self.study.lineage, held_out="test", reason="r"))

    def play(self, actions):
        for action in self.rng.choices(list(actions), list(actions.values()), k=STEPS):
            yield action()

    def looks(self):
        return len(self.study.audit().held_sets[0].looks.looks)

    def flags(self):
        flags = [flag for lineage in self.lineages for flag in self.study.audit(lineage).flags]
        return [flag for flag in flags if flag.kind in ("look", "override")]


@pytest.mark.parametrize("seed", SIMULATED_SEEDS)
def test_every_method_that_showed_its_scores_is_counted_and_those_beyond_the_budget_are_flagged(seed):
    me = Player(seed)
    for _ in me.play({me.attempt: 9, me.tune: 2, me.repair: 1, me.register_a_copy: 1, me.override: 2}):
        assert me.looks() >= max(map(len, me.seen.values()))
        assert len(me.flags()) == max(0, me.looks() - me.budget)


@pytest.mark.parametrize("seed", SIMULATED_SEEDS)
def test_crashes_and_repairs_are_never_blocked_and_stay_one_look(seed):
    me = Player(seed)
    for was_let in me.play({me.attempt: 5, me.repair: 4, me.reword: 1}):
        assert was_let is not False and me.looks() <= 1 and not me.study.audit().flags


SCORE = """\
import os, sys
for row in open(sys.argv[1]):
    pass
print(os.environ["PREREG_OUT"], METHOD, file=open(os.environ["CALLS"], "a"))
rows = [f"{item},{(item + METHOD) ** 2 % 23}\\n" for item in range(20)]
open(os.environ["PREREG_OUT"] + "/t.csv", "w").write("item,gain\\n" + "".join(rows))
"""
PLAN = """\
title: T
phases:
  final: {run: python score.py FILE, table: t.csv, columns: {item: text, gain: number}}
estimates: {gain: {from: final, mean: gain}}
hypotheses: {H: {outcomes: {supported: gain > 0, refuted: otherwise}}}
"""


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(COUNT))
def test_no_copy_plan_smoke_run_or_reset_reads_the_set_without_a_look(lab, seed):
    rng = random.Random(seed)
    start = lab.git("rev-parse", "HEAD").strip()
    entry = None
    for method in range(6):
        if rng.random() < 0.3:
            lab.git("reset", "-q", "--hard", start)
        file = f"copy{rng.randrange(3)}.txt"
        text = PLAN.replace("FILE", file)
        if entry is None or rng.random() < 0.6:
            text = text.replace("{run:", "{opens: test, run:") + f"held_out: {{test: {file}}}\n"
        rows = [f"row {number} of those that are held out\n" for number in range(12)]
        lab.write(file, "".join(rng.sample(rows, len(rows)) if rng.random() < 0.5 else rows))
        lab.write("plan.yaml", text)
        lab.write("score.py", SCORE.replace("METHOD", str(method)))
        amends = ["--amends", entry, "--reason", "r"] if entry and rng.random() < 0.5 else []
        entry = lab("add", "entry", "plan.yaml", "--json", *amends).json["lineage"]
        if rng.random() < 0.4:
            lab("add", "override", "--entry", entry, "--held-out", "test", "--reason", "r", expect=None)
        smoke = ["--smoke"] if method and rng.random() < 0.3 else []
        assert lab.run(*smoke, entry=entry, expect=None).code in (0, 3, 4)

        audits = lab("audit", "--json", "--no-diagnostics").json
        [first] = [audit for audit in audits if audit["entry"] == "1"]
        assert len(first["held_out"]["test"]["looks"]) == len(lab.calls)
        flagged = [item["kind"] for audit in audits for item in audit["deviations"] if item["flagged"]]
        assert flagged.count("override") + flagged.count("look") == len(lab.calls) - 1
