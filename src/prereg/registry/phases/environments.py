"""The Python environment that a phase runs in: where it is on this machine, and what it has installed.

Another environment need not hold prereg, because its processes are lent the copy that runs the study. It
needs only the packages which that code imports.
"""

import json
import subprocess
import sys
from collections.abc import Collection, Iterable
from importlib.metadata import PackageNotFoundError, requires
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from prereg.errors import UsageError
from prereg.registry.format.phase import Phase
from prereg.registry.phases.pythons import find_python, installed_versions

DISTRIBUTION = "prereg-ledger"

_OLDEST_PYTHON = Version("3.11")
_NEEDED_BY_KIND = {
    "run": ("msgspec",),
    "uses": (
        "duckdb",
        "kingfisher-secret-scanner",
        "msgspec",
        "numpy",
        "packaging",
        "pydantic",
        "ruamel-yaml",
    ),
}
"""These of prereg's own dependencies are imported by a `call` phase's program, and by a worker."""
_TIMEOUT_S = 120
_DESCRIBE = """
import importlib.util, json, sys
del sys.path[0]
found = [name for name in sys.argv[1:] if importlib.util.find_spec(name)]
print(json.dumps(["%d.%d.%d" % sys.version_info[:3], sys.path, found]))
"""


class Environment(NamedTuple):
    """This is what one Python has installed."""

    python: str | None
    """The path of the interpreter, or None if it is prereg's own."""
    versions: dict[str, str]
    """The version of each package, and of `python` itself."""
    modules: set[str]
    """Those of the modules that were asked about which it can import."""

    def version_of(self, package: str) -> str | None:
        for name, version in self.versions.items():
            if canonicalize_name(name) == canonicalize_name(package):
                return version
        return None

    def unmet(self, requirement: Requirement) -> str | None:
        """Return the words for a requirement that is not met here, such as `peft>=0.22 (not 0.21.0)`."""
        version = self.version_of(requirement.name)
        wanted = f"{requirement.name}{requirement.specifier}"
        if version is None:
            return wanted
        try:
            is_met = requirement.specifier.contains(Version(version), prereleases=True)
        except InvalidVersion:
            is_met = not requirement.specifier
        return None if is_met else f"{wanted} (not {version})"

    def install_command(self, requirements: Iterable[str]) -> str:
        pip = f"{self.python} -m pip" if self.python else "pip"
        return " ".join([pip, "install", *(f'"{name}"' for name in dict.fromkeys(requirements))])


def environment_of(root: Path | None, written: str | None, modules: Collection[str] = ()) -> Environment:
    """Describe the environment that a phase's `python` names, or with None prereg's own.

    Raises UsageError if it cannot be found or started.
    """
    if root is None or written is None:
        versions = installed_versions(sys.version.split()[0], sys.path)
        return Environment(None, versions, {module for module in modules if find_spec(module)})
    python = find_python(root, written)
    try:
        command = [python, "-c", _DESCRIBE, *modules]
        answer = subprocess.run(
            command, cwd=root, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=_TIMEOUT_S
        )
        version, import_path, found = json.loads(answer.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, LookupError, TypeError):
        raise UsageError(f"{python} does not start as Python 3 does. Try: {python} -c pass") from None
    if Version(version) < _OLDEST_PYTHON:
        raise UsageError(
            f"{python} is Python {version}, and `call` and `uses` need {_OLDEST_PYTHON} or later. "
            "A `run` phase can name any Python in its command."
        )
    return Environment(python, installed_versions(version, import_path), set(found))


def declared_requirements(extra: str = "") -> list[Requirement]:
    """Return what prereg requires, with one extra if that is given."""
    try:
        declared = map(Requirement, requires(DISTRIBUTION) or [])
    except PackageNotFoundError:
        return []
    return [item for item in declared if not item.marker or item.marker.evaluate({"extra": extra})]


def package_advice(phase: Phase, environment: Environment) -> str | None:
    """Return what to install so that an environment has a phase's `packages`, and those that prereg needs."""
    requirements = list(map(Requirement, phase.packages))
    if environment.python:
        for requirement in declared_requirements():
            if canonicalize_name(requirement.name) in _NEEDED_BY_KIND[phase.kind]:
                requirements.append(requirement)
    lacking = {}
    for requirement in requirements:
        if words := environment.unmet(requirement):
            lacking[words] = requirement
    if not lacking:
        return None
    advice = f"its environment needs {', '.join(lacking)}."
    installable = [f"{item.name}{item.specifier}" for item in lacking.values() if item.name != "python"]
    return f"{advice} Install with: {environment.install_command(installable)}" if installable else advice
