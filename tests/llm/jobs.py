"""Doing one cell of a phase type in this process, which saves each test a worker's imports."""

import json
import os
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from prereg.plugins import Job, Outline, Upstream
from prereg.registry.phases.entry_points import phase_type, restore_phase
from prereg.registry.phases.job import Input, Part, WorkRequest

GPT2 = "openai-community/gpt2"
BASE, INSTRUCT = "HuggingFaceTB/SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M-Instruct"


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def chat(*turns):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(turns)]


@dataclass
class Done:
    out: Path
    rows: list
    facts: dict
    progress: list = field(default_factory=list)

    def column(self, name):
        return [row[name] for row in self.rows]


class Bench:
    """`tables` are rows by phase, or the folder that a phase left. Jobs with one `work` resume each other."""

    def __init__(self, root):
        self.root, self._numbers = root, count()

    def job(self, uses, tables, *, work=None, seed=0, cell=None, on_progress=None, **options):
        folder = self.root / f"job{next(self._numbers)}"
        (folder / "out").mkdir(parents=True)
        (work := self.root / (work or folder / "work")).mkdir(exist_ok=True)
        tables = tables if isinstance(tables, dict) else {"given": tables}
        inputs, upstream = {}, {}
        for name, rows in tables.items():
            if not isinstance(rows, Path):
                (folder / f"{name}.jsonl").write_text(lines(rows))
            inputs[name] = Input(
                {}, [Part(str(rows if isinstance(rows, Path) else folder), f"{name}.jsonl", {})]
            )
            names = [] if isinstance(rows, Path) else list(dict.fromkeys(key for row in rows for key in row))
            table = Outline(undeclared=names, is_open=True)
            upstream[name] = Upstream(table=table, keys=[], cells=1, uses=None, settings=[])
        phase = phase_type(uses).model_validate(
            {**({"from": "given"} if "given" in tables else {}), **options}
        )
        phase.outline(upstream, cell or {})
        order = WorkRequest(
            uses=uses,
            options=phase.stored(),
            cell=cell or {},
            seed=seed,
            smoke=False,
            inputs=inputs,
            arms=["arm"],
            root=str(self.root),
            table="table.jsonl",
            out=str(folder / "out"),
            work=str(work),
        )
        return restore_phase(uses, order.options), Job(order, on_progress or (lambda _: None))

    def __call__(self, uses, tables, **options):
        progress = []
        options.setdefault("on_progress", progress.append)
        phase, job = self.job(uses, tables, **options)
        os.chdir(self.root)
        phase.run(job)
        return Done(
            job.out, list(map(json.loads, job.table.read_text().split("\n")[:-1])), job.facts, progress
        )


def table_of(lab, phase, entry=1):
    """The whole rows of a `uses` phase's finished cells, as the runner stored them."""
    attempts = {
        json.loads(line)["sha256"]: json.loads(line)["record"]["body"]
        for file in lab.files("runs")
        for line in file.read_text().splitlines()
    }
    results = [
        item
        for item in lab.records("result")
        if item["status"] == "done" and attempts[item["attempt"]]["phase"] == phase
    ]
    latest = {str(attempts[item["attempt"]].get("cell")): item for item in results}
    return [
        {**attempts[item["attempt"]].get("cell", {}), **json.loads(line)}
        for item in latest.values()
        for line in (lab.root / "artifacts/local/outputs" / item["output"] / f"{phase}.jsonl")
        .read_text()
        .split("\n")[:-1]
    ]


def everything_on_disk(lab):
    return (
        b"".join(file.read_bytes() for file in lab.root.rglob("*") if file.is_file())
        + lab.everything_in_git().encode()
    )
