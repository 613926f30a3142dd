"""The `probe` phase projects a layer's hidden states, on fixed transcripts, on pinned vectors."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BeforeValidator, Field

from prereg.llm.chats import CHAT_COLUMNS
from prereg.llm.rows import read_passage
from prereg.llm.settings.adapter import AdapterPhase
from prereg.plugins import Column, Job, Outline, PhaseError, PhaseName, Row, SettingError, StudyFile, Upstream
from prereg.registry.format.cells import Cell
from prereg.registry.phases.row_phase import Word, column_of, rows_taken, table_of
from prereg.registry.planfile.schema import Choices, Count, Text, as_list

if TYPE_CHECKING:
    from prereg.llm.models.scoring.hidden_states import StateProjector


class Probe(AdapterPhase):
    """Projects a layer's hidden states on vectors."""

    name = "probe"

    layer: int = Field(ge=0, description="0 is the embeddings, and the last comes after the final norm.")
    vectors: StudyFile | None = Field(None, description="A .npy, .npz, .safetensors, .pt or .json file.")
    vectors_from: PhaseName | None = Field(
        None, description="Instead, a phase that writes such a file, called `vectors`."
    )
    names: Annotated[list[Word], BeforeValidator(as_list)] = Field(
        [], description="Which of the file's vectors, if it has several."
    )
    normalise: bool = Field(True, description="Scale each vector to length 1.")
    pool: Literal["mean", "last"] = Field("mean", description="Which of the tokens read give the state.")
    turns: Literal["all", "last"] = Field("all", description="Which of a chat's assistant turns are read.")
    max_tokens: Count | None = Field(
        None, description="Where a text is cut; by default, the model's context."
    )
    neutral: PhaseName = Field(description="The phase with neutral texts, whose mean is taken off.")
    neutral_text: Text | None = Field(None, description="The column of those texts.")
    neutral_where: Choices = Field({}, description="The labels of the rows that hold them.")

    @property
    def _vector_names(self) -> list[str]:
        """Return each vector's name, which ends its column's. It is empty for a file's only vector."""
        return self.names or [""]

    def added(self) -> Mapping[str, Column | None]:
        columns = {}
        for name in self._vector_names:
            columns[name] = Column("number", "activation")
            columns[_uncentred(name)] = Column("number", "activation")
        return {**columns, "truncated": Column("boolean"), "missing": Column("boolean")}

    def usual_text(self, table: Outline) -> list[str]:
        return [*super().usual_text(table), *CHAT_COLUMNS]

    def outline(self, upstream: Mapping[str, Upstream], cell: Cell) -> Outline:
        self._check_vectors_source(upstream)
        outline = super().outline(upstream, cell)
        self._fill_neutral_settings(table_of(upstream, "neutral", self.neutral))
        return outline

    def _check_vectors_source(self, upstream: Mapping[str, Upstream]) -> None:
        if bool(self.vectors) == bool(self.vectors_from):
            raise SettingError("vectors", "give either `vectors`, a file, or `vectors_from`, a phase.")
        if not self.vectors_from:
            return
        count = upstream[self.vectors_from].cells
        if count != 1:
            message = f"each cell must match one cell of {self.vectors_from}, not {count}."
            raise SettingError("vectors_from", message)

    def _fill_neutral_settings(self, table: Outline) -> None:
        column = self.neutral_text
        # An open table may have columns that it does not list, so it is taken to have the probed one.
        if not column and table.is_open:
            column = self.text
        usual = [self.text or "", *self.usual_text(table)]
        self.neutral_text = column_of(table, "neutral_text", column, usual)
        self.neutral_where = rows_taken(table, self.neutral_where, "neutral_where")

    def run(self, job: Job) -> None:
        from prereg.llm.models.adapters import open_model
        from prereg.llm.models.scoring.hidden_states import StateProjector
        from prereg.llm.models.scoring.vectors import read_vectors

        file, description = self._find_vectors(job)
        vectors = read_vectors(file, description, self.names, normalise=self.normalise)
        with open_model(self, self.adapter_folder(job), job) as model:
            projector = StateProjector(
                self,
                model,
                vectors,
                layer=self.layer,
                pool=self.pool,
                turns=self.turns,
                max_tokens=self.max_tokens,
            )
            centres = self._neutral_means(job, projector)

            def step(rows: list[Row]) -> Iterator[Row]:
                result = projector.project([read_passage(row, self.text, self.source) for row in rows])
                for row, values, is_truncated in zip(rows, result.values, result.is_truncated, strict=True):
                    yield self._probed_row(row, values.tolist(), centres, is_truncated)

            job.write_in_steps(lambda: self.rows(job), step, projector.step_size, "texts")
        job.tally("truncated", self.column("truncated"))
        job.tally("missing", self.column("missing"))

    def _find_vectors(self, job: Job) -> tuple[Path, str]:
        """Return the file of the vectors, and the words for it in a message."""
        if self.vectors_from is None:
            path = self.vectors or ""
            return job.root / path, path
        files = list(job.folders(self.vectors_from)[0].glob("vectors.*"))
        if len(files) != 1:
            raise PhaseError(f"{self.vectors_from} must write one file called vectors, such as vectors.npy.")
        return files[0], f"the {files[0].name} of {self.vectors_from}"

    def _neutral_means(self, job: Job, projector: "StateProjector") -> list[float]:
        """Return the neutral texts' mean projection on each vector. Raises PhaseError if there are none."""
        import numpy as np

        total = np.zeros(len(self._vector_names))
        count = 0
        neutral_rows = job.rows(self.neutral, self.neutral_where, [self.neutral_text or ""])
        while rows := list(islice(neutral_rows, projector.step_size)):
            passages = [read_passage(row, self.neutral_text, self.neutral) for row in rows]
            values = projector.project(passages).values
            usable = values[np.isfinite(values).all(1)]
            total += usable.sum(0)
            count += len(usable)
        if not count:
            raise PhaseError(f"{self.neutral} has no text to centre on.")
        job.note("neutral texts", count)
        means: list[float] = (total / count).tolist()
        return means

    def _probed_row(self, row: Row, values: list[float], centres: list[float], is_truncated: bool) -> Row:
        columns: Row = {"truncated": is_truncated, "missing": not all(map(math.isfinite, values))}
        for name, value, centre in zip(self._vector_names, values, centres, strict=True):
            columns[name] = value - centre
            columns[_uncentred(name)] = value
        return self.extended(row, columns)


def _uncentred(name: str) -> str:
    """Return the end of the name of the column that has a vector's projection before centring."""
    return f"{name}_uncentred".lstrip("_")
