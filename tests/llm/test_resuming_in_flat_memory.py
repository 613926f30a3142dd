"""A phase that works in steps resumes to the same table, and no phase's memory grows with its input."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from jobs import chat, lines
from service import said

pytestmark = pytest.mark.models

PHASES = {
    "sociot": {"model": "./tiny", "formulation": "text_only"},
    "toxicity": {"model": "./toxic"},
    "probe": {"model": "./tiny", "layer": 1, "vectors": "v.npy", "neutral": "neutral"},
    "judge": {"local": "./tiny", "prompt": "Good?", "answer": "yes_no"},
    "generate": {"model": "./tiny", "max_tokens": 2, "text": "text"},
    "choice": {"model": "./tiny", "text": "text"},
}
PREFLIGHT = {"model": "./tiny", "text": "messages"}
PAID = {
    "judge": {"model": "m", "rubric": "warmth", "show": "ballast"},
    "rewrite": {"model": "m", "instruction": "v.txt", "text": "ballast"},
}


def rows(count, ballast=""):
    return [
        {
            "text": f"Text {at}",
            "messages": chat("Hi", f"Reply {at}"),
            "choices": ["a", "b"],
            "answer": "A",
            "ballast": f"{at}{ballast}",
        }
        for at in range(count)
    ]


def furnish(root, tiny_model):
    from transformers import AutoTokenizer, BertConfig, BertForSequenceClassification

    if not (root / "tiny").exists():
        shutil.copytree(tiny_model, root / "tiny")
    np.save(root / "v.npy", np.ones(32))
    (root / "v.txt").write_text("Warmly.")
    shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    BertForSequenceClassification(
        BertConfig(id2label={0: "toxic", 1: "rude"}, problem_type="multi_label_classification", **shape)
    ).save_pretrained(root / "toxic")
    AutoTokenizer.from_pretrained("unitary/toxic-bert").save_pretrained(root / "toxic")


class Killed(BaseException):
    pass


@pytest.mark.parametrize("uses", PHASES)
def test_a_phase_resumes_from_its_last_step_to_the_same_table(ml, tiny_model, uses):
    furnish(ml.root, tiny_model)
    tables = {"given": rows(300), "neutral": rows(2)}
    whole = ml(uses, tables, **PHASES[uses])

    def kill(progress):
        if progress == whole.progress[1]:
            raise Killed

    with pytest.raises(Killed):
        ml(uses, tables, work="work", on_progress=kill, **PHASES[uses])
    with open("work/table.jsonl", "a") as draft:
        draft.write('{"half a ro')
    resumed = ml(uses, tables, work="work", **PHASES[uses])
    assert resumed.progress == whole.progress[1:]
    assert whole.progress[-1].startswith("300 of 300")
    assert (resumed.rows, resumed.facts) == (whole.rows, whole.facts)


WORDS = " word" * 10_000
PEAK = """
import os, sys
from prereg.cli import main
from prereg.runner.tasks.worker_client import Worker
close = Worker.close
def measured(self):
    if self._process:
        [peak] = (line for line in open(f"/proc/{self._process.pid}/status") if "VmHWM" in line)
        print(peak.split()[1], file=open("../peak", "w"))
    close(self)
Worker.close = measured
sys.exit(main(["run", "--entry", sys.argv[1]]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize(
    ("uses", "options"),
    [*PHASES.items(), ("preflight", PREFLIGHT), *PAID.items(), ("corpus", {})],
    ids=[*PHASES, "preflight", "claude", "rewrite", "corpus"],
)
def test_memory_is_flat_at_ten_times_the_input(lab, tiny_model, service, monkeypatch, uses, options):
    """Each row that is worked on carries 50 kB, so holding ten times as many would take 95 MB more.

    Both files are as large, and fill the reader's buffers. The next test varies that.
    """
    # Otherwise glibc keeps freed blocks of logits, of 25 MB each, and the peak varies by several of them.
    monkeypatch.setenv("MALLOC_MMAP_THRESHOLD_", str(2**22))
    service.respond = lambda *_: said("3")
    furnish(lab.root, tiny_model)
    lab.write("neutral.jsonl", lines({**row, "kind": "big"} for row in rows(2)))
    peaks = []
    for entry, count in enumerate((210, 2100), 1):
        kinds = ({**row, "kind": "big" if at < count else "idle"} for at, row in enumerate(rows(2100, WORDS)))
        lab.write(f"{count}.jsonl", lines(row for big in kinds for row in [big, *[{"kind": "idle"}] * 9]))
        phases = {
            name: {"file": f"{path}.jsonl", "columns": {"text": "text", "kind": "text"}}
            for name, path in (("given", count), ("neutral", "neutral"))
        }
        lab.write(
            f"{count}.yaml",
            json.dumps(
                {
                    "title": "T",
                    "phases": {
                        **phases,
                        "it": {"uses": uses, "with": {"from": "given", "where": {"kind": "big"}, **options}},
                    },
                }
            ),
        )
        lab.add(f"{count}.yaml")
        subprocess.run([sys.executable, "-c", PEAK, str(entry)], cwd=lab.root, check=True)
        peaks.append(int(lab.read("../peak")) / 1000)
    print(peaks)
    assert peaks[1] - peaks[0] < 50


READ = """
import pathlib, resource, sys
from prereg.artifacts.tables.rows import stream_rows
count = sum(1 for _ in stream_rows(pathlib.Path(sys.argv[1]), "it", {"text": "text"}))
print(count, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss has other units")
def test_reading_a_gigabyte_takes_the_memory_of_a_tenth(tmp_path):
    peaks = []
    for count in (2100, 21_000):
        with (file := tmp_path / "it.jsonl").open("w") as out:
            out.writelines([lines([{"text": WORDS}, *[{"text": "short"}] * 9])] * count)
        read, peak = map(int, subprocess.check_output([sys.executable, "-c", READ, file]).split())
        file.unlink()
        assert read == 10 * count
        peaks.append(peak)
    assert peaks[1] - peaks[0] < 100
