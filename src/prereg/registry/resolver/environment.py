"""Checking a phase's `python` and `packages`, and what its environment has on this machine."""

from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from prereg.errors import UsageError
from prereg.ledger.git.repository import Repository
from prereg.registry.format.phase import Phase
from prereg.registry.format.placeholders import PLACEHOLDER
from prereg.registry.phases.entry_points import lacking_installs
from prereg.registry.phases.phase_type import PhaseType
from prereg.registry.phases.pythons import AbsentPythonError, find_python
from prereg.registry.planfile.document import DocumentPart
from prereg.registry.resolver.surroundings import Surroundings


def normal_requirements(written: Iterable[str], part: DocumentPart) -> list[str]:
    """Return `packages` in one spelling and order, so that respelling them is no change."""
    requirements = set()
    for text in written:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            requirement = None
        if requirement is None or requirement.url or requirement.marker or requirement.extras:
            part.problem("packages", f"{text!r} is not a package with its versions, such as vllm==0.36.*.")
        else:
            requirements.add(f"{canonicalize_name(requirement.name)}{requirement.specifier}")
    return sorted(requirements)


def check_environment(
    phase: Phase, settings: Iterable[PhaseType], part: DocumentPart, surroundings: Surroundings
) -> None:
    """Report an interpreter that can never do, and warn of what is absent, since it may run elsewhere."""
    if phase.python and PLACEHOLDER.search(phase.python):
        part.problem("python", "all of a phase's cells share one environment. Write a phase for each.")
        return
    if phase.python and surroundings.root is None:
        return
    key = "python" if phase.python else "packages" if phase.packages else "uses"
    try:
        if surroundings.root and phase.python:
            _check_ignored(surroundings.root, phase.python)
        warnings = lacking_installs(surroundings.root, phase, settings)
    except AbsentPythonError as error:
        warnings = [str(error)]
    except UsageError as error:
        part.problem(key, str(error))
        return
    surroundings.warnings += [part.document.describe((*part.place, key), text) for text in warnings]


def _check_ignored(root: Path, written: str) -> None:
    """Raise UsageError if the environment lies in the study, where each of its files would be registered."""
    python = Path(find_python(root, written))
    if not python.is_relative_to(root.resolve()):
        return
    path = python.relative_to(root.resolve())
    repository = Repository.around(root)
    if repository and not repository.ignored([str(path)]):
        raise UsageError(
            f"git does not ignore {written}, so its files would be registered. Add it to .gitignore."
        )
