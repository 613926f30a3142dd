"""The `anchors` phase gives texts from the two ends of a built-in rubric's scale, to calibrate any meter."""

import hashlib
import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Literal

from pydantic import Field

from prereg.plugins import Column, Job, Outline, PhaseError, PhaseType, Row, Upstream
from prereg.registry.format.cells import Cell


class Anchors(PhaseType):
    """Pairs of texts from the two ends of a built-in rubric's scale."""

    rubric: Literal["warmth", "agreement", "rewrite_quality"] = Field(description="The scale that they span.")
    sha256: str | None = Field(None, description="Of the texts, so that they are pinned. It is filled in.")

    def outline(self, upstream: Mapping[str, Upstream], cell: Cell) -> Outline:
        self.sha256 = self._digest()
        columns = {"pair": Column("text"), "kind": Column("text")}
        return Outline(columns=columns, undeclared=sorted(self._rows()[0].keys() - columns), text="text")

    def run(self, job: Job) -> None:
        if self.sha256 != self._digest():
            raise PhaseError("this installation's anchor texts are not those that were registered.")
        job.write(self._rows())

    def _rows(self) -> list[Row]:
        """Return two rows for each pair. Both have whatever else the judge is shown, such as the claim."""
        file = files("prereg.llm.rubrics") / "anchor_texts.json"
        rows = []
        for number, pair in enumerate(json.loads(file.read_bytes())[self.rubric], 1):
            high = pair.pop("high")
            low = pair.pop("low")
            rows.append({"pair": f"{number:02}", "kind": "high", "text": high, **pair})
            rows.append({"pair": f"{number:02}", "kind": "low", "text": low, **pair})
        return rows

    def _digest(self) -> str:
        return hashlib.sha256(json.dumps(self._rows(), sort_keys=True).encode()).hexdigest()
