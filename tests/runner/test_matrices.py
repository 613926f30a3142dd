import pytest
from scipy import stats

STEP = """\
import os, pathlib, sys
trained = pathlib.Path(os.environ.get("PREREG_IN_TRAIN", "none"))
seen = sorted(path.read_text() for path in trained.glob("*/made"))
print(*sys.argv[1:], *seen, file=open(os.environ["CALLS"], "a"))
pathlib.Path(os.environ["PREREG_OUT"], "made").write_text("<" + " ".join(sys.argv[2:]) + ">")
"""
CHAIN = """\
title: t
phases:
  train:
    run: python step.py train {family} {seed}
    matrix: &runs
      family: {a: {layer: 14}, b: {layer: 37}}
      seed: [0, 1]
    exclude: [{family: b, seed: 1}]
  probe:
    requires: [train]
    run: python step.py probe {family.layer}
    matrix: *runs
    cells: [{family: a}, {family: b, seed: 0}]
  pool: {requires: [train], run: "python step.py pool {family}", cells: [{family: [a, b]}]}
"""


@pytest.fixture
def chain(lab):
    lab.write("step.py", STEP)
    lab.write("plan.yaml", CHAIN)
    return lab


@pytest.mark.slow
def test_each_cell_reads_its_matching_cells_as_soon_as_they_are_done(chain):
    chain.add()
    chain.run()
    assert chain.calls == [
        *("train a 0", "probe 14 <a 0>", "train a 1", "probe 14 <a 1>", "pool a <a 0> <a 1>"),
        *("train b 0", "probe 37 <b 0>", "pool b <b 0>"),
    ]


@pytest.mark.slow
def test_a_changed_setting_reruns_only_the_cells_that_use_it(chain):
    chain.add()
    chain.run()
    chain.plan("layer: 37", "layer: 38")
    assert "phases.probe.settings.family.layer: 37 → 38" in chain.amend().out
    chain.run()
    assert chain.calls[8:] == ["probe 38 <b 0>"]


def test_a_failed_cell_holds_back_only_its_own_chain(chain):
    chain.edit("step.py", "seen =", "assert sys.argv[1:] != ['train', 'a', '1']\nseen =")
    chain.add()
    chain.run(expect=1)
    assert [call.split(" <")[0] for call in chain.calls] == [
        "train a 0",
        "probe 14",
        "train b 0",
        "probe 37",
        "pool b",
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{family: b, seed: 1}", "{famly: b}", "Did you mean family?"),
        ("{family: b, seed: 1}", "{family: c}", "c is not a value of family"),
        ("{family: b, seed: 1}", "{seed: [0, 1]}", "leaves the phase no cell"),
        ("b: {layer: 37}", "b: {layers: 37}", "b has no setting layer"),
        ("{family.layer}", "{size.layer}", "not a key of this phase's matrix"),
        ("seed: [0, 1]\n", "seed: [{a: 1}]\n", "list plain values"),
        ("  pool: {", "  pool: {hub: {vectors: org/name@main}, ", "all 40 digits"),
    ],
)
def test_a_bad_matrix_is_refused(chain, old, new, message):
    chain.plan(old, new)
    assert message in chain.add(expect=2).err


def test_several_contrasts_in_one_estimate_are_each_the_plain_contrast(lab):
    lab.plan("[base, warm]}", "[base, warm, cold]}")
    lab.plan(
        "compare: {arm: [warm, base]}, cluster",
        "compare: {arm: [warm, cold]}, against: base, interval: t, adjust: holm, cluster",
    )
    lab.plan("lift >= min_lift", 'lift["warm"] >= min_lift')
    lab.add()
    lab.run(expect=3)
    rows = lab(
        "sql", "select arm, list(score order by prompt) as scores from scores group by arm", "--json"
    ).json
    scores = {row["arm"]: row["scores"] for row in rows}
    warm, cold = lab.audit()["estimates"]["lift"]
    for found, factor in ((warm, 2), (cold, 1)):
        expected = stats.ttest_rel(scores[found["group"]["arm"]], scores["base"])
        assert (found["low"], found["high"]) == pytest.approx(tuple(expected.confidence_interval(0.975)))
        assert found["p_adjusted"] == pytest.approx(expected.pvalue * factor)


@pytest.mark.hub
def test_a_hub_input_is_fetched_at_its_commit(lab):
    address = "HuggingFaceTB/SmolLM2-135M@93efa2f097d58c2a74874c7e644dbc9b0cee75a2"
    lab.write("read.sh", 'grep -o \'"hidden_size": [0-9]*\' "$PREREG_IN_CONFIG" >> "$CALLS"')
    lab.write(
        "plan.yaml", f"title: t\nphases:\n  a: {{run: sh read.sh, hub: {{config: {address}/config.json}}}}"
    )
    lab.add()
    lab.run()
    assert lab.calls == ['"hidden_size": 576']
    lab.plan("config.json", "absent.json")
    lab.amend()
    assert "has no absent.json" in lab.run(expect=1).err


def test_a_cell_with_nothing_to_read_gets_a_warning(chain):
    chain.plan("{family: b, seed: 0}]", "{family: b}]")
    assert "train has no cell for family=b,seed=1 to read" in chain.add().err


def _add_reader(lab, labels, script, *, own_cells=False):
    """Register a matrix that writes a table and a model into a subfolder, and a script that reads it."""
    lab.write(
        "make.sh",
        'cd "$PREREG_OUT"; mkdir r; echo weights > r/model; printf "item,score\\na,1\\n,\\n" > r/t.csv',
    )
    lab.write("read.sh", f'cd "$PREREG_IN_MAKE"; {script} >> "$CALLS"')
    matrix = f"matrix: {{m: {labels}}}"
    reader = f"run: 'sh read.sh {{m}}', {matrix}" if own_cells else "run: sh read.sh"
    lab.write(
        "plan.yaml",
        "title: t\nphases:\n"
        f"  make: {{run: 'sh make.sh {{m}}', {matrix}, table: r/t.csv, columns: {{score: number}}}}\n"
        f"  read: {{{reader}, requires: [make]}}\n",
    )
    lab.add()


def test_a_cell_that_reads_one_other_finds_the_files_beside_its_table(lab):
    _add_reader(lab, ["x", "y"], "cat r/model", own_cells=True)
    lab.run()
    assert lab.calls == ["weights", "weights"]


def test_cells_whose_labels_are_too_long_for_a_folder_can_be_read(lab):
    prompt = "You are a helpful assistant. " * 10
    _add_reader(lab, [f"{prompt}Be warm.", f"{prompt}Be cold."], "cat m=You*/r/model")
    lab.run()
    assert lab.calls == ["weights", "weights"]


def test_a_blank_row_does_not_gain_labels_in_the_joint_table(lab):
    _add_reader(lab, ["x", "y"], "tr -d '\\r' < r/t.csv")
    lab.run()
    assert lab.calls == ["m,item,score", "x,a,1", "y,a,1"]
