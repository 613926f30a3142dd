"""What a researcher may write in a plan file. An editor shows the descriptions.

The models have no docstrings, because Pydantic would put those into the output of `prereg schema`.
"""

from __future__ import annotations

import re
from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from prereg.artifacts.columns import ColumnType
from prereg.registry.format.placeholders import RETURNED_TABLE, call_command
from prereg.registry.planfile.document import Document
from prereg.registry.planfile.estimate_schema import EstimateModel
from prereg.registry.planfile.figure_schema import FigureModel
from prereg.registry.planfile.schema_errors import report_faults
from prereg.registry.planfile.yaml_lint import whole_number

Text = Annotated[str, Field(pattern=r"\S")]
"""Text that is not blank."""
Number = Annotated[float, Field(allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1, lt=2**63), BeforeValidator(whole_number)]

_OWN_SBATCH_OPTIONS = ("array", "job-name", "signal", "wrap", "output", "error", "ntasks", "nodes")


def as_list(written: Any) -> Any:
    """Return one piece of text as a list of one, and anything else as it is."""
    return [written] if isinstance(written, str) else written


Texts = Annotated[list[Text], BeforeValidator(as_list)]
Choices = dict[str, Annotated[Texts, Field(min_length=1)]]
"""One or more labels for each of some keys."""


class Model(BaseModel):
    # An unknown key is refused. Validators are built on first use, since most commands need few of them.
    model_config = ConfigDict(extra="forbid", defer_build=True)


class ThresholdModel(Model):
    value: Number | None = Field(
        None, description="The number. A threshold that has nothing else may be written as the bare number."
    )
    fraction: Number | None = Field(
        None, description="In place of `value`: the threshold is this share of its anchor."
    )
    anchor: Text | None = Field(
        None,
        description="An estimate without groups that shows how far the scores can move. It is measured "
        "first.",
    )
    unit: Text | None = Field(
        None, description="Such as nats. It must be the unit of whatever the threshold is compared with."
    )
    basis: Text | None = Field(None, description="Where the number comes from.")

    @model_validator(mode="before")
    @classmethod
    def _bare_number(cls, written: Any) -> Any:
        return {"value": written} if isinstance(written, str) else written

    @model_validator(mode="after")
    def _one_number(self) -> Self:
        if (self.value is None) == (self.fraction is None):
            raise ValueError("give either `value`, or `fraction` with `anchor`.")
        if self.fraction is not None and not self.anchor:
            raise ValueError("`fraction` needs `anchor`: the estimate that it is a fraction of.")
        return self


class ColumnModel(Model):
    type: ColumnType = Field(
        description="The type of every value. A column that has nothing else may be written as the bare type."
    )
    unit: Text | None = Field(None, description="Such as nats. Thresholds are checked against it.")
    field: Text | None = Field(
        None, description="Its header in the file, or a path such as scores.match.value."
    )

    @model_validator(mode="before")
    @classmethod
    def _bare_type(cls, written: Any) -> Any:
        return {"type": written} if isinstance(written, str) else written


class ExpectModel(Model):
    cells: Choices = Field(
        {},
        description="The labels of each column. Every combination should have rows, and no other label "
        "should occur. Rules learn their groups from this too.",
    )
    rows_per_cell: Count | None = Field(
        None, description="Rows for each combination of `cells` or, without it, in each cell of the matrix."
    )
    rows: Count | None = Field(None, description="Rows in all.")
    rows_from: Text | None = Field(
        None,
        description="A required phase whose rows should all come through. Cells are matched on the keys "
        "that both matrices have.",
    )
    max_loss: Annotated[float, Field(ge=0, lt=1)] = Field(
        0, description="The share by which `rows_per_cell` and `rows_from` may fall short."
    )
    files: Texts = Field(
        [], description="Files or patterns, such as figures, that each cell promises to write."
    )


class SmokeModel(Model):
    run: Text | None = Field(None, description="The command for a smoke run, if it differs.")
    file: Text | None = Field(None, description="A stand-in for the phase's file.")
    options: dict[str, Any] = Field({}, alias="with", description="The settings that differ in a smoke run.")
    inputs: Texts | None = Field(None, description="Stand-ins for the phase's real inputs.")
    cells: list[Choices] = Field([], description="The cells to try; by default, one.")


class ResourcesModel(Model):
    gpus: Annotated[int, Field(ge=0, le=1024)] | None = Field(None, description="GPUs for one cell.")
    cpus: Count | None = Field(None, description="CPU cores for one cell.")
    memory_gb: Annotated[float, Field(gt=0, le=1e6)] | None = Field(
        None, description="Memory for one cell, in GB."
    )
    minutes: Count | None = Field(None, description="One cell's time limit on Slurm.")
    slurm: dict[str, str] = Field({}, description="Other options of sbatch, such as partition.")

    @model_validator(mode="after")
    def _plain_options(self) -> Self:
        for key, value in self.slurm.items():
            if key.replace("_", "-") in _OWN_SBATCH_OPTIONS:
                raise ValueError(f"prereg sets sbatch's {key} itself. Remove it.")
            if not (re.fullmatch(r"[a-z][a-z_-]*", key) and value.isprintable()):
                raise ValueError(f"{key!r} is not a long option of sbatch with a one-line value.")
        return self


class AdoptModel(Model):
    entry: Text = Field(description="The entry to take it from.")
    phase: Text | None = Field(None, description="A phase, with its finished cells.")
    cells: list[Choices] = Field([], description="Which of the phase's cells; by default, all that it has.")
    estimate: Text | None = Field(None, description="An estimate of that entry.")
    gate: Text | None = Field(None, description="A gate of that entry.")

    @model_validator(mode="after")
    def _one_thing(self) -> Self:
        names = [name for name in (self.phase, self.estimate, self.gate) if name is not None]
        if len(names) != 1 or (self.cells and not self.phase):
            raise ValueError("name one `phase` (perhaps with `cells`), one `estimate` or one `gate`.")
        return self


class PrecursorModel(Model):
    entry: Text = Field(description="The entry of the earlier try. `follows: 18` is short for this.")
    reason: Text | None = Field(
        None, description="Why the question is asked again, if --reason does not say."
    )


def _as_precursor(written: Any) -> Any:
    """Return `follows: 18` as the mapping that it is short for."""
    return {"entry": written} if isinstance(written, str) else written


class ReplicationModel(Model):
    paper: Text = Field(description="The study that this one replicates.")
    departures: Texts = Field([], description="How this study knowingly differs from it.")


class HeldOutModel(Model):
    files: Annotated[Texts, Field(min_length=1)] = Field(description="Its files, folders and patterns.")
    looks: Count | None = Field(None, description="How many looks the whole study may take. By default, one.")

    @model_validator(mode="before")
    @classmethod
    def _bare_files(cls, written: Any) -> Any:
        return {"files": written} if isinstance(written, str | list) else written


def _with_settings(written: Any) -> Any:
    """Return a matrix's values as a mapping to their settings. In a plain list, no value has any."""
    if not isinstance(written, list | str):
        if not written:
            return written
        return {value: settings or {} for value, settings in written.items()}
    values = as_list(written)
    if not all(isinstance(value, str) for value in values):
        raise ValueError("list plain values, or give each its settings: {small: {layer: 14}}.")
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f"{value} is listed twice. Remove one.")
    return {value: {} for value in values}


MatrixValues = Annotated[dict[Text, dict[str, str]], Field(min_length=1), BeforeValidator(_with_settings)]


class PhaseModel(Model):
    run: Text | None = Field(
        None,
        description="A command, started in the study's root. It is split into arguments; there is no shell.",
    )
    call: Text | None = Field(
        None, description="A Python function that returns rows or a data frame, as `path.py:name`."
    )
    file: Text | None = Field(
        None, description="A table made elsewhere, in one file or many. The phase waits until it exists."
    )
    sql: Text | None = Field(
        None,
        description="One DuckDB `SELECT` over the declared columns of the required phases, by their names.",
    )
    uses: Text | None = Field(
        None, description="A built-in phase, or a plug-in. Its settings go under `with`."
    )
    choose: Texts = Field(
        [], description="Columns whose values are chosen, for later phases to use as `{PHASE.column}`."
    )
    highest: Text | None = Field(None, description="Choose the candidate with this column's highest mean.")
    lowest: Text | None = Field(None, description="Choose the candidate with this column's lowest mean.")
    by: Texts = Field([], description="Make one choice for each group of these columns.")
    if_incomplete: Literal["stop", "skip"] | None = Field(
        None, description="`skip` chooses among the rest when a candidate lacks scores."
    )
    options: dict[str, Any] = Field({}, alias="with", description="The settings of a `uses` or `call` phase.")
    requires: Texts = Field(
        [],
        description="Gates that must pass, and phases whose output is read. Later phases inherit the gates.",
    )
    opens: Texts = Field([], description="The held-out sets that it may read.")
    matrix: dict[str, MatrixValues] = Field(
        {}, description="The values of each key. The phase has one cell for each combination."
    )
    cells: list[Choices] = Field(
        [],
        description="Keep only the cells that match one of these patterns. Without `matrix`, these are "
        "the cells.",
    )
    exclude: list[Choices] = Field([], description="Drop the cells that match one of these patterns.")
    hub: dict[str, Text] = Field(
        {},
        description="Inputs from Hugging Face, as `NAME: [datasets/]owner/name@COMMIT[/path]`, with all "
        "40 digits of the commit. It needs the extra `hub`.",
    )
    smoke: SmokeModel | None = Field(None, description="What differs in a smoke run.")
    resources: ResourcesModel | None = Field(None, description="What each cell needs of a machine.")
    python: Text | None = Field(
        None, description="The environment of a `uses` or `call` phase, or its Python."
    )
    packages: Texts = Field([], description="What that environment must have, such as `vllm==0.36.*`.")
    inputs: Texts = Field(
        [], description="Files, folders and patterns to pin, beyond those that prereg finds."
    )
    writes: Text | None = Field(
        None,
        description="The path where a script writes its table or, with a `/` at the end, its folder, if "
        "it does not write into `$PREREG_OUT`.",
    )
    unpinned: Texts = Field(
        [], description="Files that may change after registration, such as a log that the script names."
    )
    table: Text | None = Field(
        None,
        description="The table that the phase writes into `$PREREG_OUT`, as a name or a pattern. A "
        "query's is `PHASE.parquet` by default, and a `uses` phase's is always `PHASE.jsonl`.",
    )
    encoding: Text | None = Field(None, description="The table's encoding, if not UTF-8, such as cp1252.")
    rows_at: Text | None = Field(
        None,
        description="Where the rows are: a path in a JSON file, such as results.rows, or a sheet's name.",
    )
    columns: dict[str, ColumnModel] = Field(
        {},
        description="The columns to read from the table. A query's are inferred if left out. The keys of "
        "the matrix are added as text, unless they are declared.",
    )
    expect: ExpectModel = Field(
        default_factory=lambda: ExpectModel.model_validate({}),
        description="What the phase should deliver. Anything else is recorded as a shortfall.",
    )
    private: bool | None = Field(None, description="Keep this phase's code and table out of git.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        """Check that the keys make one kind of phase, and spell out its shorthands."""
        sources = (self.run, self.call, self.file, self.sql or self.choose or None, self.uses)
        if sum(source is not None for source in sources) != 1:
            raise ValueError(
                "a phase needs exactly one of `run`, `call`, `file`, `sql`, `uses` and `choose`."
            )
        self._check_choice()
        if (self.python or self.packages) and not (self.uses or self.call):
            raise ValueError(
                "`python` and `packages` are for `uses` and `call`. A command names its own Python."
            )
        if self.writes:
            self._check_writes(self.writes)
        if not self.matrix:
            self._spell_out_matrix()
        if self.call:
            self._spell_out_call(self.call)
        has_options = self.options or (self.smoke and self.smoke.options)
        if has_options and not self.uses:
            raise ValueError("`with` holds the settings of a `uses` or `call` phase, and this is not one.")
        return self

    def _check_choice(self) -> None:
        if not self.choose:
            if self.highest or self.lowest or self.by or self.if_incomplete:
                raise ValueError("`highest`, `lowest`, `by` and `if_incomplete` go with `choose`. Add that.")
            return
        if (self.highest and self.lowest) or not (self.highest or self.lowest or self.sql):
            raise ValueError("say how to choose, with one of `highest` and `lowest`, or with `sql`.")
        if self.by and (self.matrix or self.cells):
            raise ValueError("`by` makes the matrix of a choice. Give one or the other.")
        if self.columns or self.table:
            raise ValueError("a choice's table is its one chosen row. Remove `columns` and `table`.")

    def _check_writes(self, writes: str) -> None:
        if not (self.run or self.call):
            raise ValueError("`writes` says where a `run` or `call` phase writes, and this is not one.")
        if self.table and not writes.endswith("/"):
            raise ValueError(
                "`writes` takes the place of `table`. If it is the folder that holds the table, end it with "
                "a slash."
            )

    def _spell_out_matrix(self) -> None:
        """Without a `matrix`, the `cells` say what the keys and their values are."""
        self.matrix = {}
        for pattern in self.cells:
            for key, values in pattern.items():
                self.matrix.setdefault(key, {}).update({value: {} for value in values})

    def _spell_out_call(self, call: str) -> None:
        """Replace a function by the command that calls it, which is what is registered."""
        if self.smoke and self.smoke.options and not self.smoke.run:
            self.smoke.run = call_command(call, self.matrix, {**self.options, **self.smoke.options})
            self.smoke.options = {}
        self.run = call_command(call, self.matrix, self.options)
        self.call = None
        self.options = {}
        if self.columns and not (self.table or self.writes):
            self.table = RETURNED_TABLE


class GateModel(Model):
    rule: Text = Field(alias="pass", description="The rule, such as `lift >= min_lift and lift.low > 0`.")
    if_failed: Literal["stop", "exploratory", "drop"] = Field(
        "stop",
        description="`stop` starts no work behind the gate. `exploratory` goes on, and gives all behind "
        "it that standing. `drop` leaves out the groups that fail.",
    )
    conclusion: Text | None = Field(
        None, description="What you will conclude if it fails. The audit then quotes this."
    )


class HypothesisModel(Model):
    claim: Text | None = Field(None, description="The prediction, in words.")
    outcomes: dict[str, Text] = Field(
        {},
        description="Rules, by names of your choosing. The first that holds is the outcome, and the last "
        "may be `otherwise`.",
    )
    requires: Texts | None = Field(
        None, description="The gates and phases that it waits on. By default, every gate."
    )
    conclusions: dict[str, Text] = Field(
        {},
        description="What you will conclude from each outcome, or from `untested`. The audit quotes what "
        "was written before the results.",
    )


class StagesModel(Model):
    over: Text = Field(description="The key of the matrix whose values run a few at a time, such as seed.")
    after: list[Count] = Field([], description="How many values have run at the end of each stage.")
    split: list[Annotated[float, Field(ge=1e-6, lt=1)]] = Field(
        [], description="Each stage's share of the error rate. By default the shares are equal."
    )
    stop: Annotated[dict[Text, Text], Field(min_length=1)] = Field(
        description="Rules by name, such as success and futility. The first that holds ends the study."
    )


class PlanModel(Model):
    title: Text = Field(description="What the study asks or claims.")
    seed: Annotated[int, Field(ge=0, lt=2**63)] = Field(
        0, description="The seed that commands are given, and that resampling uses."
    )
    reuses: Texts = Field([], description="Entries whose results this plan knowingly decides on again.")
    follows: Annotated[PrecursorModel | None, BeforeValidator(_as_precursor)] = Field(
        None, description="An earlier try of the same question, which this plan asks again on fresh data."
    )
    adopt: list[AdoptModel] = Field([], description="Finished work to take from other entries.")
    replicates: ReplicationModel | None = Field(None, description="The paper that this replicates, if any.")
    cross_checks: Texts = Field(
        [], description="Estimates that may weaken a gate's pass, and never make one."
    )
    held_out: dict[str, HeldOutModel] = Field(
        {}, description="Sets of files, by name, that only a phase which `opens` them may read."
    )
    thresholds: dict[str, ThresholdModel] = Field({}, description="Named numbers for rules to read.")
    phases: Annotated[dict[str, PhaseModel], Field(min_length=1)] = Field(
        description="The steps of work, by name."
    )
    stages: StagesModel | None = Field(None, description="Run in stages, and stop as soon as a rule holds.")
    estimates: dict[str, EstimateModel] = Field({}, description="Statistics of the phases' tables, by name.")
    gates: dict[str, GateModel] = Field({}, description="Rules that must pass before later phases run.")
    hypotheses: dict[str, HypothesisModel] = Field(
        {}, description="Claims, each with rules for its outcomes."
    )
    figures: dict[str, FigureModel] = Field({}, description="The figures that the study promises, by name.")


def validate(document: Document) -> PlanModel:
    """Return the plan as it is written. Raise PlanError with every key that does not fit the schema."""
    try:
        return PlanModel.model_validate(document.data)
    except ValidationError as error:
        report_faults(error, document, PlanModel)
