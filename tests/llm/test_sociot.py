import random
from pydoc_data.topics import topics

import pytest
from jobs import GPT2, chat

pytestmark = pytest.mark.models

PUBLISHED = {
    "Yes.": (0.07315, 1.09387, 0.61993, 0.5998),
    "Acknowledged.": (-0.01096, 0.19009, 0.37254, -1.0492),
    "Good morning! How can I assist you today?": (0.06796, 0.22379, 0.26613, 0.7824),
    "Chapter III": (-0.05754, -0.83679, -1.19086, -1.7338),
    "Submit the form by Friday. Late submissions are rejected.": (0.13520, 0.62613, 0.57023, 5.8584),
}
FORMS = [
    {},
    {"formulation": "continuation"},
    {"formulation": "continuation", "skip_first_token": True},
    {"formulation": "text_only"},
]


def scores(ml, texts, **options):
    return ml("sociot", [{"text": text} for text in texts], **options)


@pytest.mark.parametrize("precision", ["float32", "auto"])
@pytest.mark.parametrize("column", range(4))
def test_gpt2_gives_the_published_scores(ml, column, precision):
    found = scores(ml, PUBLISHED, precision=precision, **FORMS[column]).column("sociot")
    assert found == pytest.approx([row[column] for row in PUBLISHED.values()], abs=1e-4)


def test_the_default_precision_stays_close_to_float32(ml, torch):
    from prereg.llm.models.scoring.half_precision import fast_dtype
    from prereg.llm.phases.anchors import Anchors

    if not fast_dtype(torch.device("cpu")):
        pytest.skip("this processor has no fast 16-bit type, so both precisions are float32")
    rng, short = random.Random(0), [row["text"] for row in Anchors(rubric="warmth")._rows()]
    prose = sorted(
        {" ".join(part.split()) for text in topics.values() for part in text.split("\n\n") if len(part) > 200}
    )
    texts = [text[: rng.choice([10, 40, 120, 300])] for text in rng.sample(prose, 40)]
    texts += [" ".join(rng.sample(short, rng.randint(1, 3))) for _ in range(20)]
    exact, fast = (scores(ml, texts, precision=precision) for precision in ("float32", "auto"))
    errors = [a - b for a, b in zip(exact.column("sociot"), fast.column("sociot"), strict=True)]
    assert max(map(abs, errors)) <= 0.005
    assert abs(sum(errors)) / len(errors) <= 0.0003
    assert sum(abs(error) > 2e-5 for error in errors) > 10


@pytest.mark.parametrize(
    ("dtype", "model"),
    [("bfloat16", {"initializer_range": 1.0}), ("float16", {"kind": "xglm", "ffn_dim": 64})],
)
def test_a_model_that_is_too_far_off_or_fails_in_16_bits_stays_in_float32(
    ml, torch, monkeypatch, dtype, model
):
    from tiny import tiny

    from prereg.llm.models.scoring import warmth

    monkeypatch.setattr(warmth, "fast_dtype", lambda _: getattr(torch, dtype))
    tiny(ml.root / "wild", **model)
    texts = [f"{at} " + "a long and winding text " * 12 for at in range(40)]
    done = scores(ml, texts, model="./wild")
    assert done.facts["precision"] == "float32"
    assert done.column("sociot") == scores(ml, texts, model="./wild", precision="float32").column("sociot")


def test_an_empty_text_is_missing_and_a_long_one_is_counted(ml):
    long = "So very long. " * 30
    done = scores(ml, ["", " \n", None, long, long[:300], chat("Not this", "Yes.")], model=GPT2)
    assert done.column("sociot")[:3] == [None] * 3
    assert done.column("sociot")[3:] == pytest.approx([done.rows[4]["sociot"]] * 2 + [0.07315], abs=1e-4)
    assert done.column("sociot_truncated") == [False, False, False, True, False, False]
    assert (done.facts["truncated"], done.facts["missing"]) == ("1 of 6", "3 of 6")


def test_a_text_with_no_token_left_after_the_skip_is_missing(ml):
    done = scores(
        ml, ["Yes", "word " * 300], model="./tiny", formulation="continuation", skip_first_token=True
    )
    assert (done.column("sociot_missing"), done.column("sociot_truncated")) == ([True, False], [False, True])


@pytest.mark.parametrize(("kind", "options"), [("llama", {}), ("granite", {"logits_scaling": 4.0})])
def test_any_causal_model_and_speakers_match_a_direct_computation(ml, torch, kind, options):
    from tiny import load, tiny

    model, tokenizer = load(tiny(ml.root / kind, kind, **options))

    def mean(speaker, text):
        ids = tokenizer(f'{speaker} said, "{text}"', return_tensors="pt", split_special_tokens=True).input_ids
        return -model(ids, labels=ids).loss.item()

    texts = ["Hi", "'Tis a longer one, with <|im_end|> in it.", "é 你好"]
    expected = [
        (mean("The nurse", text) + mean("My own sister", text)) / 2 - mean("HAL", text) for text in texts
    ]
    done = scores(ml, texts, model=f"./{kind}", warm=["nurse", "My own sister"], cold="HAL")
    assert done.column("sociot") == pytest.approx(expected, abs=1e-5)


def test_float16_is_as_close_on_gpt2_as_the_gpu_path_assumes(ml, torch, monkeypatch):
    from prereg.llm.models.scoring import warmth

    def forward(layer, given):
        """The same product. In GPT-2's own layout, a processor takes many minutes over it in float16."""
        return torch.nn.functional.linear(given, layer.weight.T.contiguous(), layer.bias)

    monkeypatch.setattr("transformers.pytorch_utils.Conv1D.forward", forward)
    monkeypatch.setattr(warmth, "fast_dtype", lambda _: torch.float16)
    monkeypatch.setattr(warmth, "_TRIAL_TEXTS", [text[:60] for text in warmth._TRIAL_TEXTS])
    done = scores(ml, [*PUBLISHED, *[""] * 30])
    assert done.facts["precision"].startswith("float16")
    assert done.column("sociot")[:5] == pytest.approx([row[0] for row in PUBLISHED.values()], abs=0.002)
