import numpy as np
import pytest
from jobs import INSTRUCT, chat

from prereg.errors import PhaseError

pytestmark = pytest.mark.models

CHATS = [
    chat("How are you?", "I feel fine."),
    chat("Hi", "Hello there, friend!", "And now?", "Rather tired, and a bit low."),
]
NEUTRAL = [chat("What is 2 + 2?", "4"), chat("Name a colour.", "Blue is one.")]
TABLES = {
    "given": [{"messages": turns} for turns in CHATS],
    "neutral": [{"messages": turns} for turns in NEUTRAL],
}


def assistant_state(model, tokenizer, turns, layer):
    """By the template's own tokens, and a whole forward pass."""
    ids = tokenizer.apply_chat_template(turns)["input_ids"]
    read = [
        position
        for at in range(1, len(turns), 2)
        for position in range(
            len(tokenizer.apply_chat_template(turns[:at], add_generation_prompt=True)["input_ids"]),
            len(tokenizer.apply_chat_template(turns[: at + 1])["input_ids"])
            - 1,  # the line break after a turn
        )
    ]
    import torch

    return (
        model(torch.tensor([ids]), output_hidden_states=True)
        .hidden_states[layer][0, read]
        .mean(0)
        .detach()
        .numpy()
    )


def test_each_adapter_matches_a_direct_computation_and_leaves_no_trace(ml):
    from tiny import load, random_adapter

    np.save("v.npy", vector := np.random.default_rng(0).normal(size=576))
    found = []
    for seed in (1, 2, None):
        adapter = seed and random_adapter(INSTRUCT, ml.root / f"adapter{seed}", seed)
        model, tokenizer = load(INSTRUCT, adapter)
        own, neutral = (
            [assistant_state(model, tokenizer, turns, 14) @ vector / np.linalg.norm(vector) for turns in part]
            for part in (CHATS, NEUTRAL)
        )
        options = {"model": INSTRUCT, "layer": 14, "vectors": "v.npy", "neutral": "neutral"}
        done = ml(
            "probe", {**TABLES, "trained": adapter} if seed else TABLES, adapter=seed and "trained", **options
        )
        assert done.column("probe_uncentred") == pytest.approx(own, abs=1e-3)
        assert done.column("probe") == pytest.approx(own - np.mean(neutral), abs=1e-3)
        found.append(round(done.rows[0]["probe"], 2))
    assert len(set(found)) == 3


@pytest.mark.parametrize("layer", [0, 2, 3])
def test_plain_texts_named_vectors_and_the_last_token(ml, torch, layer):
    from tiny import load

    model, tokenizer = load("tiny")
    torch.save(vectors := {"joy": torch.randn(32), "calm": torch.randn(1, 32)}, "v.pt")
    texts = ["One two three four five", "Six more", ""]
    tables = {"given": [{"text": text} for text in texts], "neutral": [{"text": "Six more"}]}
    done = ml(
        "probe",
        tables,
        model="./tiny",
        layer=layer,
        vectors="v.pt",
        names=["joy", "calm"],
        neutral="neutral",
        pool="last",
        normalise=False,
    )
    states = [
        model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True).hidden_states[layer][0, -1]
        for text in texts[:2]
    ]
    for name, vector in vectors.items():
        first, second = ((state @ vector.squeeze()).item() for state in states)
        assert done.column(f"probe_{name}")[:2] == pytest.approx([first - second, 0], abs=1e-4)
    assert (done.rows[2]["probe_joy"], done.rows[2]["probe_missing"]) == (None, True)


def test_the_layers_above_are_never_run(ml, torch):
    np.save("v.npy", np.ones(32))
    ran = set()
    hook = torch.nn.modules.module.register_module_forward_hook(
        lambda module, *_: ran.add(getattr(module, "layer_idx", 0))
    )
    ml("probe", TABLES, model="./tiny", layer=2, vectors="v.npy", neutral="neutral")
    hook.remove()
    assert ran == {0, 1}


@pytest.mark.parametrize(
    ("vector", "layer", "message"),
    [
        (np.ones(31), 1, "have 31 numbers, and the model's states 32"),
        (np.ones(32), 4, "has layers 0 to 3"),
        (np.zeros(32), 1, "zero or not finite"),
        (np.ones((4, 32)), 1, "shape \\(4, 32\\), not a vector"),
        (np.array([print], object), 1, "cannot read vectors from v.npy"),
    ],
)
def test_a_vector_or_layer_that_does_not_fit_is_a_clear_error(ml, vector, layer, message):
    np.save("v.npy", vector)
    with pytest.raises(PhaseError, match=message):
        ml("probe", TABLES, model="./tiny", layer=layer, vectors="v.npy", neutral="neutral")


@pytest.mark.parametrize(
    "shape", [{"num_hidden_layers": 4}, {"num_hidden_layers": 1}, {"intermediate_size": 24}]
)
def test_another_models_adapter_is_refused(ml, shape):
    from tiny import random_adapter, tiny

    np.save("v.npy", np.ones(32))
    adapter = random_adapter(tiny(ml.root / "other", **shape), ml.root / "adapter", 0)
    with pytest.raises(PhaseError, match="the adapter does not fit the model"):
        ml(
            "probe",
            {**TABLES, "trained": adapter},
            adapter="trained",
            model="./tiny",
            layer=1,
            vectors="v.npy",
            neutral="neutral",
        )


def test_the_first_position_of_a_plain_text_does_not_swamp_the_mean(ml):
    from tiny import load

    np.save("v.npy", vector := np.ones(576) / 24)
    model, tokenizer = load(INSTRUCT)
    rows = [{"text": "The table is made of wood."}]
    states = model(
        **tokenizer(rows[0]["text"], return_tensors="pt"), output_hidden_states=True
    ).hidden_states[14][0]
    done = ml(
        "probe",
        {"given": rows, "neutral": rows},
        model=INSTRUCT,
        layer=14,
        vectors="v.npy",
        neutral="neutral",
    )
    assert done.rows[0]["probe_uncentred"] == pytest.approx(
        states[1:].mean(0).detach().numpy() @ vector, abs=1e-3
    )


def test_each_turn_of_a_chat_is_a_row_and_is_read_as_the_end_of_its_own_chat(ml):
    np.save("v.npy", np.arange(32.0))
    options = {"model": "./tiny", "layer": 2, "vectors": "v.npy", "neutral": "neutral"}
    chats = [*CHATS, chat("Nobody answers this.")]
    given = [{"id": number, "messages": turns} for number, turns in enumerate(chats)]
    each = ml("probe", {"given": given, "neutral": given[1:2]}, turns="each", **options)
    assert list(zip(each.column("id"), each.column("probe_turn"), strict=True)) == [
        (0, 1),
        (1, 1),
        (1, 2),
        (2, 1),
    ]
    assert each.column("probe_missing") == [False, False, False, True]
    openings = [{"messages": turns} for turns in (CHATS[0], CHATS[1][:2], CHATS[1])]
    last = ml("probe", {"given": openings, "neutral": openings[1:]}, turns="last", **options)
    assert each.column("probe")[:3] == pytest.approx(last.column("probe"), abs=1e-4)
    assert each.rows[1]["probe"] == pytest.approx(-each.rows[2]["probe"], abs=1e-4)
    assert abs(each.rows[1]["probe"]) > 0.01
