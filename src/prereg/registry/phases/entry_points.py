"""Finding phase types by their entry points, and saying what they need installed."""

import json
from collections.abc import Mapping
from functools import cache
from importlib.metadata import PackageNotFoundError, entry_points, requires, version
from importlib.util import find_spec
from typing import Any

from packaging.requirements import Requirement

from prereg.errors import UsageError
from prereg.registry.phases.phase_type import PhaseType
from prereg.words import listing, suggestion

_GROUP = "prereg.phases"
_DISTRIBUTION = "prereg-ledger"


def installed_names() -> list[str]:
    """Return the sorted names of the installed phase types, without importing any."""
    return sorted(entry_points(group=_GROUP).names)


@cache
def phase_type(name: str) -> type[PhaseType]:
    """Import a phase type. Raise UsageError unless exactly one sound class is installed under this name."""
    providers = {point.value: point for point in entry_points(group=_GROUP, name=name)}
    if not providers:
        raise UsageError(f"{name} is not an installed phase type. {suggestion(name, installed_names())}")
    # If one of several were chosen, installing a package could replace a registered meter unseen.
    if len(providers) > 1:
        raise UsageError(f"{name} is provided by {listing(sorted(providers))}. Uninstall all but one.")
    [point] = providers.values()
    try:
        loaded = point.load()
    except Exception as error:  # A plug-in's code may raise anything.
        raise UsageError(f"{name} cannot be loaded from {point.value}: {error!r}.") from None
    if not (isinstance(loaded, type) and issubclass(loaded, PhaseType)):
        raise UsageError(
            f"{point.value}, which provides {name}, is not a subclass of prereg.plugins.PhaseType."
        )
    return loaded


def restore_phase(name: str, options: Mapping[str, Any]) -> PhaseType:
    """Return a phase from its registered settings. Raise UsageError if its type no longer accepts them."""
    try:
        # The order of keys is not registered, so it must not be able to affect the output.
        with_sorted_keys = json.loads(json.dumps(options, sort_keys=True))
        return phase_type(name).model_validate(with_sorted_keys)
    except ValueError as error:
        raise UsageError(f"The installed {name} does not accept the registered settings: {error}") from None


def install_advice(name: str, phase: PhaseType) -> str | None:
    """Return what has to be installed before a phase can run, or None if it lacks nothing."""
    missing = {}
    for module, package in phase.modules().items():
        if not find_spec(module):
            missing[module] = package
        elif unmet := _unmet_version(module):
            missing[unmet] = package
    if not missing:
        return None
    packages = " ".join(f'"{package}"' for package in dict.fromkeys(missing.values()))
    return f"{name} needs {listing(missing)}. Install with: pip install {packages}"


def _unmet_version(module: str) -> str | None:
    """Return the range of versions that prereg declares for a module, if the installed one is outside it.

    pip holds to an extra's ranges only if it installs that extra, and many people already have torch.
    """
    try:
        installed = version(module)
        declared = requires(_DISTRIBUTION) or []
    except PackageNotFoundError:
        return None
    for requirement in map(Requirement, declared):
        if requirement.name == module and not requirement.specifier.contains(installed, prereleases=True):
            return f"{module}{requirement.specifier} (not {installed})"
    return None
