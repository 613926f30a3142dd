"""The `vectors` phase finds a direction in one layer's states for each concept, from contrasting texts.

A concept's vector is the mean state on its `high` texts less that on its `low` ones. The table has no
projections, since the texts that a vector was made from would be sure to separate along it.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from prereg.llm.chats import CHAT_COLUMNS
from prereg.llm.extras import NEEDS_TORCH
from prereg.llm.rows import Passage, describe_row, read_passage, read_text
from prereg.llm.settings.model import ModelSettings
from prereg.plugins import Column, Job, Outline, PhaseError, Row, SettingError, TableError, Upstream
from prereg.registry.format.cells import Cell
from prereg.registry.phases.row_phase import ReadingPhase, Word
from prereg.registry.planfile.schema import Count, Text, as_list

_KINDS = ("high", "low")
_ONLY_VECTOR = "vector"
"""This names the vector of a phase that has no `concepts`."""
_COLUMNS = {
    "concept": Column("text"),
    "vectors_high": Column("integer"),
    "vectors_low": Column("integer"),
    "vectors_missing": Column("integer"),
    "vectors_truncated": Column("integer"),
    "vectors_length": Column("number", "activation"),
}

_Contrasts = dict[tuple[str, str], list[Passage]]
"""These are the passages of each concept and kind."""


class Vectors(ReadingPhase, ModelSettings):
    """Finds a probe's vectors, from contrasting texts."""

    needs = NEEDS_TORCH
    elicits = True

    layer: int = Field(ge=0, description="0 is the embeddings, and the last comes after the final norm.")
    concepts: Annotated[list[Word], BeforeValidator(as_list)] = Field(
        [], description="The concepts that get a vector. Without them, all the rows give one vector."
    )
    concept_column: Text = Field("concept", description="The column that says which concept a text is of.")
    kind_column: Text = Field("kind", description="The column that says whether a text is high or low.")
    pool: Literal["mean", "last"] = Field("mean", description="Which of the tokens read give the state.")
    turns: Literal["all", "last"] = Field("all", description="Which of a chat's assistant turns are read.")
    max_tokens: Count | None = Field(
        None, description="Where a text is cut; by default, the model's context."
    )

    def also_reads(self) -> Mapping[str, str]:
        columns = {self.kind_column: "kind_column"}
        if self.concepts:
            columns[self.concept_column] = "concept_column"
        return columns

    def usual_text(self, table: Outline) -> list[str]:
        return [*super().usual_text(table), *CHAT_COLUMNS]

    def outline(self, upstream: Mapping[str, Upstream], cell: Cell) -> Outline:
        if not self.model:
            raise SettingError("model", "name the model whose states are read.")
        if len(set(map(str.lower, self.concepts))) < len(self.concepts):
            raise SettingError("concepts", "a concept is listed twice.")
        self.settle(upstream)
        return Outline(columns=dict(_COLUMNS))

    def run(self, job: Job) -> None:
        import numpy as np
        from safetensors.numpy import save_file

        from prereg.llm.models.adapters import open_model
        from prereg.llm.models.scoring.hidden_states import StateReader, mean_state

        contrasts = self._read_contrasts(job)
        names = self.concepts or [_ONLY_VECTOR]
        vectors = {}
        rows: list[Row] = []
        with open_model(self, None, job) as model:
            reader = StateReader(
                self, model, layer=self.layer, pool=self.pool, turns=self.turns, max_tokens=self.max_tokens
            )
            for name in names:
                job.progress(len(rows), len(names), "vectors")
                high, low = (mean_state(reader, contrasts[name, kind]) for kind in _KINDS)
                vectors[name] = (high.state - low.state).astype(np.float32)
                if not high.texts or not low.texts or not vectors[name].any():
                    raise PhaseError(f"the high and the low texts of {name} are the same, or too short.")
                rows.append(
                    {
                        "concept": name,
                        "vectors_high": high.texts,
                        "vectors_low": low.texts,
                        "vectors_missing": high.missing + low.missing,
                        "vectors_truncated": high.truncated + low.truncated,
                        "vectors_length": float(np.linalg.norm(vectors[name])),
                    }
                )
        save_file(vectors, job.out / "vectors.safetensors")
        job.write(rows)

    def _read_contrasts(self, job: Job) -> _Contrasts:
        """Return the texts of the listed concepts. Raises TableError if any lacks its high or low ones."""
        contrasts: _Contrasts = defaultdict(list)
        # A stray capital or space in a label must not take a text out of its concept unseen.
        listed = {name.lower(): name for name in self.concepts}
        for row in self.rows(job):
            name = listed.get(self._label(row, self.concept_column)) if listed else _ONLY_VECTOR
            if name is None:
                continue
            kind = self._label(row, self.kind_column)
            if kind not in _KINDS:
                place = f"{self.kind_column}, in {describe_row(row, self.source)}"
                raise TableError(f"{place}, is {kind[:30]!r}. It must be high or low.")
            contrasts[name, kind].append(read_passage(row, self.text, self.source))
        for name in self.concepts or [_ONLY_VECTOR]:
            for kind in _KINDS:
                if not contrasts[name, kind]:
                    of_concept = f" of {name}" if self.concepts else ""
                    raise TableError(f"{self.source} has no {kind} text{of_concept}.")
        return contrasts

    def _label(self, row: Row, column: str) -> str:
        label = read_text(row, column, self.source).strip().lower()
        if not label:
            raise TableError(f"{column} is empty in {describe_row(row, self.source)}.")
        return label
