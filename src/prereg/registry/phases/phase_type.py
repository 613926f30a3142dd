"""What a `uses` phase is: a model of its settings, which can describe its table and do its work.

A plug-in's module is imported to register a plan, perhaps on a laptop, so it should import what is heavy
inside `run`. Reading or verifying a ledger never imports one.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Protocol

from msgspec import Struct
from pydantic import AfterValidator, ConfigDict, ValidationInfo

from prereg.registry.format.cells import Cell
from prereg.registry.format.phase import Outline
from prereg.registry.phases.job import Job
from prereg.registry.planfile.schema import Model, Text


class Registrar(Protocol):
    """Is told, while a plan is registered, of each setting that names something outside the plan's text.

    Each method returns the setting as it is to be stored, or raises ValueError.
    """

    def file(self, path: str) -> str: ...
    def phase(self, name: str) -> str: ...
    def model(self, name: str) -> str: ...
    def dataset(self, name: str) -> str: ...


def _registered(method: str) -> AfterValidator:
    """Return a validator that passes a setting to one method of the `Registrar` in Pydantic's context."""

    def register(value: str, info: ValidationInfo) -> str:
        registrar: Registrar | None = info.context
        if registrar is None:  # The settings are being restored for a run, and are already registered.
            return value
        return str(getattr(registrar, method)(value))

    return AfterValidator(register)


StudyFile = Annotated[Text, _registered("file")]
"""A file, folder or pattern of the study. It is pinned."""
PhaseName = Annotated[Text, _registered("phase")]
"""A phase whose output is read. It need not be listed under `requires`."""
ModelName = Annotated[Text, _registered("model")]
"""A folder of the study, which is pinned, or a Hugging Face model, which becomes `owner/name@COMMIT`."""
DatasetName = Annotated[Text, _registered("dataset")]
"""A Hugging Face dataset, which becomes `owner/name@COMMIT`."""


class Incidental:
    """Marks a setting that decides how work is done and not what it gives, such as a cap or a batch size.

    Changing one reruns nothing, and is no deviation.
    """


class SettingError(ValueError):
    """Refuses the setting `key` of a phase's `with`. The message is shown with that setting's line."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Upstream(Struct, frozen=True, kw_only=True):
    """A required phase, as one cell sees it."""

    table: Outline | None
    """What is known of its table, or None if it has none."""
    keys: list[str]
    """The keys of its matrix."""
    cells: int
    """How many of its cells this one reads."""
    uses: str | None
    """The name of its phase type, or None if it is another kind of phase."""
    settings: list[dict[str, Any]]
    """The settings of the cells that this one reads or, if there are none, of the nearest ones."""
    arms: list[str] = []
    """The columns that may tell arms apart: the keys of its matrix and of those behind it, and the columns
    that estimates compare in the reading phase's table or in one that is made from it."""


class PhaseType(Model):
    """The base class of phase types.

    Subclass it with a field for each key of `with`, and name it in the `prereg.phases` entry points.
    The order of a mapping's keys is not registered, so `run` sees them sorted. Use a list where it matters.
    """

    model_config = ConfigDict(validate_default=True)

    needs: ClassVar[Mapping[str, str]] = {}
    """The modules that `run` imports, each with what pip must install to get it."""

    elicits: ClassVar[bool] = False
    """Whether it makes new observations from what it reads, as generating from prompts does and scoring
    replies does not. A `file` of texts that reaches a verdict only in that way is not existing data."""

    emptiable: ClassVar[tuple[str, ...]] = ()
    """The settings that count as given even if they come out empty, so that none is filled in for them."""

    def modules(self) -> Mapping[str, str]:
        """Return `needs`. Override this where what is needed depends on the settings."""
        return self.needs

    @classmethod
    def incidental(cls) -> list[str]:
        """Return the keys of the settings that are marked `Incidental`."""
        return [field.alias or key for key, field in cls.model_fields.items() if Incidental in field.metadata]

    def stored(self, *, only_given: bool = False) -> dict[str, Any]:
        """Return the settings as the ledger stores them. `only_given` leaves out those that were not set."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=only_given)

    def method(self) -> dict[str, Any]:
        """Return the settings that bear on its output."""
        return {key: value for key, value in self.stored().items() if key not in self.incidental()}

    def outline(self, upstream: Mapping[str, Upstream], cell: Cell) -> Outline:
        """Describe one cell's table, or raise SettingError. This may fill in settings that were left open."""
        raise NotImplementedError

    def cost(self, job: Job) -> dict[str, int]:
        """Return the most that a cell can spend, by unit. This must be cheap, and contact nothing."""
        return {}

    def caps(self) -> dict[str, int]:
        """Return the most that all the phase's cells together may spend, in the units of `cost`."""
        return {}

    def run(self, job: Job) -> None:
        """Write the table, with `job.write`. A PreregError is shown without a traceback."""
        raise NotImplementedError
