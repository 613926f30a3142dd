"""Large inputs through the command line: ten million rows, and a matrix of 2,000 cells.

python benchmarks/scale.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import PREREG, call, new_study, table

ROWS = """\
title: Ten million rows, {name}
phases:
  scores:
    file: {name}.csv
    columns: {{arm: text, prompt: text, score: number}}
    expect: {{cells: {{arm: [a, b]}}, rows_per_cell: 5000000}}
estimates:
  lift: {{from: scores, mean: score, compare: {{arm: [b, a]}}, cluster: [prompt]}}
gates:
  check: {{pass: lift.low > 0}}
"""
WRITE = """\
import duckdb, sys
duckdb.sql(f'''copy (select if(n % 2 = 0, 'a', 'b') as arm, 'p' || n // 200 as prompt,
random() + n % 2 as score from range(10000000) t(n)) to '{sys.argv[1]}.csv' ''')
"""
CELLS = f"""\
title: Many cells
phases:
  sweep:
    run: sh cell.sh {{n}}
    matrix: {{n: {list(range(2000))}}}
    table: t.csv
    columns: {{score: number}}
estimates:
  m: {{from: sweep, mean: score}}
gates:
  check: {{pass: m > 0}}
"""


def measured(folder, *arguments):
    start = time.perf_counter()
    process = subprocess.Popen(
        [PREREG, *arguments], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return [" ".join(arguments), f"{time.perf_counter() - start:.2f} s", f"{usage.ru_maxrss / 1e6:.2f} GB"]


def life_of(folder, plan, entry):
    commands = (
        ["add", "entry", plan],
        *[["run", "--entry", entry]] * 2,
        ["audit", "--entry", entry],
        ["verify", "--recompute"],
    )
    return [measured(folder, *command) for command in commands]


with tempfile.TemporaryDirectory() as scratch:
    study = new_study(
        Path(scratch, "rows"), {f"{name}.yaml": ROWS.format(name=name) for name in ("first", "second")}
    )
    for name in ("first", "second"):
        call(study, sys.executable, "-c", WRITE, name)
    # The second plan's scores are also compared with the first's.
    table(
        ["Ten million rows of CSV", "Time", "Peak memory"],
        life_of(study, "first.yaml", "1") + life_of(study, "second.yaml", "2")[1:2],
    )
    study = new_study(
        Path(scratch, "cells"),
        {"plan.yaml": CELLS, "cell.sh": 'printf "score\\n$1\\n" > "$PREREG_OUT/t.csv"'},
    )
    table(["2,000 cells, each with a table", "Time", "Peak memory"], life_of(study, "plan.yaml", "1"))
