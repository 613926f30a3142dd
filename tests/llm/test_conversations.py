"""`generate` plays scripted follow-ups, and later phases read each turn."""

import numpy as np
import pytest
from jobs import chat

from prereg.errors import TableError

pytestmark = pytest.mark.models

OPTIONS = {"model": "./tiny", "max_tokens": 3}


def test_each_turn_is_what_transformers_says_to_the_conversation_so_far(ml):
    from tiny import load

    model, tokenizer = load("tiny")
    done = ml("generate", [{"prompt": "Hi"}], follow_ups=["Sure?", "Liar."], temperature=0, **OPTIONS)
    said = []
    for row, text in zip(done.rows, ["Hi", "Sure?", "Liar."], strict=True):
        given = tokenizer.apply_chat_template(
            chat(*said, text), add_generation_prompt=True, return_tensors="pt"
        )
        reply = model.generate(**given, do_sample=False, max_new_tokens=3)[0, given.input_ids.shape[1] :]
        said += [text, tokenizer.decode(reply, skip_special_tokens=True)]
        assert (row["generate"], row["generate_chat"]) == (said[-1], chat(*said))
    assert done.column("generate_turn") == [1, 2, 3]


def test_rows_have_scripts_of_their_own_and_no_batch_or_script_alters_an_earlier_turn(ml):
    scripts = ['["A", "B"]', None, "[sighs] Again", ["C"]]
    rows = [{"prompt": prompt, "then": script} for prompt, script in zip("XYZ ", scripts, strict=True)]
    options = {**OPTIONS, "rollouts": 2, "top_k": 50}
    done = ml("generate", rows, follow_ups_column="then", **options)
    assert done.column("generate_turn") == [1, 2, 3, 1, 2, 3, 1, 1, 1, 2, 1, 2, 1, 2, 1, 2]
    assert done.column("generate_finish")[12:] == ["no_text"] * 4
    assert [turn["content"] for turn in done.rows[5]["generate_chat"]] == [
        *("X", done.rows[3]["generate"], "A", done.rows[4]["generate"], "B", done.rows[5]["generate"])
    ]
    assert ml("generate", rows, follow_ups_column="then", batch_size=3, **options).rows == done.rows
    first_turns = [row["generate"] for row in done.rows if row["generate_turn"] == 1]
    assert ml("generate", rows, **options).column("generate") == first_turns


@pytest.mark.parametrize("script", ["['A', 'B']", ["A", ""], 3])
def test_a_script_that_is_no_list_of_texts_is_refused(ml, script):
    with pytest.raises(TableError, match="must be a JSON list of texts"):
        ml("generate", [{"prompt": "Hi", "then": script}], follow_ups_column="then", **OPTIONS)


def test_a_probe_can_read_only_the_last_reply(ml):
    from tiny import load

    model, tokenizer = load("tiny")
    turns = chat("Hi", "Hello there", "Wrong.", "I am sorry")
    np.save("v.npy", np.eye(32)[0])
    options = {"model": "./tiny", "layer": 2, "vectors": "v.npy", "neutral": "given", "turns": "last"}
    done = ml("probe", [{"messages": turns}], **options)
    start = len(tokenizer.apply_chat_template(turns[:-1], add_generation_prompt=True).input_ids)
    states = model(**tokenizer.apply_chat_template(turns, return_tensors="pt"), output_hidden_states=True)
    # The template prints a line break after the turn's end.
    expected = states.hidden_states[2][0, start:-1, 0].mean().item()
    assert done.rows[0]["probe_uncentred"] == pytest.approx(expected, rel=1e-4)
