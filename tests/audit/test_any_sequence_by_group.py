"""Random sequences of a long study's commands: smoke runs, hot-fixes, added arms, voids and adoption.

PREREG_SEQUENCES sets how many are tried. Every second one has git branches.
"""

import json
import os
import random

import pytest
from branches import Branching, decisions

SEEDS = range(int(os.environ.get("PREREG_SEQUENCES", 2)))
STEPS = 18
PHASES = ["fingerprint", "train", "check", "measure"]
# `measure` reports the score of its family's check, so the test knows whether it should have started.
SCRIPT = """\
import os, pathlib, random, sys
phase, family, arm = sys.argv[1:]
assert "CRASH" not in os.environ
is_smoke, luck = "PREREG_SMOKE" in os.environ, float(os.environ.get("LUCK", 0))
score = (arm != "base") if phase == "measure" else LEVEL_OF_B if family == "b" else 1
score += luck + random.Random(str(sys.argv)).random() / 100
if phase == "measure":
    checked = pathlib.Path(os.environ["PREREG_IN_CHECK"], "t.csv")
    if not is_smoke:
        print(family, arm, checked.read_text().split()[1].split(",")[-1], file=open(os.environ["CALLS"], "a"))
text = f"x\\n{score}\\n" if phase in ("check", "measure") else TOKENS
pathlib.Path(os.environ["PREREG_OUT"], "t.csv").write_text(text)
sys.exit(int(os.environ.get("EXIT", 0)))
"""
CHOICES = {
    "threshold": [0.5, -0.5],
    "families": [["a", "b"], ["a", "b", "c"]],
    "arms": [["warm"], ["warm", "cold"]],
    "level_of_b": [0, 1],
    "tokens": ["abc", "xyz"],
    "idle_lines": [0, 1, 2],
    "conclusion": ["A", "B"],
}


def plan_of(k):
    by_family = {"family": k["families"]}
    by_arm = {**by_family, "arm": ["base", *k["arms"]]}
    table = {"table": "t.csv", "columns": {"x": "number"}}
    return {
        "title": "t",
        "adopt": k["adopt"],
        "phases": {
            "fingerprint": {"run": "python s.py fingerprint - -"},
            "train": {"run": "python s.py train {family} -", "matrix": by_family},
            "check": {
                "run": "python s.py check {family} -",
                "matrix": by_family,
                "requires": ["train"],
                **table,
            },
            "measure": {
                "run": "python s.py measure {family} {arm}",
                "matrix": by_arm,
                "requires": ["check", "works"],
                **table,
            },
        },
        "estimates": {
            "level": {"from": "check", "mean": "x", "by": ["family"]},
            "effect": {
                "from": "measure",
                "mean": "x",
                "by": ["family"],
                "compare": {"arm": k["arms"]},
                "against": "base",
            },
        },
        "gates": {"works": {"pass": f"level > {k['threshold']}", "conclusion": k["conclusion"]}},
        "hypotheses": {"H": {"outcomes": {"yes": "effect > 0.5", "no": "otherwise"}}},
    }


class Researcher(Branching):
    first_phase = "train"

    def __init__(self, lab, seed):
        self.lab, self.rng = lab, random.Random(seed)
        self.knobs = {"adopt": [], **{knob: values[0] for knob, values in CHOICES.items()}}
        self.begin()

    def begin(self):
        self.write()
        self.entry = self.lab("add", "entry", "plan.yaml", "--json").json["entry"]
        self.overridden, self.registered, self.flags = [], {}, []
        self.check_the_audit()

    def write(self):
        k = self.knobs
        self.lab.write("plan.yaml", json.dumps(plan_of(k), indent=1))
        constants = f"LEVEL_OF_B, TOKENS = {k['level_of_b']}, {k['tokens']!r}\n"
        self.lab.write("s.py", constants + SCRIPT + "pass\n" * k["idle_lines"])

    def do(self, *command, **variables):
        print(*command, variables)  # pytest shows the sequence if it fails
        before = len(self.lab.calls)
        if command[0] == "run":
            ran = self.lab.run(*command[1:], entry=self.entry, expect=None, **variables)
        else:
            ran = self.lab(
                *command, "--amends" if command[1] == "entry" else "--entry", self.entry, expect=None
            )
        assert ran.code in (0, 1, 2, 3), ran.text
        for family, arm, score in map(str.split, self.lab.calls[before:]):
            assert float(score) > self.knobs["threshold"] or self.is_overridden(family, arm)
        self.check_the_audit()
        return ran

    def is_overridden(self, family, arm):
        return any(cell <= {f"family={family}", f"arm={arm}"} for cell in self.overridden)

    def some(self, *options):
        return self.rng.choice([(), *options])

    def amend(self, changes, *options):
        old, self.knobs = self.knobs, {**self.knobs, **changes}
        print(changes)
        self.write()
        filing = self.some(("--series", "G"), ("--attach", self.lab.root / "s.py"))
        if self.do("add", "entry", "--reason", "r", *options, *filing).code:
            self.knobs = old
            self.write()

    def amend_anything(self):
        knob = self.rng.choice(list(CHOICES))
        value = self.rng.choice([value for value in CHOICES[knob] if value != self.knobs[knob]])
        keeps = [[f"--keep={name}" for name in PHASES[1:end]] for end in (2, 3, 4)]
        edits_code = knob in ("level_of_b", "tokens", "idle_lines")
        self.amend({knob: value}, *(self.some(*keeps, ["--proof=fingerprint"]) if edits_code else ()))

    def run(self, **variables):
        options = self.some((), (), ("--cell", "family=b"), ("--phase", self.rng.choice(PHASES)))
        self.do("run", *options, **variables)

    def cell(self):
        return self.some(("--cell", "family=a"), ("--cell", "family=b"))

    def rerun(self, **variables):
        self.do("run", "--rerun", self.rng.choice(PHASES), *self.cell(), "--reason", "r", **variables)

    def smoke(self, **variables):
        before = self.audit
        self.do("run", "--smoke", *self.cell(), **variables)
        assert [self.audit[key] for key in ("estimates", "phases")] == [before["estimates"], before["phases"]]

    def void(self):
        self.do("add", "void", "--phase", self.rng.choice(PHASES), *self.cell(), "--reason", "r")

    def override(self):
        cell = self.some(["family=b"], ["family=b", "arm=warm"])
        options = ("--cell", ",".join(cell)) if cell else ()
        if self.do("add", "override", "--gate", "works", *options, "--reason", "r").code == 0:
            self.overridden.append(set(cell))

    def ask_the_gate(self):
        if self.do("gate", "works", "--cell", "family=b").code == 0 and not self.is_overridden("b", None):
            [row] = self.lab("sql", "from \"check\" where family = 'b'", "--entry", self.entry, "--json").json
            assert row["x"] > self.knobs["threshold"]

    def start_afresh(self, phases=("train", "check")):
        self.merge()
        self.do("add", "stop", "--reason", "r")
        assert self.do("run").code == 2
        done = [name for name in phases if self.audit["phases"][name]["cells_done"]]
        self.knobs["adopt"] = [{"entry": self.entry, "phase": name} for name in done]
        self.begin()

    def check_the_audit(self):
        self.audit = self.lab.audit(self.entry)
        for label, found in decisions(self.audit).items():
            is_cut_short = self.audit["stopped"] and found["current"] in ("untested", "mixed", "undecidable")
            if found["current"] not in (found["registered"], "pending") and not is_cut_short:
                assert found["standing"] in ("deviated", "exploratory"), label
            if found["registered"] in ("passed", "failed", "yes", "no") or label in self.registered:
                assert self.registered.setdefault(label, found["registered"]) == found["registered"], label
        flags = [(item["kind"], item["time"]) for item in self.audit["deviations"] if item["flagged"]]
        assert set(self.flags) <= set(flags)
        self.flags = flags


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_no_sequence_runs_a_blocked_group_or_moves_its_verdict_unmarked(lab, seed):
    me = Researcher(lab, seed)
    mishaps = [{}, {}, {}, {"LUCK": 1}, {"LUCK": -1}, {"CRASH": 1}, {"LUCK": -1, "EXIT": 1}]
    actions = {
        lambda: me.run(**me.rng.choice(mishaps)): 8,
        lambda: me.rerun(**me.rng.choice(mishaps)): 2,
        lambda: me.smoke(**me.rng.choice(mishaps)): 2,
        me.amend_anything: 6,
        me.void: 1,
        me.override: 2,
        me.ask_the_gate: 1,
        me.start_afresh: 1,
        me.switch: 6 * (seed % 2),
        lambda: me.merge(keep_theirs=me.rng.random() < 0.7): 1.5 * (seed % 2),
    }
    for action in [*me.rng.choices(list(actions), list(actions.values()), k=STEPS), me.merge]:
        action()
    lab.clone()("verify", "--recompute")


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_a_long_study_that_follows_its_plan_gets_no_flag(lab, seed):
    me = Researcher(lab, seed)

    def swap_the_code():
        me.merge()
        me.do("run", "--phase", "fingerprint")
        if not me.audit["smoke"]:
            me.amend({"idle_lines": me.knobs["idle_lines"] + 1}, "--proof", "fingerprint")

    def start_afresh_before_any_score():
        me.merge()
        if not (me.audit["phases"]["check"]["attempts"] or me.audit["smoke"]):
            me.start_afresh(["train"])

    actions = {
        lambda: me.run(**me.rng.choice([{}, {}, {"CRASH": 1}, {"EXIT": 1}])): 6,
        me.rerun: 1,
        me.smoke: 1,
        swap_the_code: 2,
        lambda: me.amend({"arms": CHOICES["arms"][1]}): 1,
        lambda: me.amend({"families": CHOICES["families"][1]}): 1,
        me.ask_the_gate: 1,
        start_afresh_before_any_score: 2,
        me.switch: 6 * (seed % 2),
        me.merge: seed % 2,
    }
    for action in [*me.rng.choices(list(actions), list(actions.values()), k=STEPS), me.merge]:
        action()
        assert me.flags == []
    assert me.do("run").code == 3
    lab("audit", "--strict")


@pytest.mark.slow
def test_a_registered_verdict_never_mixes_an_arms_later_rows_with_the_baselines_first(lab):
    me = Researcher(lab, seed=0)
    me.do("run", LUCK=1)  # It raises every arm alike, so the effect is the same without it.
    me.amend({"arms": ["warm", "cold"]})
    me.amend({"tokens": "xyz"}, "--proof=fingerprint")
    me.do("run")
    me.do("run", "--rerun", "check", "--cell", "family=a", "--reason", "r")
    assert me.audit["hypotheses"]["H"]["registered"] == "yes"


@pytest.mark.slow
def test_a_smoke_run_may_follow_adopted_work(lab):
    me = Researcher(lab, seed=0)
    me.do("run", "--phase", "train")
    me.start_afresh(["train"])
    assert me.do("run", "--smoke").code == 0
    assert me.audit["smoke"]["fixed"] == ["works", "H"]
