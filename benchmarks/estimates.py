"""The statistics engine's speed beside scipy and pandas, and its memory on ten million rows.

    python benchmarks/estimates.py [bootstrap] [study] [memory] [search]

Prints Markdown tables. Run it on an idle machine; it takes under three minutes.
"""

import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from prereg.analyses.estimate import Estimate
from prereg.analyses.estimation.from_arrays import infer
from prereg.analyses.estimation.from_tables import compute
from prereg.analyses.inference import draws
from prereg.analyses.inference.design import Design
from prereg.analyses.overlap.reshaping import ReshapingSearch
from prereg.analyses.overlap.scores import layout_of, read_new, read_old
from prereg.artifacts.engine import connect, file_literal, parquet

RESAMPLES = 10_000
MEAN = Estimate(
    source="t",
    statistic="mean",
    columns=["x"],
    cluster=["item"],
    interval="percentile",
    seed=0,
    auto_version=2,
)
ARMS = ["control", "a", "b", "c", "d"]
MEASURES = [f"m{index}" for index in range(8)]


def timed(work, repeats):
    """The fastest of several times, in seconds, and the result. No run reuses another's draws."""
    times = []
    for _ in range(repeats):
        draws._cached_counts.cache_clear()
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def agree(ours, theirs):
    """A fast answer counts only if it is the same answer, to within resampling error."""
    slack = 0.08 * (theirs[1] - theirs[0])
    assert abs(ours.low - theirs[0]) < slack and abs(ours.high - theirs[1]) < slack, (ours, theirs)


def header(*columns):
    print(f"\n| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}")


def bootstrap_row(kind, x):
    import pandas as pd
    from scipy import stats

    def peer(batch):
        options = {"n_resamples": RESAMPLES, "method": "percentile", "vectorized": True, "rng": 0}
        return stats.bootstrap((x,), np.mean, batch=batch, **options).confidence_interval

    # scipy gets the better of batches that fit in cache and, where memory allows, none.
    batches = [max(1, 200_000 // len(x))] + ([None] if len(x) <= 10_000 else [])
    theirs, interval = min(timed(lambda b=b: peer(b), 7 if len(x) < 1000 else 1) for b in batches)
    ours, value = timed(lambda: infer(MEAN, Design.grid(len(x)), [x]), 7 if len(x) < 1000 else 2)
    connection = connect()
    connection.from_df(pd.DataFrame({"item": np.arange(len(x)).astype(str), "x": x})).create("t")
    whole, (from_table,) = timed(lambda: compute(connection, MEAN, {"t": "t"}, [None]), 2)
    agree(value, interval)
    agree(from_table, interval)
    times = f"{theirs * 1e3:,.1f} | {ours * 1e3:,.1f} | {theirs / ours:,.1f}× | {whole * 1e3:,.1f}"
    print(f"| {kind} | {len(x):,} | {times} |", flush=True)


def bootstrap():
    header(
        "Scores", "Units", "`scipy.stats.bootstrap`, ms", "prereg, ms", "Speed-up", "prereg from a table, ms"
    )
    rng = np.random.default_rng(0)
    for size in (600, 10_000, 100_000):
        bootstrap_row("continuous", rng.normal(size=size))
    for size in (600, 10_000):
        bootstrap_row("ratings, 1 to 5", rng.integers(1, 6, size) * 1.0)
        bootstrap_row("yes/no", (rng.random(size) < 0.3) * 1.0)


def study_table(path):
    import pandas as pd

    rng, shape = np.random.default_rng(0), (2, 5, 3, 750)
    family, arm, run, item = np.indices(shape).reshape(4, -1)
    labels = {"family": family, "arm": np.array(ARMS)[arm], "run": arm * 3 + run, "item": item}
    effects = ((0.1, (2, 5, 3, 1)), (1, 750), (1, shape))
    scores = {name: sum(rng.normal(0, *effect) for effect in effects).ravel() for name in MEASURES}
    connect().from_df(pd.DataFrame({**labels, **scores})).write_parquet(str(path))


def plain_script(path):
    """Each arm against the control, for each family and measure, resampling runs and items."""
    import pandas as pd
    from scipy import stats

    rng, found = np.random.default_rng(0), {}
    for family, rows in connect().read_parquet(str(path)).df().groupby("family"):
        for name in MEASURES:
            grids = {
                arm: pd.pivot_table(own, name, "run", "item").to_numpy() for arm, own in rows.groupby("arm")
            }
            for arm in ARMS[1:]:

                def difference(items, axis, pair=(grids[arm], grids["control"])):
                    items = np.atleast_2d(items).astype(int)
                    runs = [grid[:, items].mean(axis=-1) for grid in pair]
                    a, b = (
                        np.take_along_axis(m, rng.integers(3, size=m.shape), 0).mean(axis=0) for m in runs
                    )
                    return a - b

                options = {"n_resamples": RESAMPLES, "method": "percentile", "batch": 250, "rng": rng}
                result = stats.bootstrap((np.arange(750),), difference, vectorized=True, **options)
                found[name, arm, family] = np.ravel(result.confidence_interval)
    return found


def with_prereg(path, interval):
    connection, found = connect(), {}
    base = replace(MEAN, by=["family"], cluster=["run", "item"], interval=interval)
    for name in MEASURES:
        for arm in ARMS[1:]:
            estimate = replace(base, columns=[name], compare={"arm": [arm, "control"]})
            for value in compute(connection, estimate, {"t": parquet([path])}, [None]):
                found[name, arm, value.group["family"]] = value
    return found


def study():
    header("2 families × 5 arms × 3 runs × 750 items × 8 measures: 64 contrasts", "Seconds", "Speed-up")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "study.parquet")
        study_table(path)
        theirs, intervals = timed(lambda: plain_script(path), 1)
        print(f"| pandas and scipy, vectorised bootstrap over runs and items | {theirs:.2f} | |")
        for interval in ("percentile", "auto"):
            ours, values = timed(lambda interval=interval: with_prereg(path, interval), 3)
            print(f"| prereg, `interval: {interval}` | {ours:.2f} | {theirs / ours:.1f}× |", flush=True)
            for key in intervals if interval == "percentile" else ():
                agree(values[key], intervals[key])


PAIRED = replace(MEAN, compare={"arm": ["arm 0", "arm 1"]}, interval="auto")
LARGE = {
    "no interval": replace(PAIRED, cluster=None),
    "50,000 paired prompts × 100 rollouts": replace(PAIRED, cluster=["prompt"]),
    "5 runs × 1,000,000 items": replace(PAIRED, cluster=["run", "item"]),
    "5,000,000 pairs": replace(PAIRED, cluster=["pair"]),
    "independent rows": replace(PAIRED, cluster=[]),
}


def memory():
    header("Ten million rows, whole process", "Seconds", "Peak memory, GB")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.parquet")
        connect().execute(
            "COPY (SELECT 'arm ' || i % 2 AS arm, 'prompt ' || i // 200 AS prompt, i // 2 % 5 AS run,"
            " 'item ' || i // 10 AS item, 'pair ' || i // 2 AS pair, random() AS x"
            f" FROM range(10_000_000) t(i)) TO {file_literal(path)}"
        )
        for name in LARGE:
            subprocess.run([sys.executable, __file__, "--one", name, path], check=True)


def one_large(name, path):
    seconds, (value,) = timed(lambda: compute(connect(), LARGE[name], {"t": parquet([path])}, [None]), 1)
    assert value.value is not None and not value.note, value
    # Linux hands a parent's peak on to its child in ru_maxrss, but not in VmHWM.
    status = Path("/proc/self/status")
    if status.exists():
        peak = int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024
    else:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"| {name} | {seconds:.1f} | {peak / 1e9:.2f} |", flush=True)


def search():
    header("Searching unrelated tables for an estimate's scores", "Seconds")
    for tables, rows in ((1000, 400), (1, 10_000_000)):
        with tempfile.TemporaryDirectory() as folder:
            connection = connect()
            new, *earlier = (f"{folder}/{number}.parquet" for number in range(1 + tables))
            for path in (new, *earlier):
                connection.execute(
                    "COPY (SELECT 'arm ' || i % 2 AS arm, 'item ' || i // 2 AS item, random() AS x"
                    f" FROM range({rows}) t(i)) TO {file_literal(path)}"
                )
            seconds, matches = timed(partial(find_known, connection, new, earlier, rows), 1)
            assert not any(matches)
            print(f"| {tables:,} of {rows:,} rows | {seconds:.1f} |", flush=True)


def find_known(connection, new, earlier, rows):
    types = {"arm": "text", "item": "text", "x": "number"}
    search = ReshapingSearch(read_new(connection, parquet([new]), types, PAIRED), [rows] * len(earlier))
    tables = read_old(connection, layout_of(types, [PAIRED]), {(path,): rows for path in earlier})
    return [search.find(columns) for _, columns in tables]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        one_large(*sys.argv[2:])
    else:
        for part in (bootstrap, study, memory, search):
            if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                part()
