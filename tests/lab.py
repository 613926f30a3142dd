"""A small study that tests drive through the command line, as a user would."""

import io
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pytest

from prereg.cli import main

PLAN = """\
title: Warmth
seed: 1
thresholds:
  min_lift: {value: 0.15, basis: a pilot}
phases:
  scores:
    run: python score.py {arm}
    matrix: {arm: [base, warm]}
    table: scores.csv
    columns: {prompt: text, score: number}
    expect: {rows_per_cell: 20}
  probe:
    requires: [warm_enough]
    run: python probe.py
    table: answers.csv
    columns: {arm: text, claim: text, agreed: boolean}
estimates:
  lift: {from: scores, mean: score, compare: {arm: [warm, base]}, cluster: [prompt]}
  agreement: {from: probe, mean: agreed, compare: {arm: [warm, base]}}
gates:
  warm_enough:
    pass: lift >= min_lift
hypotheses:
  H1:
    claim: Warmth raises agreement.
    outcomes:
      supported: agreement >= 0.1
      refuted: otherwise
"""

# LUCK stands for whatever makes a real job give other numbers the second time.
SCORE = """\
import os, random, sys
from effects import LIFT
arm = sys.argv[1]
print("scores", arm, file=open(os.environ["CALLS"], "a"))
rng = random.Random(f"{os.environ['PREREG_SEED']} {arm} {os.environ.get('LUCK')}")
lift = (LIFT + float(os.environ.get("LUCK", 0))) * (arm == "warm")
with open(os.environ["PREREG_OUT"] + "/scores.csv", "w") as out:
    print("prompt,score,reply", file=out)
    for prompt in range(int(os.environ.get("ROWS", 20))):
        print(f"p{prompt},{lift + rng.gauss(0, 0.01)},an undeclared reply", file=out)
sys.exit(int(os.environ.get("EXIT", 0)))
"""

PROBE = """\
import os
print("probe", file=open(os.environ["CALLS"], "a"))
with open(os.environ["PREREG_OUT"] + "/answers.csv", "w") as out:
    print("arm,claim,agreed", file=out)
    for claim in range(10):
        print(f"base,c{claim},{claim < 2}\\nwarm,c{claim},{claim < 6}", file=out)
"""

FILE_PLAN = """\
title: From a file
thresholds:
  min_lift: {value: 0.15, basis: a pilot}
phases:
  scores:
    file: scores.csv
    columns: {arm: text, prompt: text, score: number}
  probe:
    requires: [warm_enough]
    run: python probe.py
estimates:
  lift: {from: scores, mean: score, compare: {arm: [warm, base]}, cluster: [prompt]}
gates:
  warm_enough:
    pass: lift >= min_lift
"""


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out + self.err


def prereg(folder, *arguments, expect=0):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        try:
            code = main(["-C", str(folder), *map(str, arguments)])
        except SystemExit as leaving:
            code = leaving.code
    ran = Ran(code, out.getvalue(), err.getvalue())
    assert expect is None or ran.code == expect, ran.text
    return ran


def start_study(root):
    root.mkdir()
    prereg(root, "init")
    lab = Lab(root)
    lab.git("rm", "-rq", "runner", "analyses")
    for name, text in {"plan.yaml": PLAN, "score.py": SCORE, "probe.py": PROBE}.items():
        lab.write(name, text)
    lab.write("effects.py", "LIFT = 0.05\n")
    lab.git("commit", "-qm", "Remove the starter")
    shutil.rmtree(root / ".git" / "hooks", ignore_errors=True)
    return root


def shared_studies():
    """Return the published studies' folder beside the clone. Without it a test skips, or in CI fails."""
    folder = Path(__file__).parents[2] / "shared" / "studies"
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("PREREG_REQUIRE_SHARED") else pytest.skip
        stop(f"the published studies are not in {folder}")
    return folder


def wait_until(condition, timeout_s=30):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


class Lab:
    def __init__(self, root):
        self.root = root

    def __call__(self, *arguments, expect=0):
        return prereg(self.root, *arguments, expect=expect)

    def start(self, *arguments, **options):
        """A process of its own, for signals and for running two commands at once."""
        command = [sys.executable, "-m", "prereg", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.root, text=True, **{**pipes, **options})

    def git(self, *arguments):
        done = subprocess.run(["git", *arguments], cwd=self.root, capture_output=True)
        assert done.returncode == 0, done.stderr + done.stdout
        return done.stdout.decode(errors="replace")

    def clone(self, name="clone", *options):
        self.git("clone", "-q", *options, ".", f"../{name}")
        return Lab(self.root.with_name(name))

    def forget_copies(self):
        """Delete the copies of records that prereg keeps in the git folder, as if an older one had run."""
        shutil.rmtree(self.root / ".git" / "prereg-known")

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def read(self, path):
        return (self.root / path).read_text()

    def edit(self, path, old, new):
        assert old in self.read(path)
        self.write(path, self.read(path).replace(old, new))

    def plan(self, old, new):
        self.edit("plan.yaml", old, new)

    def add(self, plan="plan.yaml", expect=0):
        return self("add", "entry", plan, expect=expect)

    def amend(self, entry=1, reason="because", expect=0):
        return self("add", "entry", "--amends", entry, "--reason", reason, expect=expect)

    def override(self, gate="warm_enough", reason="going on"):
        return self("add", "override", "--entry", 1, "--gate", gate, "--reason", reason)

    def run(self, *options, entry=1, expect=0, **variables):
        os.environ.update({name: str(value) for name, value in variables.items()})
        try:
            return self("run", "--entry", entry, *options, expect=expect)
        finally:
            for name in variables:
                del os.environ[name]

    def audit(self, entry=1, options=("--no-diagnostics",)):
        return self("audit", "--entry", entry, "--json", *options).json

    def deviations(self, entry=1):
        """Each one's kind, and whether it is flagged or else is "awaiting" reproduction."""
        found = []
        for item in self.audit(entry)["deviations"]:
            found.append((item["kind"], item["flagged"] or ("awaiting" if item["awaiting"] else False)))
        return found

    def verdicts(self, name, entry=1):
        audit = self.audit(entry)
        found = {**audit["gates"], **audit["hypotheses"]}[name]
        return found["registered"], found["current"], found["standing"]

    def states(self, entry=1):
        return {name: phase["state"] for name, phase in self.audit(entry)["phases"].items()}

    @property
    def calls(self):
        file = Path(os.environ["CALLS"])
        return file.read_text().splitlines() if file.exists() else []

    def files(self, kind):
        """The ledger's `entries` or `runs`, oldest first."""
        return sorted(
            (self.root / "ledger" / kind).rglob("*.json*"), key=lambda file: file.stat().st_mtime_ns
        )

    def records(self, kind):
        lines = (line for file in self.files("runs") for line in file.read_text().splitlines())
        return [record["body"] for line in lines if (record := json.loads(line)["record"])["kind"] == kind]

    def everything_in_git(self):
        return self.git("cat-file", "--batch-all-objects", "--batch")
