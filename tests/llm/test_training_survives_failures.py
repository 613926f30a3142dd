"""Training resumes to the same weights, and a failure in one cell costs no other."""

import shutil
import signal

import pytest
from jobs import chat, lines
from lab import wait_until

pytestmark = pytest.mark.models

TRAINING = """\
title: Training
phases:
  chats: {uses: corpus, matrix: {arm: [a, b]}, with: {files: "{arm}.jsonl"}}
  train:
    uses: sft
    matrix: {arm: {a: {template: ""}, b: {template: ""}}}
    with:
      {from: chats, model: tiny, chat_template: "{arm.template}",
       dropout: 0.1, epochs: 6, chats_per_step: 2, checkpoint_seconds: 0}
"""


@pytest.fixture
def training(lab, tiny_model):
    shutil.copytree(tiny_model, lab.root / "tiny")
    lab.write("plan.yaml", TRAINING)
    for arm in "ab":
        lab.write(f"{arm}.jsonl", lines({"messages": chat(arm, f"Reply {at}")} for at in range(20)))
    return lab


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_training_killed_midway_resumes_to_bit_identical_weights(training, how):
    if how == signal.SIGTERM:  # it saves when told to stop, and needs no earlier checkpoint
        training.plan(", checkpoint_seconds: 0", "")
    training.add()
    running = training.start("run", "--cell", "arm=a")
    wait_until(
        lambda: any(
            "9 of 60 steps" in log.read_text()
            for log in training.root.glob("artifacts/local/attempts/*/log.txt")
        ),
        120,
    )
    running.send_signal(how)
    running.communicate()
    training.run("--cell", "arm=a")
    training.run("--cell", "arm=a", "--rerun", "train", "--reason", "from the start, in one go")
    _, stopped, resumed, whole = training.records("result")
    assert stopped["status"] == "interrupted"
    assert 8 <= int(resumed["facts"]["resumed"].split()[-1]) < 60
    assert "resumed" not in whole["facts"]
    assert resumed["output"] == whole["output"]


def test_a_bad_chat_file_and_a_wrong_template_lose_no_finished_cell(training):
    good = training.read("b.jsonl")
    training.write("b.jsonl", good + '{"messages": [{"role": "robot", "content": "Hi"}]}\n')
    training.write("wrong.jinja", "{% for m in messages %}{{ m.content }}</s>{% endfor %}")
    training.plan('b: {template: ""}', "b: {template: wrong.jinja}")
    training.plan("epochs: 6", "max_steps: 1")
    training.add()
    assert "chats arm=b: b.jsonl, chat 21: turn 1 has the role 'robot'" in training.run(expect=2).err
    training.write("b.jsonl", good)
    training.amend()
    assert (
        "train arm=b: the chat template wrong.jinja ends the assistant's turn with '</s>'"
        in training.run(expect=1).err
    )
    training.plan("wrong.jinja", '""')
    training.amend()
    training.run()
    assert [item["cell"]["arm"] for item in training.records("attempt") if item["phase"] == "train"] == [
        "a",
        "b",
        "b",
    ]
    assert not any(flagged for _, flagged in training.deviations())


def test_running_out_of_memory_is_a_clear_error_and_loses_no_finished_cell(training):
    training.plan('{a: {template: ""}, b: {template: ""}}', f"{{a: {{rank: 2}}, b: {{rank: {2**45}}}}}")
    training.plan('chat_template: "{arm.template}"', 'rank: "{arm.rank}", max_steps: 1')
    training.add()
    assert "train arm=b: out of memory" in training.run(expect=1).err
    assert training.audit()["phases"]["train"]["cells_done"] == 1
