"""Long ledgers, written by prereg's own code."""

from timing import call, new_study

from prereg import api
from prereg.registry.format.records import Note
from prereg.runner.run import Runner
from prereg.runner.selection import Selection

SCORE = """\
awk -v seed="$PREREG_SEED$1" 'BEGIN {
    srand(seed); print "arm,item,score"
    for (i = 0; i < 20; i++) { print "a," i "," rand(); print "b," i "," rand() + 0.5 }
}' > "$PREREG_OUT/t.csv"
"""
PLAN = """\
title: Study {seed}
seed: {seed}
phases:
  {sweep}
  scores: {{run: sh score.sh, table: t.csv, columns: &columns {{arm: text, item: text, score: number}}}}
  probe: {{requires: [check], run: sh score.sh 1, table: t.csv, columns: *columns}}
estimates:
  lift: {{from: scores, mean: score, compare: {{arm: [b, a]}}, cluster: [item]}}
  effect: {{from: probe, mean: score, compare: {{arm: [b, a]}}, cluster: [item]}}
gates:
  check: {{pass: lift >= 0.1 and lift.low > 0}}
hypotheses:
  H1: {{outcomes: {{supported: effect.low > 0, refuted: effect.high < 0.1, inconclusive: otherwise}}}}
"""


def plan(seed, cells=0):
    sweep = f"sweep: {{run: 'true', matrix: {{n: {list(range(cells))}}}}}" if cells else ""
    return PLAN.format(seed=seed, sweep=sweep)


def studies(folder, count, cells=0):
    """`count` plans, each run to its verdicts: 9 records, and 2 more for each cell of a sweep."""
    study = api.Study(new_study(folder, {"score.sh": SCORE, "new.yaml": plan(0)}), api.Watcher())
    lineages = []
    for seed in range(1, count + 1):
        (folder / "plan.yaml").write_text(plan(seed, cells))
        lineages.append(study.add_entry(folder / "plan.yaml").hash)
    study.workspace.rebuild_database = lambda **_: None  # a thousand rebuilds would only slow the set-up
    for lineage in lineages:
        Runner(study.workspace, lineage, Selection(), study.watcher).run()
        study.workspace.ledger.commit("run")
    study.add_note("Brings PREREG.md up to date.")
    call(folder, "git", "gc", "-q")
    return folder


def notes(folder, count):
    """The worst shape for git: every record is a file and a commit of its own."""
    study = api.Study(new_study(folder, {"score.sh": SCORE, "new.yaml": plan(0)}), api.Watcher())
    stream = []
    for number in range(1, count):
        record = study.workspace.append(
            Note(text=f"Note {number}, of an ordinary length for a note."), entry=str(number)
        )
        data, parent = (folder / record.path).read_bytes(), b"from HEAD^0\n" if number == 1 else b""
        stream.append(
            b"commit refs/heads/notes\ncommitter B <b@example.org> %d +0000\n"
            b"data 4\nnote\n%bM 644 inline %b\ndata %d\n%b\n"
            % (1_700_000_000 + number, parent, record.path.encode(), len(data), data)
        )
    call(folder, "git", "fast-import", "--quiet", given=b"".join(stream))
    call(folder, "git", "reset", "-q", "notes")
    api.Study(folder).add_note("Brings PREREG.md up to date.")
    call(folder, "git", "gc", "-q")
    return folder
