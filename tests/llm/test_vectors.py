"""Where a probe's vectors come from: contrasting texts, a folder or the hub."""

import json

import numpy as np
import pytest

from prereg.errors import PhaseError, TableError

TEXTS = {
    ("joy", "high"): ["What a fine day it is.", "I am glad of it, very glad indeed."],
    ("joy", "low"): ["What a dull day it is."],
    ("fear", "high"): ["Something is behind the door."],
    ("fear", "low"): ["Nothing is behind the door.", "We are safe here."],
    ("other", "high"): ["This one is not asked for."],
}
ROWS = [
    {"concept": concept, "kind": kind, "text": text}
    for (concept, kind), texts in TEXTS.items()
    for text in texts
]
PROBED = {"given": [{"text": "One two three"}], "neutral": [{"text": "Four five"}]}
PLAN = """\
title: Vectors
phases:
  texts: {file: texts.csv, columns: {concept: text}}
  vectors: {uses: vectors, with: {from: texts, model: lab/model@COMMIT, layer: 2, concepts: [joy, fear]}}
  states: {uses: probe, with: {from: texts, model: lab/model@COMMIT, vectors_from: vectors, neutral: texts}}
estimates:
  fear: {from: states, mean: probe_fear}
""".replace("COMMIT", "a" * 40)


def state(text, layer=2):
    from tiny import load

    model, tokenizer = load("tiny")
    states = model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True).hidden_states
    return states[layer][0, 1:].mean(0).detach().numpy()


def probe(ml, tables=PROBED, **options):
    return ml("probe", tables, model="./tiny", layer=2, neutral="neutral", normalise=False, **options).rows[0]


@pytest.mark.models
def test_each_concept_gets_the_difference_of_its_means_and_a_probe_reads_it(ml):
    untidy = [{**ROWS[0], "concept": " Joy", "kind": "HIGH "}, *ROWS[1:], {**ROWS[0], "text": ""}]
    done = ml("vectors", untidy, model="./tiny", layer=2, concepts=["joy", "fear"])
    probed = probe(ml, {**PROBED, "found": done.out}, vectors_from="found", names=["joy", "fear"])
    for row in done.rows:
        high, low = (
            np.mean([state(text) for text in TEXTS[row["concept"], kind]], 0) for kind in ("high", "low")
        )
        assert row["vectors_length"] == pytest.approx(np.linalg.norm(high - low), rel=1e-4)
        expected = state("One two three") @ (high - low)
        assert probed[f"probe_{row['concept']}_uncentred"] == pytest.approx(expected, rel=1e-3)
    counts = [done.column(f"vectors_{name}") for name in ("high", "low", "missing")]
    assert counts == [[2, 1], [1, 2], [1, 0]]


@pytest.mark.models
def test_without_concepts_all_the_rows_give_one_vector(ml):
    rows = [{"side": "high", "text": "Good day to you."}, {"side": "low", "text": "Go away now."}]
    done = ml("vectors", rows, model="./tiny", layer=2, kind_column="side")
    expected = state("One two three") @ (state(rows[0]["text"]) - state(rows[1]["text"]))
    probed = probe(ml, {**PROBED, "found": done.out}, vectors_from="found")
    assert probed["probe_uncentred"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.models
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS[:2], "has no low text of joy"),
        ([*ROWS, {**ROWS[0], "kind": "middling"}], "is 'middling'. It must be high or low"),
        ([*ROWS, {**ROWS[0], "concept": None}], "concept is empty"),
        ([ROWS[0], {**ROWS[0], "kind": "low"}], "are the same"),
        ([ROWS[0], {**ROWS[2], "text": ""}], "too short"),
    ],
)
def test_texts_that_give_no_direction_are_refused(ml, rows, message):
    with pytest.raises((PhaseError, TableError), match=message):
        ml("vectors", rows, model="./tiny", layer=2, concepts="joy")


@pytest.mark.models
@pytest.mark.parametrize("kind", ["model", "dataset"])
def test_vectors_on_the_hub_are_taken_from_their_commit(ml, torch, monkeypatch, kind):
    """The hub's download cache is filled beforehand, and stands in for the hub."""
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(ml.root / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    for commit in ("a" * 40, "b" * 40):
        folder = ml.root / f"cache/{kind}s--lab--vectors/snapshots/{commit}/small"
        folder.mkdir(parents=True)
        torch.save(joy := torch.randn(4, 32, requires_grad=True), folder / "joy.pt")
        np.save(folder / "fear.npy", fear := np.arange(128.0).reshape(4, 32))
        (folder / "config.json").write_text(json.dumps({"layers": 4, "size": 32}))
        place = {kind: f"lab/vectors@{commit}", "path": "small"}
        probed = probe(ml, vectors_hub=place, names=["joy", "fear"], vector_row=2)
        expected = np.stack([joy[2].detach(), fear[2]]) @ state("One two three")
        assert [probed["probe_joy_uncentred"], probed["probe_fear_uncentred"]] == pytest.approx(
            expected, rel=1e-3
        )
    for options, message in [
        ({"names": "joys", "vector_row": 2}, "no vector joys. Did you mean joy"),
        ({"names": "joy"}, "give `vector_row`"),
        ({"names": "joy", "vector_row": 4}, "no vector in row 4"),
        ({"names": "config"}, "config.json holds 2 arrays"),
    ]:
        with pytest.raises(PhaseError, match=message):
            probe(ml, vectors_hub=place, **options)


def test_a_probe_takes_its_layer_and_names_from_the_vectors_phase(lab):
    lab.write("texts.csv", "concept,kind,text\njoy,high,Fine.\n")
    lab.write("plan.yaml", PLAN)
    lab("check", "plan.yaml")
    hub = f"vectors_hub: {{model: lab/vectors@{'a' * 40}, path: "
    for settings, message in [
        ("vectors_from: vectors, names: [fear, jo]", "jo is not among the `concepts` of vectors"),
        ("vectors: texts.csv, names: fear", "say which layer"),
        ("vectors: texts.csv, layer: 1, names: [fear, missing]", "two columns would be called probe_missing"),
        (hub + "../v.pt}", "inside the repository"),
        (hub + "v.pt}, vectors_from: vectors", "give one of"),
    ]:
        lab.write("plan.yaml", PLAN.replace("vectors_from: vectors", settings))
        assert message in lab("check", "plan.yaml", expect=2).text
