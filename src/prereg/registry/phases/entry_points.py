"""Finding phase types by their entry points, and saying what they need installed."""

import json
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from prereg.errors import UsageError
from prereg.registry.format.phase import Phase
from prereg.registry.phases.environments import (
    DISTRIBUTION,
    Environment,
    declared_requirements,
    environment_of,
    package_advice,
)
from prereg.registry.phases.phase_type import PhaseType
from prereg.words import listing, suggestion

_GROUP = "prereg.phases"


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
    return _load(point)


def address_of(name: str) -> str:
    """Return a phase type's module and class, by which an environment without its entry point imports it."""
    return f"{phase_type(name).__module__}:{phase_type(name).__qualname__}"


def _load(point: EntryPoint) -> type[PhaseType]:
    name = point.name
    try:
        loaded = point.load()
    except Exception as error:  # A plug-in's code may raise anything.
        raise UsageError(f"{name} cannot be loaded from {point.value}: {error!r}.") from None
    if not (isinstance(loaded, type) and issubclass(loaded, PhaseType)):
        raise UsageError(
            f"{point.value}, which provides {name}, is not a subclass of prereg.plugins.PhaseType."
        )
    return loaded


def restore_phase(name: str, options: Mapping[str, Any], address: str = "") -> PhaseType:
    """Return a phase from its registered settings. Raise UsageError if its type no longer accepts them."""
    own_type = _load(EntryPoint(name, address, _GROUP)) if address else phase_type(name)
    try:
        # The order of keys is not registered, so it must not be able to affect the output.
        with_sorted_keys = json.loads(json.dumps(options, sort_keys=True))
        return own_type.model_validate(with_sorted_keys)
    except ValueError as error:
        raise UsageError(f"The installed {name} does not accept the registered settings: {error}") from None


def lacking_installs(root: Path | None, phase: Phase, settings: Iterable[PhaseType]) -> list[str]:
    """Return a sentence for each set of packages that a phase's environment lacks, given its cells' settings.

    Raises UsageError if the phase names an interpreter that cannot be used.
    """
    needs = [_modules_needed(phase, cell_settings) for cell_settings in settings]
    if not (needs or phase.python or phase.packages):
        return []
    environment = environment_of(root, phase.python, set().union(*needs))
    advice = [package_advice(phase, environment)]
    advice += [install_advice(phase.source, modules, environment) for modules in needs]
    return [text for text in dict.fromkeys(advice) if text]


def _modules_needed(phase: Phase, settings: PhaseType) -> dict[str, str]:
    """Return what a cell imports, each with its package. Another environment needs a plug-in itself too."""
    modules = dict(settings.modules())
    own_module = type(settings).__module__.partition(".")[0]
    if phase.python and own_module != "prereg":
        [point, *_] = entry_points(group=_GROUP, name=phase.source)
        modules[own_module] = point.dist.name if point.dist else own_module
    return modules


def install_advice(name: str, modules: Mapping[str, str], environment: Environment) -> str | None:
    """Return what has to be installed for these modules of a phase type, or None if nothing is lacking."""
    missing = {}
    for module, package in modules.items():
        if module not in environment.modules:
            missing[module] = package
        elif unmet := _unmet_version(module, package, environment):
            missing[unmet] = package
    if not missing:
        return None
    return f"{name} needs {listing(missing)}. Install with: {environment.install_command(missing.values())}"


def _unmet_version(module: str, package: str, environment: Environment) -> str | None:
    """Return the range that one of prereg's extras declares for a module, if its version is outside that.

    pip holds to an extra's ranges only if it installs that extra, and many people already have torch.
    """
    if not package.startswith(f"{DISTRIBUTION}[") or environment.version_of(module) is None:
        return None
    for requirement in declared_requirements(package.removeprefix(DISTRIBUTION).strip("[]")):
        if requirement.name == module:
            return environment.unmet(requirement)
    return None
