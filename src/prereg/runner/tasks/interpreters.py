"""The variables under which a process runs in a phase's own Python environment."""

import os
from collections.abc import Mapping

from prereg.runner.tasks import lent
from prereg.runner.tasks.process import search_path


def with_environment(python: str | None, variables: Mapping[str, str]) -> Mapping[str, str]:
    """Return the variables, with those that activate this interpreter's environment and lend it prereg.

    Any prereg that is installed there is passed over, so both ends of a task always have the same code.
    With None, which stands for prereg's own Python, nothing is added.
    """
    if python is None:
        return variables
    import_path = [os.path.dirname(os.path.abspath(lent.__file__))]
    if others := variables.get("PYTHONPATH", os.environ.get("PYTHONPATH")):
        import_path.append(others)
    return {
        **variables,
        "PATH": os.pathsep.join([os.path.dirname(python), search_path()]),
        "PYTHONPATH": os.pathsep.join(import_path),
    }
