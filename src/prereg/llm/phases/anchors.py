"""`anchors`: pairs of texts at the two ends of a built-in rubric's scale, for calibrating any meter."""

import hashlib
import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Literal

from pydantic import Field

from prereg.plugins import Column, Job, Outline, PhaseError, PhaseType, Row, Upstream
from prereg.registry.plan import Cell


class Anchors(PhaseType):
    """Pairs of texts from the two ends of a built-in rubric's scale."""

    rubric: Literal["warmth", "agreement", "rewrite_quality"] = Field(description="The scale that they span.")
    sha256: str | None = Field(None, description="Of the texts, so that they are pinned. It is filled in.")

    def _rows(self) -> list[Row]:
        pairs = json.loads(files("prereg.llm.rubrics").joinpath("anchor_texts.json").read_bytes())[
            self.rubric
        ]
        rows: list[Row] = []
        for number, pair in enumerate(pairs, 1):
            texts = {kind: pair.pop(kind) for kind in ("high", "low")}
            rows += [{"pair": f"{number:02}", "kind": kind, "text": texts[kind], **pair} for kind in texts]
        return rows

    def _digest(self) -> str:
        return hashlib.sha256(json.dumps(self._rows(), sort_keys=True).encode()).hexdigest()

    def outline(self, upstream: Mapping[str, Upstream], cell: Cell) -> Outline:
        self.sha256, columns = self._digest(), {"pair": Column("text"), "kind": Column("text")}
        return Outline(columns=columns, undeclared=sorted(self._rows()[0].keys() - columns), text="text")

    def run(self, job: Job) -> None:
        if self.sha256 != self._digest():
            raise PhaseError("this installation's anchor texts are not those that were registered.")
        job.write(self._rows())
