"""Finding a Python interpreter, and listing its packages. Every run does this, so it imports little."""

import os
import re
from pathlib import Path

from prereg.errors import UsageError

_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")


class AbsentPythonError(UsageError):
    """The interpreter that a phase names is not on this machine, though it may be on another."""


def find_python(root: Path, written: str) -> str:
    """Return the interpreter that a phase's `python` names, directly or by its environment's folder.

    Raises AbsentPythonError if there is nothing at that path, and UsageError if what is there is no program.
    """

    def value_of(variable: re.Match[str]) -> str:
        name = variable[1] or variable[2]
        if not os.environ.get(name):
            raise AbsentPythonError(
                f"${name} is not set here. Set it to an environment's folder or its Python."
            )
        return os.environ[name]

    path = root / os.path.expanduser(_VARIABLE.sub(value_of, written))
    if not path.exists():
        raise AbsentPythonError(
            f"there is no {path} here. Make an environment at that path, link one to it, or change `python`."
        )
    program = path / "bin" / "python" if path.is_dir() else path
    if not (program.is_file() and os.access(program, os.X_OK)):
        raise UsageError(f"{program} is not a program. Name an environment's folder, or its bin/python.")
    # The interpreter itself is a link that leads out of its virtual environment, so it is not followed.
    return str(program.parent.resolve() / program.name)


def installed_versions(python_version: str, import_path: list[str]) -> dict[str, str]:
    """Return the version of a Python, and of each package on its import path.

    They are read from the names of the `.dist-info` folders. Opening each one's metadata is 50 times slower.
    """
    versions = {}
    for folder in reversed(import_path):  # An earlier folder has the last word, as it does in an import.
        if not os.path.isdir(folder):
            continue
        for name in os.listdir(folder):
            if name.endswith(".dist-info"):
                package, _, number = name.removesuffix(".dist-info").rpartition("-")
                versions[package.lower()] = number
    return {"python": python_version, **dict(sorted(versions.items()))}
