"""Random sequences of commands, held to the promises that must survive all of them.

PREREG_SEQUENCES sets how many are tried. Every second one has git branches.
"""

import json
import os
import random
import statistics

import duckdb
import pytest
from branches import Branching

SEEDS = range(int(os.environ.get("PREREG_SEQUENCES", 6)))
STEPS = 22
START = {
    "threshold": 0.15,
    "claim_threshold": 0.1,
    "gate": "warm_enough",
    "if_failed": "stop",
    "guarded": True,
    "hypothesis_waits": True,
    "second_hypothesis": False,
    "seed": 1,
    "arms": ["base", "warm"],
    "filter": "true",
    "rows": 20,
    "reply_declared": False,
    "title": "A",
    "lift": 0.05,
    "probe_edits": 0,
}
CHOICES = {
    "threshold": [0.01, 0.15, 0.5],
    "claim_threshold": [0.1, 0.9],
    "gate": ["warm_enough", "renamed", None],
    "if_failed": ["stop", "exploratory"],
    "guarded": [True, False],
    "hypothesis_waits": [True, False],
    "second_hypothesis": [True, False],
    "seed": [1, 2],
    "arms": [["base", "warm"], ["base", "warm", "cold"]],
    "filter": ["true", "prompt < 'p5'"],
    "rows": [20, 15],
    "reply_declared": [True, False],
    "title": ["A", "B"],
    "lift": [0.05, 0.3],
    "probe_edits": [0, 1, 2],
}


def plan_of(k):
    gates = [k["gate"]] if k["gate"] else []
    hypotheses = {"H1": {"outcomes": {"yes": f"agreement >= {k['claim_threshold']}", "no": "otherwise"}}}
    if not k["hypothesis_waits"]:
        hypotheses["H1"]["requires"] = []
    if k["second_hypothesis"]:
        hypotheses["H2"] = {"requires": [], "outcomes": {"yes": "lift > 0.2", "no": "otherwise"}}
    contrast = {"compare": {"arm": ["warm", "base"]}}
    return {
        "title": k["title"],
        "seed": k["seed"],
        "thresholds": {"min_lift": {"value": k["threshold"], "basis": "b"}},
        "phases": {
            "scores": {
                "run": "python score.py {arm}",
                "matrix": {"arm": k["arms"]},
                "table": "scores.csv",
                "columns": {
                    "prompt": "text",
                    "score": "number",
                    **({"reply": "text"} if k["reply_declared"] else {}),
                },
                "expect": {"rows_per_cell": k["rows"]},
            },
            "kept": {"requires": ["scores"], "sql": f"select arm, score from scores where {k['filter']}"},
            "probe": {
                "requires": gates if k["guarded"] else [],
                "run": "python probe.py",
                "table": "answers.csv",
                "columns": {"arm": "text", "agreed": "boolean"},
            },
        },
        "estimates": {
            "lift": {"from": "kept", "mean": "score", **contrast},
            "agreement": {"from": "probe", "mean": "agreed", **contrast},
        },
        "gates": {gate: {"pass": "lift >= min_lift", "if_failed": k["if_failed"]} for gate in gates},
        "hypotheses": hypotheses,
    }


class Researcher(Branching):
    entry, first_phase = 1, "scores"

    def __init__(self, lab, seed):
        self.lab, self.rng, self.probe = lab, random.Random(seed), lab.read("probe.py")
        self.knobs = {**START, "lift": self.rng.choice(CHOICES["lift"])}
        self.overridden, self.registered, self.flags = [], {}, []
        lab.edit("score.py", "rng =", "assert 'CRASH' not in os.environ\nrng =")
        self.write()
        lab.add()
        self.check_the_audit()

    def write(self):
        self.lab.write("plan.yaml", json.dumps(plan_of(self.knobs), indent=1))
        self.lab.write("effects.py", f"LIFT = {self.knobs['lift']}\n")
        self.lab.write("probe.py", self.probe + "pass\n" * self.knobs["probe_edits"])

    def do(self, *command, **variables):
        print(*command, variables)  # pytest shows the sequence if it fails
        probes = self.lab.calls.count("probe")
        if command[0] == "run":
            ran = self.lab.run(*command[1:], expect=None, **variables)
        else:
            ran = self.lab(*command, expect=None)
        assert ran.code in (0, 1, 2, 3), ran.text
        if self.lab.calls.count("probe") > probes:
            assert self.gate_was_open()
        self.check_the_audit()
        return ran

    def amend(self, knobs):
        for knob in self.rng.sample(knobs, min(len(knobs), self.rng.choice((1, 1, 2)))):
            self.knobs[knob] = self.rng.choice(
                [value for value in CHOICES[knob] if value != self.knobs[knob]]
            )
        print({knob: value for knob, value in self.knobs.items() if value != START[knob]})
        self.write()
        self.do("add", "entry", "--amends", 1, "--reason", "r")

    def run(self, **variables):
        options = [
            [],
            [],
            [],
            ["--cell", "arm=warm"],
            ["--dry-run"],
            *(["--phase", name] for name in ("scores", "kept", "probe")),
        ]
        self.do("run", *self.rng.choice(options), **variables)

    def rerun(self, **variables):
        self.do("run", "--rerun", self.rng.choice(["scores", "kept", "probe"]), "--reason", "r", **variables)

    def edit_the_database(self):
        if (file := self.lab.root / "registry/prereg.duckdb").exists():
            with duckdb.connect(str(file)) as connection:
                connection.execute("update gates set verdict = 'passed'")

    def override(self):
        gate = self.knobs["gate"] or "none"
        if self.do("add", "override", "--gate", gate, "--reason", "r").code == 0:
            self.overridden.append(gate)

    def gate_was_open(self):
        """Worked out from the rows, not from anything that prereg decided."""
        k = self.knobs
        if not (k["gate"] and k["guarded"]) or k["gate"] in self.overridden:
            return True
        rows = self.lab("sql", "from kept", "--entry", 1, "--json").json
        warm, base = (
            statistics.mean(row["score"] for row in rows if row["arm"] == arm) for arm in ("warm", "base")
        )
        return warm - base >= k["threshold"] or k["if_failed"] == "exploratory"

    def check_the_audit(self):
        audit = self.audit = self.lab.audit()
        for name, found in {**audit["gates"], **audit["hypotheses"]}.items():
            if found["current"] not in (found["registered"], "pending"):
                assert found["standing"] in ("deviated", "exploratory"), name
            # A claim that was reached by skipping a check is untested only until that check is decided.
            awaited = [audit["gates"][gate]["registered"] for gate in found["registered_behind"]]
            is_final = found["registered"] not in ("pending", "removed") and set(awaited) != {"pending"}
            if is_final or name in self.registered:
                assert self.registered.setdefault(name, found["registered"]) == found["registered"], name
        flags = [(item["kind"], item["time"]) for item in audit["deviations"] if item["flagged"]]
        assert set(self.flags) <= set(flags)
        self.flags = flags


@pytest.mark.parametrize("seed", SEEDS)
def test_no_sequence_opens_a_gate_or_moves_a_verdict_without_the_record_saying_so(lab, seed):
    me = Researcher(lab, seed)
    mishaps = [{}, {}, {"LUCK": 0.4}, {"LUCK": -0.4}, {"EXIT": 1}, {"CRASH": 1}, {"ROWS": 15}]
    actions = {
        lambda: me.run(**me.rng.choice(mishaps)): 8,
        lambda: me.rerun(**me.rng.choice(mishaps)): 2,
        lambda: me.amend(list(CHOICES)): 6,
        me.override: 1,
        me.edit_the_database: 1,
        me.switch: 5 * (seed % 2),
        lambda: me.merge(keep_theirs=me.rng.random() < 0.7): 1.5 * (seed % 2),
    }
    for action in [*me.rng.choices(list(actions), list(actions.values()), k=STEPS), me.merge]:
        action()
    lab.clone()("verify", "--recompute")


@pytest.mark.parametrize("seed", SEEDS)
def test_a_study_that_follows_its_plan_gets_no_flag(lab, seed):
    me = Researcher(lab, seed)

    def amend_honestly():
        """While there are two branches, the other may yet get results that nothing shows to be later."""
        phases = me.audit["phases"]
        knobs = ["title", "reply_declared"]
        if not (me.other or phases["probe"]["attempts"]):
            knobs += ["probe_edits", "claim_threshold"]
        if not (me.other or any(phase["attempts"] for phase in phases.values())):
            knobs = [knob for knob in CHOICES if knob != "rows"]
        me.amend(knobs)

    actions = {
        lambda: me.run(**me.rng.choice([{}, {}, {"CRASH": 1}, {"EXIT": 1}, {"EXIT": 1, "ROWS": 5}])): 8,
        me.rerun: 2,
        amend_honestly: 5,
        lambda: me.do("add", "note", "n"): 1,
        lambda: me.do("add", "deviation", "--reason", "r", "--minor"): 1,
        me.edit_the_database: 1,
        me.switch: 5 * (seed % 2),
        me.merge: 1.5 * (seed % 2),
    }
    for action in [*me.rng.choices(list(actions), list(actions.values()), k=STEPS), me.merge]:
        action()
        assert me.flags == []
    assert me.do("run").code in (0, 3)
    lab("audit", "--strict")
