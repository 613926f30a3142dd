"""The `probe` phase projects a layer's hidden states, on fixed transcripts, on pinned vectors."""

import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from prereg.artifacts.hub import fetch
from prereg.llm.chats import CHAT_COLUMNS, turn_positions
from prereg.llm.rows import Passage, check_turns_read_once, read_passage
from prereg.llm.settings.adapter import AdapterPhase
from prereg.llm.settings.hub_vectors import HubVectors
from prereg.plugins import Column, Job, Outline, PhaseError, PhaseName, Row, SettingError, StudyFile, Upstream
from prereg.registry.format.cells import Cell
from prereg.registry.phases.row_phase import Word, column_of, rows_taken, table_of
from prereg.registry.planfile.schema import Choices, Count, Text, as_list
from prereg.words import suggestion

if TYPE_CHECKING:
    import numpy as np

    from prereg.llm.models.scoring.hidden_states import StateReader


class _Reading(NamedTuple):
    """A reading is what is probed for one row of the output."""

    row: Row
    passage: Passage
    turn: int
    """With `turns: each`, the number of the assistant's turn that the passage ends with."""


class Probe(AdapterPhase):
    """Projects a layer's hidden states on vectors."""

    name = "probe"

    layer: int | None = Field(
        None, ge=0, description="0 is the embeddings. By default, the layer of the `vectors` phase."
    )
    vectors: StudyFile | None = Field(
        None, description="A .npy, .npz, .safetensors, .pt or .json file, or a folder with one for each name."
    )
    vectors_hub: HubVectors | None = Field(None, description="Instead, such a file or folder on the hub.")
    vectors_from: PhaseName | None = Field(
        None, description="Instead, a `vectors` phase, or any that writes such a file, called `vectors`."
    )
    names: Annotated[list[Word], BeforeValidator(as_list)] = Field(
        [], description="Which of the vectors, if there are several."
    )
    vector_row: int | None = Field(
        None, ge=0, description="The row to take, from 0, if each is stored with a row for each layer."
    )
    normalise: bool = Field(True, description="Scale each vector to length 1.")
    pool: Literal["mean", "last"] = Field("mean", description="Which of the tokens read give the state.")
    turns: Literal["all", "last", "each"] = Field(
        "all", description="Which of a chat's assistant turns are read. `each` gives a row for each."
    )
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
        if self.turns == "each":
            columns["turn"] = Column("integer")
        return {**columns, "truncated": Column("boolean"), "missing": Column("boolean")}

    def usual_text(self, table: Outline) -> list[str]:
        return [*super().usual_text(table), *CHAT_COLUMNS]

    def outline(self, upstream: Mapping[str, Upstream], cell: Cell) -> Outline:
        self._check_vectors_source(upstream)
        self._check_names()
        if self.layer is None:
            raise SettingError("layer", "say which layer is read.")
        outline = super().outline(upstream, cell)
        if self.turns == "each":
            check_turns_read_once(outline, self.text, self.where)
        self._fill_neutral_settings(table_of(upstream, "neutral", self.neutral))
        return outline

    def _check_vectors_source(self, upstream: Mapping[str, Upstream]) -> None:
        if sum(map(bool, (self.vectors, self.vectors_hub, self.vectors_from))) != 1:
            choices = "`vectors`, a file; `vectors_hub`, a repository; or `vectors_from`, a phase"
            raise SettingError("vectors", f"give one of {choices}.")
        if not self.vectors_from:
            return
        source = upstream[self.vectors_from]
        if source.cells != 1:
            message = f"each cell must match one cell of {self.vectors_from}, not {source.cells}."
            raise SettingError("vectors_from", message)
        if source.uses == "vectors":
            self._inherit(source.settings[0]["layer"], source.settings[0]["concepts"])

    def _inherit(self, layer: int, concepts: list[str]) -> None:
        """Take the layer and the names from the `vectors` phase, where the plan leaves them open."""
        if self.layer is None:
            self.layer = layer
        self.names = self.names or concepts
        for name in self.names:
            if name not in concepts:
                fault = f"{name} is not among the `concepts` of {self.vectors_from}."
                raise SettingError("names", f"{fault} {suggestion(name, concepts)}")

    def _check_names(self) -> None:
        """Raise SettingError if a vector's column would be taken for another column."""
        taken = {"truncated", "missing", *map(_uncentred, map(str.lower, self.names))}
        if self.turns == "each":
            taken.add("turn")
        for name in self.names:
            if name.lower() in taken:
                raise SettingError("names", f"two columns would be called {self.column(name)}.")
            taken.add(name.lower())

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
        from prereg.llm.models.scoring.hidden_states import StateReader
        from prereg.llm.models.scoring.vectors import read_vectors

        assert self.layer is not None, "checked at registration"
        path, description = self._find_vectors(job)
        vectors = read_vectors(path, description, self.names, row=self.vector_row, normalise=self.normalise)
        with open_model(self, self.adapter_folder(job), job) as model:
            turns: Literal["all", "last"] = "all" if self.turns == "all" else "last"
            reader = StateReader(
                self, model, layer=self.layer, pool=self.pool, turns=turns, max_tokens=self.max_tokens
            )
            if vectors.shape[1] != reader.state_size:
                sizes = f"{vectors.shape[1]:,} numbers, and the model's states {reader.state_size:,}"
                raise PhaseError(f"the vectors have {sizes}.")
            centres = (vectors @ self._neutral_state(job, reader)).tolist()

            def step(readings: list[_Reading]) -> Iterator[Row]:
                states = reader.read([reading.passage for reading in readings])
                projections = (states.values @ vectors.T).tolist()
                for reading, values, is_cut in zip(readings, projections, states.is_truncated, strict=True):
                    yield self._probed_row(reading, values, centres, is_cut)

            job.write_in_steps(
                lambda: self._readings(self.rows(job), self.text, self.source),
                step,
                reader.step_size,
                "texts",
            )
        job.tally("truncated", self.column("truncated"))
        job.tally("missing", self.column("missing"))

    def _find_vectors(self, job: Job) -> tuple[Path, str]:
        """Return the file or folder of the vectors, and the words for it in a message."""
        if self.vectors_hub:
            return fetch(self.vectors_hub.address), self.vectors_hub.address
        if self.vectors_from is None:
            path = self.vectors or ""
            return job.root / path, path
        folder = job.folders(self.vectors_from)[0]
        # A phase that is itself called vectors has a table of that name too.
        files = [file for file in folder.glob("vectors.*") if file.suffix != ".jsonl"]
        if len(files) != 1:
            raise PhaseError(f"{self.vectors_from} must write one file called vectors, such as vectors.npy.")
        return files[0], f"the {files[0].name} of {self.vectors_from}"

    def _readings(self, rows: Iterable[Row], column: str | None, phase: str) -> Iterator[_Reading]:
        """Yield each row's passage or, with `turns: each`, its chat up to each of the assistant's turns.

        A turn is read as the end of its own chat, since some templates print a last turn unlike the others.
        """
        for row in rows:
            passage = read_passage(row, column, phase)
            if self.turns != "each" or isinstance(passage.content, str):
                yield _Reading(row, passage, turn=1)
                continue
            # A chat with no reply still gets a row, which is missing.
            positions = turn_positions(passage.content, "assistant") or [len(passage.content)]
            for turn, position in enumerate(positions, 1):
                yield _Reading(row, Passage(passage.content[: position + 1], passage.tools), turn)

    def _neutral_state(self, job: Job, reader: "StateReader") -> "np.ndarray":
        """Return the neutral texts' mean state. Raises PhaseError if there are none."""
        from prereg.llm.models.scoring.hidden_states import mean_state

        rows = job.rows(self.neutral, self.neutral_where, [self.neutral_text or ""])
        readings = self._readings(rows, self.neutral_text, self.neutral)
        mean = mean_state(reader, (reading.passage for reading in readings))
        if not mean.texts:
            raise PhaseError(f"{self.neutral} has no text to centre on.")
        job.note("neutral texts", mean.texts)
        return mean.state

    def _probed_row(
        self, reading: _Reading, values: list[float], centres: list[float], is_truncated: bool
    ) -> Row:
        columns: Row = {"truncated": is_truncated, "missing": not all(map(math.isfinite, values))}
        if self.turns == "each":
            columns["turn"] = reading.turn
        for name, value, centre in zip(self._vector_names, values, centres, strict=True):
            columns[name] = value - centre
            columns[_uncentred(name)] = value
        return self.extended(reading.row, columns)


def _uncentred(name: str) -> str:
    """Return the end of the name of the column that has a vector's projection before centring."""
    return f"{name}_uncentred".lstrip("_")
