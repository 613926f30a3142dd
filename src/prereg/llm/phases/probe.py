"""`probe`: a layer's hidden states on fixed transcripts, projected on pinned vectors."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from prereg.llm.chats import CHAT_COLUMNS, Chat, chat_or_text, tools_in
from prereg.llm.settings.model import Adapted
from prereg.plugins import Column, Job, Outline, PhaseError, PhaseName, Row, SettingError, StudyFile, Upstream
from prereg.registry.plan import Cell
from prereg.registry.row_phase import Word, column_of, rows_taken, table_of
from prereg.registry.schema import Choices, Count, Text, listed


class Probe(Adapted):
    """Projects a layer's hidden states on vectors."""

    name = "probe"

    layer: int = Field(ge=0, description="0 is the embeddings, and the last comes after the final norm.")
    vectors: StudyFile | None = Field(None, description="A .npy, .npz, .safetensors, .pt or .json file.")
    vectors_from: PhaseName | None = Field(
        None, description="Instead, a phase that writes such a file, called `vectors`."
    )
    names: Annotated[list[Word], BeforeValidator(listed)] = Field(
        [], description="Which of the file's vectors, if it has several."
    )
    normalise: bool = Field(True, description="Scale each vector to length 1.")
    pool: Literal["mean", "last"] = Field("mean", description="Which of the tokens read give the state.")
    max_tokens: Count | None = Field(
        None, description="Where a text is cut; by default, the model's context."
    )
    neutral: PhaseName = Field(description="The phase with neutral texts, whose mean is taken off.")
    neutral_text: Text | None = Field(None, description="The column of those texts.")
    neutral_where: Choices = Field({}, description="The labels of the rows that hold them.")

    def _ends(self) -> Iterator[tuple[str, str]]:
        """The centred and the uncentred column of each vector."""
        return ((name, f"{name}_uncentred".lstrip("_")) for name in self.names or [""])

    def added(self) -> Mapping[str, Column | None]:
        projections = {end: Column("number", "activation") for ends in self._ends() for end in ends}
        return {**projections, "truncated": Column("boolean"), "missing": Column("boolean")}

    def usual_text(self, table: Outline) -> list[str]:
        return [*super().usual_text(table), *CHAT_COLUMNS]

    def outline(self, upstream: Mapping[str, Upstream], cell: Cell) -> Outline:
        if bool(self.vectors) == bool(self.vectors_from):
            raise SettingError("vectors", "give either `vectors`, a file, or `vectors_from`, a phase.")
        if self.vectors_from and (count := upstream[self.vectors_from].cells) != 1:
            message = f"each cell must match one cell of {self.vectors_from}, not {count}."
            raise SettingError("vectors_from", message)
        outline, neutral = super().outline(upstream, cell), table_of(upstream, "neutral", self.neutral)
        usual = [self.text or "", *self.usual_text(neutral)]
        named = self.neutral_text or (self.text if neutral.is_open else None)
        self.neutral_text = column_of(neutral, "neutral_text", named, usual)
        self.neutral_where = rows_taken(neutral, self.neutral_where, "neutral_where")
        return outline

    def _vectors_file(self, job: Job) -> tuple[Path, str]:
        if self.vectors_from is None:
            return job.root / (self.vectors or ""), self.vectors or ""
        if len(files := list(job.folders(self.vectors_from)[0].glob("vectors.*"))) != 1:
            raise PhaseError(f"{self.vectors_from} must write one file called vectors, such as vectors.npy.")
        return files[0], f"the {files[0].name} of {self.vectors_from}"

    def run(self, job: Job) -> None:
        import numpy as np

        from prereg.llm.models.loading import adapted
        from prereg.llm.models.scoring.hidden_states import Reader, read_vectors

        vectors = read_vectors(*self._vectors_file(job), self.names, unit=self.normalise)
        with adapted(self, self.adapter_folder(job), job) as model:
            reader = Reader(self, model, vectors)
            total, count = np.zeros(len(vectors)), 0
            neutral = job.rows(self.neutral, self.neutral_where, [self.neutral_text or ""])
            while rows := list(islice(neutral, reader.step_size)):
                found = reader.project([_given(row, self.neutral_text, self.neutral) for row in rows])[0]
                found = found[np.isfinite(found).all(1)]
                total, count = total + found.sum(0), count + len(found)
            if not count:
                raise PhaseError(f"{self.neutral} has no text to centre on.")
            job.note("neutral texts", count)

            def step(rows: list[Row]) -> Iterator[Row]:
                found, cut = reader.project([_given(row, self.text, self.source) for row in rows])
                for row, values, is_cut in zip(rows, found, cut, strict=True):
                    columns: Row = {"truncated": is_cut, "missing": not np.isfinite(values).all()}
                    for ends, value, centre in zip(self._ends(), values, total / count, strict=True):
                        columns.update(zip(ends, (float(value - centre), float(value)), strict=True))
                    yield self.extended(row, columns)

            job.write_in_steps(lambda: self.rows(job), step, reader.step_size, "texts")
        job.tally("truncated", self.column("truncated"))
        job.tally("missing", self.column("missing"))


def _given(row: Row, column: str | None, phase: str) -> tuple[Chat | str, object]:
    """A chat with its tools, or a text."""
    given = chat_or_text(row, column, phase)
    return given, None if isinstance(given, str) else tools_in(row)
