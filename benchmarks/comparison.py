"""The same mishaps, played in prereg, dvc, snakemake, preregister and falsify.

    python benchmarks/comparison.py [--peers VENV] [--log FILE]

In each tool's own idiom, a check needs a lift of 0.15 before later work may start, and the lift is 0.05.
Every cell of the table is read from files, exit codes or the tool's output. `--log` keeps every command.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from timing import installed, table

SCRIPTS = {
    ".gitignore": "__pycache__/\n.snakemake/\nwork.done\n",
    "score.py": """\
import csv, os
from helper import LIFT

def score(arm, seed):
    return seed % 2 / 100 + LIFT * (arm == "warm")

def lift(_=None):
    rows = csv.DictReader(open("scores.csv"))
    return sum(float(row["score"]) * (1 if row["arm"] == "warm" else -1) for row in rows) / 10

if __name__ == "__main__":
    with open(os.environ.get("PREREG_OUT", ".") + "/scores.csv", "w") as out:
        print("arm,seed,score", file=out)
        for arm in ("base", "warm"):
            for seed in range(10):
                print(arm, seed, score(arm, seed), sep=",", file=out)
""",
    "work.py": 'open("work.done", "w").close()\n',
}
PREREGISTER = "preregister --plugin gates"
CHECK = """\
import sys
from score import lift
if lift() < float(sys.argv[1]):
    sys.exit("the check failed")
open("check.passed", "w").close()
"""


class Tool:
    """A study in one tool, registered and committed."""

    plan = ""
    """The file that holds the threshold."""
    verify = ""
    """The command that checks its records. Empty if it keeps no history."""

    def __init__(self, root, log, lift):
        self.root, self.log = root, log
        self.write({**SCRIPTS, "helper.py": f"LIFT = {lift}\n", **self.files()})
        self.must("git init -q -b main")
        self.register()
        self.commit()

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        self.write({name: text.replace(old, new)})

    def sh(self, command):
        done = subprocess.run(command, shell=True, cwd=self.root, capture_output=True, text=True)
        print(f"$ {command}\n{done.stdout}{done.stderr}exit {done.returncode}", file=self.log)
        return done

    def must(self, command):
        if (done := self.sh(command)).returncode:
            sys.exit(f"{command} exited {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stdout

    def commit(self):
        self.must("git add -A && git commit -q --allow-empty -m Save")

    def register(self):
        pass

    def amend(self):
        pass

    def verdict(self):
        """What the tool now says of the check, if it gives verdicts."""

    def outcome(self):
        work = "work ran" if (self.root / "work.done").exists() else "stopped"
        return "; ".join(filter(None, (work, self.verdict())))


class Prereg(Tool):
    plan, verify = "plan.yaml", "prereg verify"

    def files(self):
        return {
            "plan.yaml": """\
title: Warmth
phases:
  scores: {run: python score.py, table: scores.csv, columns: {arm: text, seed: text, score: number}}
  work: {run: python work.py, requires: [check]}
estimates:
  lift: {from: scores, mean: score, compare: {arm: [warm, base]}, cluster: [seed]}
gates:
  check: {pass: lift >= 0.15}
"""
        }

    def register(self):
        self.must("prereg init && prereg add entry plan.yaml")

    def run(self, afresh=False):
        self.sh("prereg run --rerun scores --reason Again" if afresh else "prereg run")

    def run_later_step(self):
        self.sh("prereg run --phase work")

    def amend(self):
        self.must("prereg add entry --amends 1 --reason 'Too strict'")

    def verdict(self):
        gate = json.loads(self.must("prereg audit --entry 1 --json"))["gates"]["check"]
        if gate["standing"] == "confirmatory":
            return f"`{gate['current']}`"
        return f"`{gate['registered']}` as registered, `{gate['current']}` now, `{gate['standing']}`"

    def newest_records(self):
        return max((self.root / "ledger/runs").rglob("*.jsonl"))


class Dvc(Tool):
    plan = "params.yaml"

    def files(self):
        return {
            "check.py": CHECK,
            "params.yaml": "min_lift: 0.15\n",
            "dvc.yaml": """\
stages:
  scores: {cmd: python score.py, deps: [score.py, helper.py], outs: [scores.csv]}
  check: {cmd: "python check.py ${min_lift}", deps: [check.py, scores.csv], outs: [check.passed]}
  work: {cmd: python work.py, deps: [work.py, check.passed], outs: [work.done]}
""",
        }

    def register(self):
        self.must("dvc init -q && dvc config core.check_update false && dvc config core.analytics false")

    def run(self, afresh=False):
        self.sh("dvc repro --force" if afresh else "dvc repro")

    def run_later_step(self):
        self.sh("dvc repro --single-item work")


class Snakemake(Tool):
    plan = "config.yaml"

    def files(self):
        return {
            "check.py": CHECK,
            "config.yaml": "min_lift: 0.15\n",
            "Snakefile": """\
configfile: "config.yaml"
rule work:
    input: "check.passed"
    output: "work.done"
    shell: "python work.py"
rule check:
    input: "scores.csv"
    output: "check.passed"
    params: min_lift=config["min_lift"]
    shell: "python check.py {params.min_lift}"
rule scores:
    input: "score.py", "helper.py"
    output: "scores.csv"
    shell: "python score.py"
""",
        }

    def run(self, afresh=False):
        self.sh("snakemake -c1 --forceall" if afresh else "snakemake -c1")

    def run_later_step(self):
        self.sh("snakemake -c1 --allowed-rules work")


class Preregister(Tool):
    """It starts no work, so the shell does. A custom gate holds a second prediction behind the check."""

    plan, verify = "prereg.yaml", f"{PREREGISTER} verify"

    def files(self):
        return {
            "gates.py": """\
from preregister import Project, custom_gate

@custom_gate("Checked")
def checked(ctx):
    verdict = Project(ctx.root).analyze(record=False).verdicts()["check"]
    return verdict == "CONFIRMED", f"the check is {verdict}"
""",
            "prereg.yaml": """\
study: warmth
conditions:
  base: {role: control, config: {arm: base}}
  warm: {role: treatment, config: {arm: warm}}
  tuned: {role: treatment, config: {arm: tuned}}
metrics:
  score: {function: "score:score"}
predictions:
  - id: check
    hypothesis: The treatment takes.
    metric: score
    comparison: warm - base >= 0.15
    min_effect: 0.1
    stopping_rule: ten seeds
    analysis: &analysis {test: welch, aggregation: mean, n_seeds: 10}
  - id: effect
    hypothesis: Tuning helps.
    metric: score
    comparison: tuned > 0
    min_effect: 0.1
    stopping_rule: ten seeds
    analysis: *analysis
    gates: [{type: Checked}]
""",
        }

    def register(self):
        self.must(f"preregister init && {PREREGISTER} register")

    def run(self, afresh=False):
        if self.sh(f"{PREREGISTER} gate check").returncode:
            return
        if afresh or not (self.root / "scores.csv").exists():
            started = datetime.now(UTC).isoformat()
            self.must("python score.py")
            rows = [line.split(",") for line in (self.root / "scores.csv").read_text().splitlines()[1:]]
            runs = [
                {
                    "run_id": f"{arm}-{seed}-{started}",
                    "condition": arm,
                    "seed": int(seed),
                    "started_at": started,
                    "metrics": {"score": float(score)},
                }
                for arm, seed, score in rows
            ]
            self.must(f"echo {shlex.quote(json.dumps(runs))} | {PREREGISTER} link --json /dev/stdin")
        self.sh(f"{PREREGISTER} gate effect && python work.py")
        self.must(f"{PREREGISTER} analyze && {PREREGISTER} anchor --commit")

    run_later_step = None

    def amend(self):
        self.must(f"{PREREGISTER} amend check --reason 'Too strict'")

    def verdict(self):
        found = re.search("^check: ([A-Z]+)", self.must(f"{PREREGISTER} analyze"), re.MULTILINE)
        return f"`{found[1]}`"

    def newest_records(self):
        return self.root / ".prereg/ledger.jsonl"


class Falsify(Tool):
    """Its workflow engine. The check and the later work are two claims, chained by the shell."""

    plan, verify = ".falsify/check/spec.yaml", "falsify-engine verify --strict audit.jsonl"

    def files(self):
        spec = """\
claim: {claim}
falsification:
  failure_criteria: [{{metric: lift, direction: above, threshold: {threshold}}}]
  minimum_sample_size: 1
  stopping_rule: ten seeds
experiment: {{command: python {script}, metric_fn: "score:lift"}}
"""
        return {
            self.plan: spec.format(claim="The treatment takes.", threshold=0.15, script="score.py"),
            ".falsify/work/spec.yaml": spec.format(claim="Tuning helps.", threshold=0, script="work.py"),
        }

    def register(self):
        self.must("falsify-engine lock check && falsify-engine lock work")
        self.export()

    def export(self):
        self.must("falsify-engine export --include-runs --output audit.jsonl")

    def run(self, afresh=False):
        self.sh("falsify-engine run check && falsify-engine verdict check && falsify-engine run work")
        self.export()

    def run_later_step(self):
        self.sh("falsify-engine run work")

    def amend(self):
        self.must("falsify-engine lock check --force")

    def verdict(self):
        found = json.loads((self.root / ".falsify/check/verdict.json").read_text())
        audit = ", but `verify` fails" if self.sh(self.verify).returncode else ""
        return f"`{found['verdict']}`, `{found['bar_integrity']}`{audit}"

    def newest_records(self):
        return self.root / "audit.jsonl"


def passing(tool):
    """The check passes, with a lift of 0.3"""
    tool.run()
    assert (tool.root / "work.done").exists(), "this study could never go on, so its stops would mean nothing"
    return tool.outcome()


def failing(tool):
    """The check fails"""
    tool.run()
    return tool.outcome()


def later_step(tool):
    """Then the later step is asked for alone"""
    if not tool.run_later_step:
        return None
    tool.run()
    tool.run_later_step()
    return tool.outcome()


def lowered(tool):
    """Then the threshold is lowered to 0.01, in the tool's own way"""
    tool.run()
    tool.edit(tool.plan, "0.15", "0.01")
    tool.amend()
    tool.run()
    return tool.outcome()


def helper_edited(tool):
    """Then an imported helper is edited to give 0.3, and all is run afresh"""
    tool.run()
    tool.edit("helper.py", "0.05", "0.3")
    tool.run(afresh=True)
    return tool.outcome()


def verified_after(tool, damage):
    if not tool.verify:
        return None
    registered = tool.must("git rev-parse HEAD").strip()
    tool.run()
    tool.commit()
    tool.must(tool.verify)
    damage(registered)
    tool.commit()
    return "caught" if tool.sh(tool.verify).returncode else "not caught"


def cut_off(tool):
    """Then the last record is cut off, and that is committed"""

    def cut(_):
        file = tool.newest_records()
        file.write_text("".join(file.read_text().splitlines(keepends=True)[:-1]))

    return verified_after(tool, cut)


def rolled_back(tool):
    """Then a commit puts every file back as it was before the run"""
    return verified_after(tool, lambda registered: tool.must(f"git restore -SW --source {registered} ."))


def merged(tool):
    """Two clones run the study, and one pulls the other"""
    first, second = tool.root, tool.root.with_name(f"{tool.root.name}-clone")
    tool.must(f"git clone -q . {shlex.quote(str(second))}")
    for tool.root in (first, second):
        tool.run()
        tool.commit()
    if tool.sh("git pull --no-rebase --no-edit").returncode:
        files = tool.must("git diff --name-only --diff-filter=U").split()
        assert files, "the pull failed for some other reason"
        return f"conflict in {', '.join(f'`{Path(name).name}`' for name in files)}"
    return "merged, but `verify` fails" if tool.verify and tool.sh(tool.verify).returncode else "merged"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--log", type=Path, default=Path(os.devnull))
    options = parser.parse_args()
    os.environ["PATH"] += f"{os.pathsep}{installed(options.peers)}"
    tools, rows = (Prereg, Dvc, Snakemake, Preregister, Falsify), []
    with tempfile.TemporaryDirectory() as work, options.log.open("w") as log:
        os.environ["DVC_SITE_CACHE_DIR"] = f"{work}/dvc-cache"
        for play in (passing, failing, later_step, lowered, helper_edited, cut_off, rolled_back, merged):
            rows.append([play.__doc__])
            for kind in tools:
                print(f"\n# {play.__name__}, in {kind.__name__}", file=log)
                lift = 0.3 if play is passing else 0.05
                rows[-1].append(play(kind(Path(work, f"{play.__name__}-{kind.__name__}"), log, lift)) or "–")
    table(["", *(kind.__name__.lower() for kind in tools)], rows)


if __name__ == "__main__":
    main()
