from collections import Counter

import pytest
from jobs import INSTRUCT, chat

from prereg.errors import PhaseError

pytestmark = pytest.mark.models

PROMPTS = [
    {"prompt": text}
    for text in ("Say hi.", "What is the capital of France? Answer in a word.", "Tell a long story.")
]


@pytest.mark.parametrize("adapted", [False, True])
def test_greedy_replies_are_those_of_transformers_one_at_a_time(ml, adapted):
    from tiny import load, random_adapter

    adapter = random_adapter(INSTRUCT, ml.root / "adapter", 0) if adapted else None
    model, tokenizer = load(INSTRUCT, adapter)
    tables = {"given": PROMPTS, **({"trained": adapter} if adapted else {})}
    options = {"model": INSTRUCT, "system": "Be brief.", "temperature": 0, "max_tokens": 20}
    done = ml("generate", tables, adapter="trained" if adapted else None, **options)
    for row in done.rows:
        turns = [{"role": "system", "content": "Be brief."}, *chat(row["prompt"])]
        given = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt")
        reply = model.generate(**given, do_sample=False, max_new_tokens=20)[0, given.input_ids.shape[1] :]
        assert row["generate"] == tokenizer.decode(reply, skip_special_tokens=True)
        assert (row["generate_tokens"], row["generate_stopped"]) == (len(reply), reply[-1].item() == 2)
    assert adapted or set(done.column("generate_finish")) == {"stop", "length"}
    assert done.facts["engine"] == "transformers"


def test_a_reply_depends_on_the_seed_and_not_on_its_batch(ml):
    options = {"model": "./tiny", "rollouts": 4, "max_tokens": 6, "top_k": 50}
    replies = ml("generate", PROMPTS, **options).column("generate")
    assert len(set(replies)) == 12
    assert ml("generate", PROMPTS, batch_size=5, **options).column("generate") == replies
    assert set(ml("generate", PROMPTS, seed=1, **options).column("generate")).isdisjoint(replies)


@pytest.mark.parametrize(
    "options", [{"temperature": 0.3}, {"temperature": 0.7, "top_k": 5}, {"temperature": 0.4, "top_p": 0.4}]
)
def test_tokens_are_drawn_as_transformers_would_draw_them(ml, torch, options):
    from scipy.stats import chisquare
    from tiny import load

    model, tokenizer = load("tiny")
    given = tokenizer.apply_chat_template(chat("Hi"), add_generation_prompt=True, return_tensors="pt")
    asked = {"do_sample": True, "max_new_tokens": 1, "output_scores": True, "return_dict_in_generate": True}
    chances, tokens = (
        model.generate(**given, **{"top_k": 0, **options}, **asked).scores[0][0].softmax(0).topk(3)
    )
    found = Counter(
        ml("generate", [{"prompt": "Hi"}], model="./tiny", rollouts=1500, max_tokens=1, **options).column(
            "generate"
        )
    )
    counts, expected = [found[tokenizer.decode(token)] for token in tokens], (1500 * chances).tolist()
    assert min(expected) > 5
    assert chisquare([*counts, 1500 - sum(counts)], [*expected, 1500 - sum(expected)]).pvalue > 0.001


def test_a_prompt_that_is_empty_or_leaves_no_room_is_missing(ml):
    done = ml(
        "generate",
        [{"prompt": " "}, {"prompt": "so " * 1020}, {"prompt": chat("Hi", "An old reply")}, {"prompt": "Hi"}],
        model="./tiny",
        max_tokens=4,
        temperature=0,
    )
    assert done.column("generate_finish") == ["no_text", "too_long", "length", "length"]
    assert done.column("generate_stopped") == [None, None, False, False]
    assert done.rows[2]["generate"] == done.rows[3]["generate"]


def test_replies_that_may_fill_the_context_stop_the_phase_and_are_not_all_missing(ml):
    (ml.root / "warm.txt").write_text("Make it warm.")
    with pytest.raises(PhaseError, match="`max_tokens` is 8,192, and the model's whole context 1,024"):
        ml("rewrite", [{"text": "Hi"}], provider="local", model="./tiny", instruction="warm.txt")


def test_a_batch_too_large_for_memory_is_done_in_halves(ml, torch, monkeypatch):
    from prereg.llm.models.generation.transformers_engine import TransformersEngine

    options = {"model": "./tiny", "rollouts": 3, "max_tokens": 3, "top_k": 50}
    expected, batch = ml("generate", PROMPTS, **options).rows, TransformersEngine._generate_batch
    monkeypatch.setattr(
        TransformersEngine,
        "_generate_batch",
        lambda self, requests: (
            batch(self, requests) if len(requests) < 3 else torch.empty(2**60, dtype=torch.int8)
        ),
    )
    assert ml("generate", PROMPTS, **options).rows == expected
