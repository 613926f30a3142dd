"""A harness's log gives the figure that the harness reported, or is refused."""

import json
from pathlib import Path

import pytest

from prereg.artifacts.columns import Column
from prereg.artifacts.engine import connect
from prereg.artifacts.tables.reading import read_table
from prereg.errors import TableError

LOGS = Path(__file__).with_name("logs")
EPOCHS = {"a": "CIII", "b": "ICCC", "c": "IIII", "d": "PCCI"}


@pytest.fixture
def mean(tmp_path):
    def mean(path, field):
        with connect() as connection:
            columns = {"v": Column("number", field=field)}
            read_table(connection, path, path.name, columns, {}, into=tmp_path / "out.parquet")
            return connection.execute(f"SELECT avg(v) FROM '{tmp_path}/out.parquet'").fetchone()[0]

    return mean


def inspect_log(folder, reducers, wrap=lambda grade: grade, **more):
    samples = []
    for name, grades in EPOCHS.items():
        for epoch, grade in enumerate(grades, 1):
            samples.append({"id": name, "epoch": epoch, "scores": {"match": {"value": wrap(grade)}}})
    spec = {"task": "t", "model": "m", "dataset": {}, "config": {"epochs": 4, "epochs_reducer": reducers}}
    log = {"version": 2, "status": "success", "eval": spec, "samples": samples, **more}
    (folder / "log.json").write_text(json.dumps(log, sort_keys=True))
    return folder / "log.json"


@pytest.mark.parametrize(
    ("reducer", "by_sample"),
    [
        ("mean", [1 / 4, 3 / 4, 0, 5 / 8]),
        ("max", [1, 1, 0, 1]),
        ("min", [0, 0, 0, 0]),
        ("median", [0, 1, 0, 3 / 4]),
        ("mode", [0, 1, 0, 1]),
        ("majority", [0, 1, 0]),
        ("at_least_3", [0, 1, 0, 0]),
        ("pass_at_2", [1 / 2, 1, 0, 5 / 6]),
        ("pass_k_2", [0, 1 / 2, 0, 1 / 6]),
    ],
)
def test_a_built_in_reducer_is_applied_to_plain_and_keyed_scores(mean, tmp_path, reducer, by_sample):
    expected = pytest.approx(sum(by_sample) / len(by_sample))
    assert mean(inspect_log(tmp_path, [reducer]), "scores.match.value") == expected
    keyed = inspect_log(tmp_path, [reducer], wrap=lambda grade: {"right": grade})
    assert mean(keyed, "scores.match.value.right") == expected


def test_the_headline_reducer_gives_the_value_and_the_others_have_fields(mean, tmp_path):
    results = {"headline": {"reducer": "max"}, "scores": [{"reducer": "min"}, {"reducer": "max"}]}
    log = inspect_log(tmp_path, ["min", "max"], results=results)
    assert mean(log, "scores.match.value") == 3 / 4
    assert mean(log, "scores.match.reduced.min") == 0
    assert mean(log, "scores.match.epoch_value") == 13 / 32


def test_a_custom_reducer_is_read_from_the_log_or_refused(mean, tmp_path):
    with pytest.raises(TableError, match="the reducer second_best, which is not one of Inspect's own"):
        mean(inspect_log(tmp_path, ["second_best"]), "scores.match.value")
    samples = [{"sample_id": name, "value": grade} for name, grade in zip("abcd", "ICIC", strict=True)]
    reductions = [{"scorer": "match", "reducer": "second_best", "samples": samples}]
    assert mean(inspect_log(tmp_path, ["second_best"], reductions=reductions), "scores.match.value") == 1 / 2


def test_a_log_whose_figure_its_reducers_name_does_not_explain_is_refused(mean, tmp_path):
    scores = [{"name": "match", "reducer": "at_least_3", "metrics": {"accuracy": {"value": 0.5}}}]
    with pytest.raises(TableError, match=r"reports 0\.5 for match .* samples give 0\.25"):
        mean(inspect_log(tmp_path, ["at_least_3"], results={"scores": scores}), "scores.match.value")


@pytest.mark.parametrize("status", ["cancelled", "error", "started"])
def test_an_unfinished_log_is_refused_in_any_order_of_keys(mean, tmp_path, status):
    with pytest.raises(TableError, match=f"its status is '{status}'"):
        mean(inspect_log(tmp_path, None, status=status), "scores.match.value")


def older_samples():
    samples = [json.loads(line) for line in (LOGS / "two_filters.jsonl").read_text().splitlines()]
    for sample in samples:
        del sample["filter"], sample["metrics"], sample["doc_hash"]
    return samples


@pytest.mark.parametrize("name", ["t.jsonl", "t.json"])
def test_filters_without_names_are_numbered_and_never_averaged(mean, tmp_path, name):
    lines = "\n".join(map(json.dumps, older_samples()))
    (tmp_path / name).write_text(lines if name == "t.jsonl" else json.dumps(older_samples(), indent=2))
    with pytest.raises(TableError, match=r"filter_1\.exact_match, filter_2\.exact_match"):
        mean(tmp_path / name, "exact_match")
    assert mean(tmp_path / name, "filter_1.exact_match") == 2 / 5
    assert mean(tmp_path / name, "filter_2.exact_match") == 1 / 5


def test_runs_that_a_label_tells_apart_are_not_taken_for_filters(mean, tmp_path):
    samples = [{**sample, "model": "ab"[at // 5]} for at, sample in enumerate(older_samples())]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, samples)))
    assert mean(tmp_path / "t.jsonl", "exact_match") == 3 / 10
