"""Every command, and the API call behind it, on a small study, a long ledger and a large plan.

python benchmarks/interfaces.py
"""

import os
import shlex
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import duckdb
import ledgers
from timing import PREREG, call, new_study, table

import prereg

LARGE = """\
title: A large plan
thresholds:
  least: {{value: {least}, basis: a pilot}}
phases:
  sweep: {{run: 'true', matrix: {{n: {cells}}}}}
  scores:
    file: scores.csv
    columns: {{arm: text, task: text, item: text, score: number}}
    expect: {{cells: {{task: {tasks}}}}}
estimates:
  lift: {{from: scores, mean: score, compare: {{arm: [b, a]}}, by: [task], cluster: [item]}}
gates:
  check: {{pass: count(lift >= least and lift.low > 0) >= 30}}
hypotheses:
  H1: {{outcomes: {{supported: lift.low > least, refuted: lift.high < least, inconclusive: otherwise}}}}
"""
ROWS = """\
COPY (SELECT if(n % 2 = 0, 'a', 'b') AS arm, 't' || n // 2 % 50 AS task, 'p' || n // 100 AS item,
random() + n % 2 * (1 + n // 2 % 50 / 50) AS score FROM range(1000000) t(n)) TO '{}'
"""
WORK = {
    "check new.yaml": lambda study: study.check("new.yaml"),
    "add entry new.yaml": lambda study: study.add_entry("new.yaml"),
    "add entry amended.yaml --amends 1 --reason x": lambda study: study.add_entry(
        "amended.yaml", amends=1, reason="x"
    ),
    "add note x": lambda study: study.add_note("x"),
    "add deviation --entry 1 --reason x": lambda study: study.add_deviation(entry=1, reason="x"),
    "add void --entry 1 --phase scores --reason x": lambda study: study.add_void(
        entry=1, phase="scores", reason="x"
    ),
    "add override --entry 1 --gate check --reason x": lambda study: study.add_override(
        entry=1, gate="check", reason="x"
    ),
    "add stop --entry 1 --reason x": lambda study: study.add_stop(entry=1, reason="x"),
    "run --entry 1": lambda study: study.run(1),
    "run --entry 1 --dry-run": lambda study: study.dry_run(1),
    "gate --entry 1 check": lambda study: prereg.require_gate("check", entry=1, study=study.root),
    "status": lambda study: study.audits(),
    "audit --entry 1 --diagnostics": lambda study: study.audit(1, diagnostics=True),
    "log": lambda study: study.log(),
    "show 1": lambda study: study.show(1),
    "diff 1": lambda study: study.diff(1),
    "sql --entry 1 --csv 'FROM scores'": lambda study: study.table("scores", entry=1).to_pandas(),
    "report": lambda study: study.report().save(),
    "report --format latex": lambda study: study.report().render("latex"),
    "report --format osf": lambda study: study.report().render("osf"),
    "report --entry 1 --figures figures": lambda study: study.report(1).save_figures(study.root / "figures"),
    "verify": lambda study: study.verify(),
    "verify --recompute": lambda study: study.verify(recompute=True),
    "checkpoint": lambda study: study.checkpoint(),
    "seal --key key": lambda study: study.seal(sealing=prereg.Sealing(str(study.root / "key"))),
    "artifacts list": lambda study: study.artifacts(),
    "artifacts export out": lambda study: study.export_artifacts(study.artifacts(), study.root / "out"),
    "artifacts import out": lambda study: study.import_artifacts(study.artifacts(), study.root / "out"),
}


def large_plan(least):
    return LARGE.format(least=least, cells=list(range(200)), tasks=[f"t{n}" for n in range(50)])


def large(folder):
    """A million rows in 50 groups, 200 cells, and 20 amendments after results."""
    study = prereg.Study(new_study(folder, {"plan.yaml": large_plan(0.5)}), prereg.Watcher())
    duckdb.sql(ROWS.format(folder / "scores.csv"))
    study.run(study.add_entry("plan.yaml"))
    for step in range(20):
        (folder / "plan.yaml").write_text(large_plan(0.6 + step / 100))
        study.run(study.add_entry(amends=1, reason="A threshold is moved."))
    (folder / "new.yaml").write_text(large_plan(0.4))
    return folder


def prepared(folder, command):
    """A copy for a command that changes the study, in the state that it needs."""
    if not command.startswith(("add", "seal", "artifacts export", "artifacts import")):
        return folder
    shutil.rmtree(copy := folder.with_name("copy"), ignore_errors=True)
    study = prereg.Study(shutil.copytree(folder, copy, symlinks=True), prereg.Watcher())
    if command.startswith("add override"):
        study.add_void(entry=1, phase="scores", reason="It shuts the gate.")
    if command.startswith("artifacts import"):
        (copy / "artifacts/local").rename(copy / "out")
    os.sync()  # or the command's own syncs would pay for the copying
    return copy


def through_the_command(folder, command):
    return call(prepared(folder, command), PREREG, *shlex.split(command))


def through_the_api(folder, command):
    """With Python started and its imports done."""
    study, start = prereg.Study(prepared(folder, command), prereg.Watcher()), time.perf_counter()
    WORK[command](study)
    return time.perf_counter() - start


def both(folder, command):
    ways = (through_the_command, through_the_api)
    return " / ".join(f"{statistics.median(way(folder, command) for _ in range(3)):.2f}" for way in ways)


def starting(work, folders):
    (work / "small.csv").write_text(
        "arm,item,score\n" + "".join(f"a,{n},{n}\nb,{n},{n * 2}\n" for n in range(20))
    )
    commands = [
        "init",
        "demo",
        "schema",
        "init --from small.csv",
        f"init --from {folders[-1].name}/scores.csv",
    ]
    rows = [
        [command, f"{call(work, PREREG, *command.split(), *[f'new{at}'] * (command != 'schema')):.2f}"]
        for at, command in enumerate(commands)
    ]
    table(["Command", "Seconds"], rows)


def main(work):
    studies = {
        "One small plan": ledgers.studies(work / "small", 1),
        "100 plans": ledgers.studies(work / "long", 100),
        "One large plan": large(work / "large"),
    }
    for folder in studies.values():
        call(folder, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key")
        plan = large_plan(0.3) if folder.name == "large" else ledgers.plan(1).replace("0.1 and", "0.2 and")
        (folder / "amended.yaml").write_text(plan)
    table(
        ["Seconds: command / API", *studies],
        [[f"`{command}`", *(both(folder, command) for folder in studies.values())] for command in WORK],
    )
    starting(work, list(studies.values()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
