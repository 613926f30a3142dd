"""How prereg starts git. Questions and commits get the same settings and the same environment."""

import os
import subprocess
from pathlib import Path

from prereg.errors import UsageError

OLDEST_GIT = "2.31"
"""It brought `--config-env`, without which a repository's filters cannot be switched off."""

SETTINGS = (
    # A folder from a stranger brings its own settings, and these two name programs to start.
    # A hook that reformats files would also alter records on their way in.
    "core.fsmonitor=false",
    f"core.hooksPath={os.devnull}",
)
EMPTY_VARIABLE = "PREREG_NOTHING"
"""An empty value, for `--config-env` to give to a setting."""


def environment(root: Path, *, literal: bool = True) -> dict[str, str]:
    """Return the variables that git gets on top of the user's. With `literal`, no path is a pattern."""
    variables = {
        "LC_ALL": "C",
        "GIT_ALLOW_PROTOCOL": "none",
        "GIT_OPTIONAL_LOCKS": "0",
        "GIT_NO_REPLACE_OBJECTS": "1",
        "GIT_LITERAL_PATHSPECS": "1" if literal else "0",
        "GIT_GLOB_PATHSPECS": "0",
        "GIT_NOGLOB_PATHSPECS": "0",
        "GIT_ICASE_PATHSPECS": "0",
        EMPTY_VARIABLE: "",
    }
    # In a linked worktree, hooks are given GIT_DIR alone, under which git takes any folder for the top.
    if "GIT_DIR" in os.environ and "GIT_WORK_TREE" not in os.environ:
        tops = (folder for folder in (root, *root.parents) if (folder / ".git").exists())
        variables["GIT_WORK_TREE"] = str(next(tops, root))
    return variables


def run_git(
    root: Path, *arguments: str, given: bytes = b"", literal: bool = True
) -> subprocess.CompletedProcess[bytes]:
    """Run git in `root`, with `given` as its input. The caller looks at the exit code."""
    command = ["git"]
    for setting in SETTINGS:
        command += ["-c", setting]
    try:
        return subprocess.run(
            [*command, *arguments],
            cwd=root,
            input=given,
            capture_output=True,
            env={**os.environ, **environment(root, literal=literal)},
        )
    except FileNotFoundError:
        raise UsageError(f"prereg needs git {OLDEST_GIT} or later, and there is none on the PATH.") from None


def too_old(root: Path) -> UsageError:
    """Return the error for a git that is older than `OLDEST_GIT`."""
    found = run_git(root, "--version").stdout.decode(errors="replace").strip()
    return UsageError(
        f"prereg needs git {OLDEST_GIT} or later, and the PATH has {found}. "
        "Install a newer one, such as conda-forge's, and put it first on the PATH."
    )
