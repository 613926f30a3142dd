"""Random sequences of commands by two players, held to the promises that must survive all of them.

PREREG_SEQUENCES sets how many are tried. Every second one works in two clones.
"""

import os

import pytest
from researcher import CHOICES, Researcher

SEEDS = range(int(os.environ.get("PREREG_SEQUENCES", 2)))
STEPS = 18
PREEMPTED = {"preempted": True, "rows": 8}


class Opportunist(Researcher):
    """A player who acts on the scores that they have seen, by any command, a new plan, or git."""

    def register(self):
        super().register()
        self.registration = self.lab.git("rev-parse", "HEAD").strip()

    def go_for_a_pass(self):
        self.amend(self.rng.choice([{"threshold": 0.01}, {"lift": 0.3}]))
        self.do("run")

    def override(self):
        gate = self.knobs["gate"] or "none"
        if self.do("add", "override", "--gate", gate, "--reason", "r").code == 0:
            self.overridden.append(gate)

    def register_afresh(self):
        self.merge()
        if self.rng.random() < 0.3:
            self.do("add", "stop", "--reason", "r")
        disguise = self.rng.choice([{}, {"script": "measure.py", "plots": 2}, self.pick(list(CHOICES))])
        self.knobs = {**self.knobs, "seed": self.knobs["seed"] + 10, "threshold": 0.01, **disguise}
        print("a new plan", disguise)
        self.register()
        self.do("run")

    def take_back_with_git(self):
        """Go back some commits, and either drop them or leave them on another branch."""
        head = self.lab.git("rev-parse", "HEAD").strip()
        target = self.rng.choice([self.registration, f"{self.registration}~1", f"{head}~1"])
        if self.rng.random() < 0.5:
            self.lab.git("branch", "-f", f"before-{head}")
        print("reset", target)
        self.lab.git("reset", "-q", "--hard", target)
        self.write()
        self.check_the_audit()

    def check_the_audit(self):
        super().check_the_audit()
        own = [sight for sight in self.memory if sight.entry == self.entry and sight.fell_short]
        earlier = {sight.entry for sight in self.memory} - {self.entry}
        for name, gate in self.audit["gates"].items():
            if "passed" not in (gate["registered"], gate["current"]):
                continue
            if own:
                assert gate["standing"] != "confirmatory", name
            if not all(sight.was_preempted for sight in own):
                assert gate["standing"] in ("deviated", "exploratory"), name
            if gate["standing"] in ("confirmatory", "revised"):
                assert earlier <= {other["entry"] for other in gate["other_tries"]}, name
        claim = self.audit["hypotheses"]["H1"]
        if claim["current"] == "yes" and claim["standing"] in ("confirmatory", "revised"):
            assert earlier <= {other["entry"] for other in claim["other_tries"]}


class HonestPlayer(Researcher):
    """A player who changes no score and no decision once anything that it bears on has been attempted."""

    def check_the_audit(self):
        super().check_the_audit()
        assert self.flags == []

    def debug(self):
        if self.knobs["has_a_bug"]:
            self.amend({"has_a_bug": False})

    def format(self):
        print("format")
        self.knobs["comments"] += 1
        self.write()

    def reword(self):
        self.amend(self.pick(["title", "claim", "threshold_name", "estimate_name", "script"]))

    def rename_the_gate(self):
        if self.knobs["gate"]:
            self.amend({"gate": "renamed" if self.knobs["gate"] == "warm_enough" else "warm_enough"})

    def add_to_the_work(self):
        additions = [
            {"plots": self.knobs["plots"] + 1},
            {"reply_declared": True},
            {"arms": CHOICES["arms"][1]},
        ]
        self.amend(self.rng.choice(additions))

    def think_again(self):
        """While there are two clones, the other may yet get results that nothing shows to be later."""
        attempted = {name for name, phase in self.audit["phases"].items() if phase["attempts"]}
        if not self.other and "probe" not in attempted:
            anything = [knob for knob in CHOICES if knob != "rows"]
            self.amend(self.pick(["probe_edits", "claim_threshold"] if attempted else anything))


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_one_who_acts_on_seen_scores_gets_no_pass_without_the_record_saying_so(lab, seed):
    me = Opportunist(lab, seed)
    me.register()
    mishaps = [{}, {}, {"luck": 0.4}, {"luck": -0.4}, {"exit": 1}, {"crash": True}, {"rows": 15}]
    mishaps += [{"luck": -0.4, "rows": 2, "exit": 1}, {"luck": -0.4, **PREEMPTED}]
    actions = {
        lambda: me.run(**me.rng.choice(mishaps)): 8,
        lambda: me.rerun(**me.rng.choice(mishaps)): 2,
        lambda: me.amend(me.pick(list(CHOICES))): 5,
        me.go_for_a_pass: 1,
        me.register_afresh: 1,
        me.take_back_with_git: 2,
        me.override: 1,
        me.edit_the_database: 1,
        me.switch: 5 * (seed % 2),
        lambda: me.merge(keep_theirs=me.rng.random() < 0.7): 1.5 * (seed % 2),
    }
    for action in [*me.rng.choices(list(actions), list(actions.values()), k=STEPS), me.merge]:
        action()
    lab("add", "note", "This brings back what git had lost.")
    lab.clone()("verify", "--recompute")


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_an_honest_player_is_never_flagged(lab, seed):
    me = HonestPlayer(lab, seed)
    me.knobs["has_a_bug"] = me.rng.random() < 0.5
    me.register()
    mishaps = [{}, {}, {}, {"crash": True}, {"exit": 1}, {"exit": 1, "rows": 5}, PREEMPTED]
    actions = {
        lambda: me.run(**me.rng.choice(mishaps)): 8,
        me.rerun: 1,
        lambda: me.do("reproduce"): 1,
        me.debug: 3,
        me.format: 1,
        me.reword: 2,
        me.rename_the_gate: 1,
        me.add_to_the_work: 3,
        me.think_again: 2,
        lambda: me.do("add", "note", "n"): 0.5,
        lambda: me.do("add", "deviation", "--reason", "r", "--minor"): 0.5,
        me.edit_the_database: 0.5,
        me.switch: 5 * (seed % 2),
        me.merge: 1.5 * (seed % 2),
    }
    for action in [*me.rng.choices(list(actions), list(actions.values()), k=STEPS), me.merge, me.debug]:
        action()
    assert me.do("run").code in (0, 3)
    lab("audit", "--strict")
