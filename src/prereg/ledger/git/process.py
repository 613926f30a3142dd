"""How prereg starts git. No other module does, so every git gets the same settings and environment."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from prereg.errors import UsageError

OLDEST_GIT = "2.31"
"""This version brought `--config-env`, without which a repository's filters cannot be switched off."""

EMPTY_VARIABLE = "PREREG_NOTHING"
"""A variable that is always empty, for `--config-env` to give to a setting."""

# A folder from a stranger brings its own settings, and these two name programs to start.
# A hook that reformats files would also alter records on their way in.
_SETTINGS = ("core.fsmonitor=false", f"core.hooksPath={os.devnull}")


def run_git(
    root: Path,
    *arguments: str,
    stdin: bytes = b"",
    literal_paths: bool = True,
    variables: Mapping[str, str] = {},
) -> subprocess.CompletedProcess[bytes]:
    """Run git in `root`. The caller looks at the exit code. Raises UsageError if there is no git."""
    command = ["git"]
    for setting in _SETTINGS:
        command += ["-c", setting]
    environment = {**os.environ, **_variables(root, literal_paths=literal_paths), **variables}
    try:
        return subprocess.run(
            [*command, *arguments], cwd=root, input=stdin, capture_output=True, env=environment
        )
    except FileNotFoundError:
        raise UsageError(f"prereg needs git {OLDEST_GIT} or later, and there is none on the PATH.") from None


def _variables(root: Path, *, literal_paths: bool) -> dict[str, str]:
    """Return the variables that git gets on top of the user's."""
    variables = {
        "LC_ALL": "C",
        # A partial clone would otherwise fetch what it lacks, from wherever its settings say.
        "GIT_ALLOW_PROTOCOL": "none",
        # A question must not take the index's lock from the user's own git.
        "GIT_OPTIONAL_LOCKS": "0",
        # `git replace` could put a made-up history in front of the real one.
        "GIT_NO_REPLACE_OBJECTS": "1",
        # A file's name may look like a pattern.
        "GIT_LITERAL_PATHSPECS": "1" if literal_paths else "0",
        "GIT_GLOB_PATHSPECS": "0",
        "GIT_NOGLOB_PATHSPECS": "0",
        "GIT_ICASE_PATHSPECS": "0",
        EMPTY_VARIABLE: "",
    }
    # In a linked worktree, hooks are given GIT_DIR alone, under which git takes any folder for the top.
    if "GIT_DIR" in os.environ and "GIT_WORK_TREE" not in os.environ:
        variables["GIT_WORK_TREE"] = str(_top_of_working_tree(root))
    return variables


def _top_of_working_tree(root: Path) -> Path:
    for folder in (root, *root.parents):
        if (folder / ".git").exists():
            return folder
    return root


def old_git_error(root: Path) -> UsageError:
    """Return the error for a git that is older than `OLDEST_GIT`."""
    version = run_git(root, "--version").stdout.decode(errors="replace").strip()
    return UsageError(
        f"prereg needs git {OLDEST_GIT} or later, and the PATH has {version}. "
        "Install a newer one, such as conda-forge's, and put it first on the PATH."
    )


def join_with_nuls(items: Iterable[str]) -> bytes:
    """Return a list as git reads it under `-z`, where a NUL ends each item."""
    return b"".join(os.fsencode(item) + b"\0" for item in items)


def split_at_nuls(data: bytes) -> list[str]:
    """Return the items of a list that git printed under `-z`."""
    return os.fsdecode(data).split("\0")[:-1]
