"""Finding phase types by their entry points, and saying what they lack."""

import json
from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from typing import Any

from prereg.errors import UsageError
from prereg.registry.phases.phase_type import GROUP, PhaseType
from prereg.words import listing, suggestion


@cache
def phase_type(name: str) -> type[PhaseType]:
    points = entry_points(group=GROUP)
    found = {point.value: point for point in points.select(name=name)}
    if not found:
        raise UsageError(f"{name} is not an installed phase type. {suggestion(name, sorted(points.names))}")
    if len(found) > 1:  # or installing a package could replace a registered meter unseen
        raise UsageError(f"{name} is provided by {listing(sorted(found))}. Uninstall all but one.")
    [(where, point)] = found.items()
    try:
        kind = point.load()
    except Exception as error:  # a stranger's code
        raise UsageError(f"{name} cannot be loaded from {where}: {error!r}.") from None
    if not (isinstance(kind, type) and issubclass(kind, PhaseType)):
        raise UsageError(f"{where}, which provides {name}, is not a subclass of prereg.plugins.PhaseType.")
    return kind


def restore(name: str, options: Mapping[str, Any]) -> PhaseType:
    """A phase from its registered settings."""
    try:
        return phase_type(name).model_validate(json.loads(json.dumps(options, sort_keys=True)))
    except ValueError as error:
        raise UsageError(f"The installed {name} does not accept the registered settings: {error}") from None


def install_advice(name: str, phase: PhaseType) -> str | None:
    """What has to be installed before it can run, if anything."""
    missing = {module: package for module, package in phase.modules().items() if not find_spec(module)}
    packages = " ".join(f'"{package}"' for package in dict.fromkeys(missing.values()))
    return f"{name} needs {listing(missing)}. Install with: pip install {packages}" if missing else None
