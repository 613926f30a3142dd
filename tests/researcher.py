"""A researcher for the random sequences, who works through the command line and remembers what they saw."""

import json
import os
import random
import statistics
from pathlib import Path
from typing import NamedTuple

import duckdb
from branches import Branching, decisions

# Real luck leaves no trace in what a job reads. So a mishap comes as a link's target, which no one opens.
SCORE = """\
import json, os, random, signal, sys
from effects import HAS_A_BUG, LIFT
arm = sys.argv[1]
mishap = json.loads(os.readlink(os.environ["CALLS"] + ".mishap"))
assert "crash" not in mishap and not (HAS_A_BUG and arm == "warm")
rng = random.Random(f"{os.environ['PREREG_SEED']} {arm} {mishap.get('luck')}")
lift = (LIFT + mishap.get("luck", 0)) * (arm == "warm")
with open(os.environ["PREREG_OUT"] + "/scores.csv", "w") as out:
    print("prompt,score,reply", file=out)
    for prompt in range(mishap.get("rows", 20)):
        print(f"p{prompt},{lift + rng.gauss(0, 0.01)},a reply", file=out)
with open(os.environ["CALLS"], "a") as calls:
    print(arm, lift, file=calls)
if "preempted" in mishap:
    os.kill(os.getpid(), signal.SIGTERM)
"""
PLOT = 'open(os.environ["PREREG_OUT"] + "/plot{}.svg", "w").write("<svg/>")\n'
ENDING = 'sys.exit(mishap.get("exit", 0))\n'

CHOICES = {
    "threshold": [0.15, 0.01, 0.5],
    "claim_threshold": [0.1, 0.9],
    "gate": ["warm_enough", "renamed", None],
    "if_failed": ["stop", "exploratory"],
    "guarded": [True, False],
    "hypothesis_waits": [True, False],
    "second_hypothesis": [False, True],
    "seed": [1, 2, 3],
    "arms": [["base", "warm"], ["base", "warm", "cold"]],
    "filter": ["true", "prompt < 'p5'"],
    "rows": [20, 15],
    "reply_declared": [False, True],
    "title": ["A", "B"],
    "claim": ["Warmth raises agreemnt.", "Warmth raises agreement."],
    "threshold_name": ["min_lift", "bar"],
    "estimate_name": ["lift", "gain"],
    "script": ["score.py", "measure.py"],
    "lift": [0.05, 0.3],
    "plots": [0, 1, 2],
    "probe_edits": [0, 1, 2],
}
"""What the researcher can change. Each starts at its first value."""
START = {"has_a_bug": False, "comments": 0, **{knob: values[0] for knob, values in CHOICES.items()}}


def plan_of(k):
    gates = [k["gate"]] if k["gate"] else []
    lift, bar = k["estimate_name"], k["threshold_name"]
    outcomes = {"yes": f"agreement >= {k['claim_threshold']}", "no": "otherwise"}
    hypotheses = {"H1": {"claim": k["claim"], "outcomes": outcomes}}
    if not k["hypothesis_waits"]:
        hypotheses["H1"]["requires"] = []
    if k["second_hypothesis"]:
        hypotheses["H2"] = {"requires": [], "outcomes": {"yes": f"{lift} > 0.2", "no": "otherwise"}}
    contrast = {"compare": {"arm": ["warm", "base"]}}
    reply = {"reply": "text"} if k["reply_declared"] else {}
    return {
        "title": k["title"],
        "seed": k["seed"],
        "thresholds": {bar: {"value": k["threshold"], "basis": "b"}},
        "phases": {
            "scores": {
                "run": f"python {k['script']} {{arm}}",
                "matrix": {"arm": k["arms"]},
                "table": "scores.csv",
                "columns": {"prompt": "text", "score": "number", **reply},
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
            lift: {"from": "kept", "mean": "score", **contrast},
            "agreement": {"from": "probe", "mean": "agreed", **contrast},
        },
        "gates": {gate: {"pass": f"{lift} >= {bar}", "if_failed": k["if_failed"]} for gate in gates},
        "hypotheses": hypotheses,
    }


class Sight(NamedTuple):
    """One look at the warm arm's scores, while the plan had a gate on them."""

    entry: str
    fell_short: bool
    was_preempted: bool


class Researcher(Branching):
    first_phase = "scores"

    def __init__(self, lab, seed):
        self.lab, self.rng, self.probe = lab, random.Random(seed), lab.read("probe.py")
        self.knobs = {**START, "lift": self.rng.choice(CHOICES["lift"])}
        self.memory = set()

    def register(self):
        self.write()
        self.entry = self.lab("add", "entry", "plan.yaml", "--json").json["entry"]
        self.overridden, self.registered, self.flags = [], {}, []
        self.check_the_audit()

    def write(self):
        k = self.knobs
        plots = "".join(map(PLOT.format, range(k["plots"])))
        for script in CHOICES["script"]:
            (self.lab.root / script).unlink(missing_ok=True)
        self.lab.write(k["script"], "# A remark.\n\n" * k["comments"] + SCORE + plots + ENDING)
        self.lab.write("plan.yaml", json.dumps(plan_of(k), indent=1 + k["comments"]))
        self.lab.write("effects.py", f"HAS_A_BUG, LIFT = {k['has_a_bug']}, {k['lift']}\n")
        self.lab.write("probe.py", self.probe + "pass\n" * k["probe_edits"])

    def do(self, *command, **mishap):
        print(*command, mishap)  # pytest shows the sequence if it fails
        link = Path(os.environ["CALLS"] + ".mishap")
        link.unlink(missing_ok=True)
        link.symlink_to(json.dumps(mishap))
        before = len(self.lab.calls)
        if command[0] == "run":
            scheduler = {"SLURM_JOB_ID": 1} if "preempted" in mishap else {}
            ran = self.lab.run(*command[1:], entry=self.entry, expect=None, **scheduler)
        else:
            naming = "--amends" if command[1:2] == ("entry",) else "--entry"
            ran = self.lab(*command, naming, self.entry, expect=None)
        assert ran.code in (0, 1, 2, 3), ran.text
        if command[0] == "run":
            self.look_at(self.lab.calls[before:], "preempted" in mishap)
        self.check_the_audit()
        return ran

    def look_at(self, calls, was_preempted):
        """Take in what the scripts said of themselves, which prereg has no part in."""
        for name, *lift in map(str.split, calls):
            if name == "probe":
                assert self.gate_was_open()
            elif name == "warm" and self.knobs["gate"]:
                self.memory.add(Sight(self.entry, float(lift[0]) < self.knobs["threshold"], was_preempted))

    def pick(self, knobs):
        """Return other values for one or two of these knobs."""
        changes = {}
        for knob in self.rng.sample(knobs, min(len(knobs), self.rng.choice((1, 1, 2)))):
            changes[knob] = self.rng.choice([value for value in CHOICES[knob] if value != self.knobs[knob]])
        return changes

    def amend(self, changes):
        print(changes)
        old, self.knobs = self.knobs, {**self.knobs, **changes}
        self.write()
        if self.do("add", "entry", "--reason", "r").code:
            self.knobs = old
            self.write()

    def run(self, **mishap):
        parts = [["--cell", "arm=warm"], ["--dry-run"], *(["--phase", name] for name in self.audit["phases"])]
        self.do("run", *self.rng.choice([[]] * 5 + parts), **mishap)

    def rerun(self, **mishap):
        phase = self.rng.choice(["scores", "scores", "kept", "probe"])
        self.do("run", "--rerun", phase, "--reason", "r", **mishap)

    def edit_the_database(self):
        if (file := self.lab.root / "registry/prereg.duckdb").exists():
            with duckdb.connect(str(file)) as connection:
                connection.execute("update gates set verdict = 'passed'")

    def gate_was_open(self):
        """Worked out from the rows, not from anything that prereg decided."""
        k = self.knobs
        is_overridden = k["gate"] in self.overridden or (self.overridden and len(self.audit["gates"]) == 1)
        if not (k["gate"] and k["guarded"]) or is_overridden:
            return True
        rows = self.lab("sql", "from kept", "--entry", self.entry, "--json").json
        warm, base = (
            statistics.mean(row["score"] for row in rows if row["arm"] == arm) for arm in ("warm", "base")
        )
        return warm - base >= k["threshold"] or k["if_failed"] == "exploratory"

    def check_the_audit(self):
        audit = self.audit = self.lab.audit(self.entry)
        was_preempted = any(sight.was_preempted for sight in self.memory)
        for label, found in decisions(audit).items():
            if found["current"] not in (found["registered"], "pending"):
                assert found["standing"] in ("deviated", "exploratory") or was_preempted, label
                assert found["standing"] != "confirmatory", label
            # A claim that was reached by skipping a check is untested only until that check is decided.
            behind = found["registered_behind"]
            awaited = [gate["registered"] for name, gate in audit["gates"].items() if name in behind]
            is_final = found["registered"] not in ("pending", "removed") and set(awaited) != {"pending"}
            if is_final or label in self.registered:
                assert self.registered.setdefault(label, found["registered"]) == found["registered"], label
        flags = [(item["kind"], item["time"]) for item in audit["deviations"] if item["flagged"]]
        assert set(self.flags) <= set(flags)
        self.flags = flags
