"""A worker that is started before its first cell."""

import json

from prereg.runner.tasks.worker_client import Worker

PLAN = """\
title: A corpus
phases:
  chats: {uses: corpus, with: {files: chats.jsonl}}
"""


def test_a_worker_that_dies_while_it_waits_is_replaced_and_fails_no_cell(lab, monkeypatch):
    start_early = Worker.start_early
    killed = []

    def start_and_kill(worker, root):
        start_early(worker, root)
        worker._process.kill()
        killed.append(worker._process.wait())

    monkeypatch.setattr(Worker, "start_early", start_and_kill)
    lab.write("plan.yaml", PLAN)
    messages = [{"role": "user", "content": "Hello?"}, {"role": "assistant", "content": "Hello."}]
    lab.write("chats.jsonl", json.dumps({"messages": messages}) + "\n")
    lab.add()
    assert "1 row" in lab.run().out
    assert killed == [-9]
