"""MLflow, TensorBoard and Weights & Biases write local stores, and prereg must read what was logged.

prereg imports their libraries, so these tests need them beside it: see requirements-trackers.txt.
"""

import math
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from prereg.artifacts.columns import Column, Layout
from prereg.artifacts.engine import connect, parquet
from prereg.artifacts.output_folders import files_in
from prereg.artifacts.tables.reading import read_table
from prereg.errors import TableError

pytestmark = [
    pytest.mark.tools,
    pytest.mark.skipif(not find_spec("tensorboardX"), reason="run it where requirements-trackers.txt is"),
]

OFFLINE = {
    "DO_NOT_TRACK": "true",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_MODE": "offline",
    "WANDB_SILENT": "true",
}
MLFLOW = """\
import math, os, time
from mlflow import MlflowClient
for uri in ("sqlite:///mlflow.db", "file:" + os.path.abspath("mlruns")):
    client = MlflowClient(uri)
    def run(experiment, name, points, status="FINISHED"):
        id = client.create_run(experiment, run_name=name).info.run_id
        client.log_param(id, "seed", len(name))
        for step, value in points:
            client.log_metric(id, "val/acc", value, step=step)
            time.sleep(0.003)
        if status:
            client.set_terminated(id, status)
        return id
    main, old = client.create_experiment("main"), client.create_experiment("old")
    id = run(main, "resumed", [(0, 0.1), (1, 0.9), (1, 0.5), (2, 0.8), (2, 0.7)])
    client.log_metric(id, "status", 3)
    run(main, "nan", [(0, 0.5), (1, math.nan)])
    run(main, "inf", [(0, -math.inf)])
    run(main, "failed", [(0, 0.99)], "FAILED")
    run(main, "killed", [(0, 0.99)], None)
    client.delete_run(run(main, "deleted", [(0, 0.01)]))
    run(old, "trashed", [(0, 0.02)])
    client.delete_experiment(old)
os.makedirs(f"mlruns/{main}/{id}/artifacts", exist_ok=True)
open(f"mlruns/{main}/{id}/artifacts/model.pt", "w").write("weights")
"""
TENSORBOARD = """\
import math
from tensorboard.summary import Writer
from tensorboardX import SummaryWriter
def run(name, points, **options):
    with SummaryWriter(f"logs/{name}", **options) as writer:
        for step, value in points:
            writer.add_scalar("val/acc", value, step)
        writer.add_text("note", "no number", 0)
run("resumed", [(0, 0.125), (1, 0.25), (2, 0.5), (3, 0.875)], filename_suffix="z")
run("resumed", [(1, 0.375), (2, 0.75)], filename_suffix="a")
run("purged", [(0, 0.125), (1, 0.25)], filename_suffix="z")
run("purged", [], purge_step=1)
run("nan", [(0, 0.5), (1, math.nan)])
writer = Writer("logs/deep/tensors")
writer.add_scalar("val/acc", 0.5, 0)
writer.add_scalar("val/acc", math.inf, 1)
writer.close()
with SummaryWriter("logs") as writer:
    writer.add_hparams({"seed": 3, "arm": "warm"}, {"val/acc": 0.25}, name="tuned")
open("logs/nan/model.ckpt", "w").write("weights")
"""
WANDB = """\
import math, wandb
settings = wandb.Settings(x_disable_stats=True, x_disable_meta=True, console="off")
def start(name, **options):
    return wandb.init(project="p", name=name, config={"seed": len(name)}, settings=settings, **options)
with start("long") as run:
    run.define_metric("loss", summary="min")
    for step in range(400):
        run.log({"val/acc": step / 1000, "loss": abs(step - 7) + 1, "test": {"f1": 0.5}})
    run.log({"text": "x" * 100_000})
    run.summary["by_hand"] = 0.25
run = start("resumed", id="same")
run.log({"val/acc": 0.1}, step=0)
run.log({"val/acc": 0.9}, step=1)
run.finish(exit_code=1)
with start("resumed", id="same", resume="allow") as run:
    run.log({"val/acc": 0.5}, step=1)
with start("nan") as run:
    run.log({"val/acc": 0.5})
    run.log({"val/acc": math.nan})
run = start("failed")
run.log({"val/acc": 0.99})
run.finish(exit_code=1)
"""
TRAIN = """\
import os, sys
tracker, seed, out = sys.argv[1], int(sys.argv[2]), os.environ["PREREG_OUT"]
value = seed / 4 + float(os.environ.get("LUCK", 0))
if tracker == "mlflow":
    import mlflow
    mlflow.set_tracking_uri(f"sqlite:///{out}/mlflow.db")
    with mlflow.start_run():
        mlflow.log_metric("acc", value)
elif tracker == "wandb":
    import wandb
    with wandb.init(settings=wandb.Settings(x_disable_stats=True, x_disable_meta=True)) as run:
        run.log({"acc": value})
else:
    from tensorboardX import SummaryWriter
    with SummaryWriter(f"{out}/logs" if tracker == "in_out" else None) as writer:
        for step in range(int(os.environ.get("STEPS", 1)) if "EXIT" in os.environ else 1):
            writer.add_scalar("acc", value, step)
sys.exit(int(os.environ.get("EXIT", 0)))
"""
PLAN = """\
title: Tracked
phases:
  train:
    run: $PREREG_PYTHON train.py TRACKER {seed}
    matrix: {seed: [1, 2]}
    PLACE
    columns: {acc: number}
  count:
    requires: [train]
    run: sh -c 'test $(cat $PREREG_IN_TRAIN/*.jsonl | wc -l) = 2'
estimates:
  acc: {from: train, mean: acc, cluster: [seed]}
hypotheses:
  H1: {outcomes: {supported: acc > 0.5, refuted: otherwise}}
"""


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    for script in (MLFLOW, TENSORBOARD, WANDB):
        variables = {**os.environ, **OFFLINE, "HOME": str(folder)}
        subprocess.run([sys.executable, "-c", script], cwd=folder, env=variables, check=True)
    return folder


@pytest.fixture
def read(tmp_path):
    def read(path, *fields, rows_at=None):
        """Return the rows, sorted. Fields before `val/acc` are text, and the others are numbers."""
        columns = {}
        for number, field in enumerate(fields):
            kind = "text" if number < fields.index("val/acc") else "number"
            columns[f"c{number}"] = Column(kind, field=field, layout=Layout(rows_at=rows_at))
        with connect() as connection:
            read_table(connection, path, path.name, columns, {}, tmp_path / "t.parquet")
            return connection.execute(f"FROM {parquet([tmp_path / 't.parquet'])} ORDER BY ALL").fetchall()

    return read


def contents(folder):
    files = {name: (folder / name).read_bytes() for name in files_in(folder) if (folder / name).is_file()}
    return files, sorted(folder.rglob("*"))


@pytest.mark.parametrize("store", ["mlflow.db", "mlruns"])
def test_mlflow_gives_every_run_and_values_only_for_those_that_finished(stores, read, store):
    before = contents(stores)
    assert read(
        stores / store, "name", "experiment", "status", "val/acc", "params.seed", "metrics.status"
    ) == [
        ("deleted", "main", "deleted", None, 7, None),
        ("failed", "main", "failed", None, 6, None),
        ("inf", "main", "finished", -math.inf, 3, None),
        ("killed", "main", "unfinished", None, 6, None),
        ("nan", "main", "finished", None, 3, None),
        ("resumed", "main", "finished", 0.7, 7, 3),
        ("trashed", "old", "deleted", None, 7, None),
    ]
    steps = read(stores / store, "name", "step", "val/acc", rows_at="steps")
    assert [row[1:] for row in steps if row[0] == "resumed"] == [("0", 0.1), ("1", 0.5), ("2", 0.7)]
    assert {("failed", "0", 0.99), ("deleted", "0", None)} <= set(steps)
    assert contents(stores) == before


@pytest.mark.parametrize("store", ["mlruns", "logs", "wandb"])
def test_what_a_desktop_leaves_in_a_folder_is_no_part_of_a_run(stores, read, tmp_path, store):
    copy = shutil.copytree(stores / store, tmp_path / store, symlinks=True)
    for file in [path for path in copy.rglob("*") if path.is_file()]:
        for name in (f"._{file.name}", f"{file.name}:Zone.Identifier", "desktop.ini", ".DS_Store"):
            file.with_name(name).write_bytes(b"\0\5\xff")
    assert read(copy, "run", "val/acc") == read(stores / store, "run", "val/acc")


def test_a_run_whose_name_starts_with_an_underscore_is_kept(stores, read, tmp_path):
    copy = shutil.copytree(stores / "logs", tmp_path / "logs")
    (copy / "resumed").rename(copy / "_resumed")
    assert ("_resumed", 0.75) in read(copy, "run", "val/acc")


def test_a_log_that_git_lfs_has_not_fetched_is_named_as_such(stores, read, tmp_path):
    copy = shutil.copytree(stores / "logs", tmp_path / "logs")
    next(copy.rglob("*tfevents*")).write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(TableError, match="git lfs pull"):
        read(copy, "val/acc")


def test_a_run_that_mlflow_would_skip_is_refused(stores, read, tmp_path):
    copy = shutil.copytree(stores / "mlruns", tmp_path / "mlruns")
    next(copy.glob("[0-9]*/*/meta.yaml")).unlink()
    with pytest.raises(TableError, match="which MLflow cannot read"):
        read(copy, "val/acc")


def test_tensorboard_gives_each_folder_as_a_run_without_the_steps_that_a_resume_abandoned(stores, read):
    assert read(stores / "logs", "run", "params.arm", "val/acc") == [
        (".", None, None),
        ("deep/tensors", None, math.inf),
        ("nan", None, None),
        ("purged", None, 0.125),
        ("resumed", None, 0.75),
        ("tuned", "warm", 0.25),
    ]
    steps = read(stores / "logs/resumed", "step", "val/acc", rows_at="steps")
    assert steps == [("0", 0.125), ("1", 0.375), ("2", 0.75)]


def test_wandb_gives_each_runs_summary_and_joins_the_logs_of_a_resumed_run(stores, read):
    fields = ("name", "status", "val/acc", "params.seed", "loss.min", "test.f1", "by_hand")
    assert read(stores / "wandb", *fields) == [
        ("failed", "failed", None, 6, None, None, None),
        ("long", "finished", 0.399, 4, 1, 0.5, 0.25),
        ("nan", "finished", None, 3, None, None, None),
        ("resumed", "finished", 0.5, 7, None, None, None),
    ]
    steps = read(stores / "wandb", "name", "step", "val/acc", rows_at="steps")
    assert [row[1:] for row in steps if row[0] == "resumed"] == [("0", 0.1), ("1", 0.5)]
    assert len([row for row in steps if row[0] == "long"]) == 401


@pytest.mark.parametrize("pattern", ["wandb/offline*/*.wandb", "logs/resumed/*z"])
def test_a_log_that_was_cut_short_gives_no_final_value(stores, read, tmp_path, pattern):
    log = max(stores.glob(pattern), key=lambda file: file.stat().st_size)
    (tmp_path / log.name).write_bytes(log.read_bytes()[:-30])
    assert read(tmp_path / log.name, "status", "val/acc") == [("unfinished", None)]


def test_a_damaged_log_or_another_kind_of_file_is_refused(stores, read, tmp_path):
    log = max(stores.glob("wandb/offline*/*.wandb"), key=lambda file: file.stat().st_size)
    (tmp_path / log.name).write_bytes(log.read_bytes().replace(b"0.399", b"0.999"))
    with pytest.raises(TableError, match="checksum fails"):
        read(tmp_path / log.name, "val/acc")
    for name, message in {
        "a.wandb": "is no log",
        "a.db": "not an MLflow",
        "a.tfevents.1": "no event",
    }.items():
        (tmp_path / name).write_text("val/acc\n" * 50)
        with pytest.raises(TableError, match=message):
            read(tmp_path / name, "val/acc")


def tracked_plan(lab, tracker, place):
    lab.write("train.py", TRAIN)
    lab.write("plan.yaml", PLAN.replace("TRACKER", tracker).replace("PLACE", place))
    lab.add()


@pytest.mark.parametrize(
    ("tracker", "place"),
    [("mlflow", "table: mlflow.db"), ("wandb", "writes: wandb/*run-*/"), ("tensorboard", "writes: runs/*/")],
)
def test_a_script_that_only_logs_to_a_tracker_gives_a_verdict(lab, tracker, place):
    tracked_plan(lab, tracker, place)
    lab.run(**OFFLINE)
    assert lab.audit(options=())["estimates"]["acc"][0]["value"] == 0.375
    assert (lab.verdicts("H1"), lab.deviations()) == (("refuted", "refuted", "confirmatory"), [])


@pytest.mark.parametrize(("steps", "standing"), [(1, "deviated"), (3, "revised"), (0, "revised")])
def test_a_score_logged_before_a_crash_is_no_free_try_but_part_of_a_curve_is_no_score(lab, steps, standing):
    tracked_plan(lab, "in_out", "table: logs/")
    lab.run(expect=1, EXIT=1, STEPS=steps)
    lab.run(LUCK=1)
    assert lab.verdicts("H1")[2] == standing


def test_a_store_is_pinned_without_its_artifacts_and_a_failed_run_is_missing_evidence(lab, stores):
    shutil.copytree(stores / "mlruns", lab.root / "mlruns")
    columns = "{name: text, acc: {type: number, field: val/acc}}"
    estimates = "\n".join(
        f"  {name}: {{from: runs, mean: acc, where: {{name: {names}}}}}"
        for name, names in {"one": "[resumed]", "both": "[resumed, failed]"}.items()
    )
    lab.write(
        "plan.yaml",
        f"title: T\nphases:\n  runs: {{file: mlruns, columns: {columns}}}\nestimates:\n{estimates}",
    )
    pins = lab("add", "entry", "--json").json["pins"]
    assert any(".trash" in path for path in pins) and not any("model.pt" in path for path in pins)
    lab.run()
    values = lab.audit()["estimates"]
    assert (values["one"][0]["value"], values["both"][0]["value"]) == (0.7, None)
