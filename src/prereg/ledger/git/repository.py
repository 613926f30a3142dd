"""The git repository around a study. Paths in and out are relative to the study's root."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from zlib import crc32

from prereg.errors import PreregError, UsageError
from prereg.ledger.git.process import EMPTY_VARIABLE, join_with_nuls, old_git_error, run_git, split_at_nuls

_HEAD_ON_A_BRANCH = re.compile(r"ref: (refs/heads(?:/\w[\w.-]*)+)\n")
_COMMIT_ID = re.compile(r"([0-9a-f]{40}|[0-9a-f]{64})\n")
_RESCUE_BRANCH = "refs/heads/prereg-detached-"
_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
}
"""What git keeps in its folder while each operation is unfinished."""
_SQUASH = "SQUASH_MSG"


class GitError(PreregError):
    """Git refused. The message is git's own."""


class Repository:
    """A git repository, as seen from one study's folder in it."""

    def __init__(self, root: Path, private: Path, common: Path, prefix: str) -> None:
        self.root = root
        self.private = private
        """This working tree's own git folder."""
        self.common = common
        """The git folder that all of the repository's working trees share."""
        self.prefix = prefix
        """The study's place in the working tree. It is empty, or ends in a slash."""

    @property
    def study_id(self) -> str:
        """A short name for the study's place in the working tree."""
        return f"{crc32(os.fsencode(self.prefix)):08x}"

    @classmethod
    def around(cls, root: Path) -> Repository | None:
        """Return the repository that a folder is in, or None if it is in none."""
        # This option came with the oldest git that will do, and an older one prints it back.
        # So the version is checked without a process of its own.
        absolute = "--path-format=absolute"
        answer = run_git(root, "rev-parse", absolute, "--git-dir", "--git-common-dir", "--show-prefix")
        if b"not a git repository" in answer.stderr:
            return None
        if answer.returncode:
            raise GitError(complaint_of(answer))
        private, common, prefix = os.fsdecode(answer.stdout).split("\n")[:3]
        if private == absolute:
            raise old_git_error(root)
        return cls(root, Path(private), Path(common), prefix)

    @classmethod
    def create(cls, root: Path) -> Repository:
        """Make a folder the top of a new repository."""
        answer = run_git(root, "init", "--quiet")
        repository = None if answer.returncode else cls.around(root)
        if repository is None:
            raise GitError(f"git failed: {complaint_of(answer)}")
        return repository

    def ask(self, *arguments: str, stdin: bytes = b"", may_fail: bool = False) -> bytes:
        """Return what a git command prints. Raises GitError if it fails, unless it `may_fail`."""
        answer = run_git(self.root, *arguments, stdin=stdin)
        if answer.returncode and not may_fail:
            raise GitError(f"git failed: {complaint_of(answer)}")
        return answer.stdout

    def ask_for_list(self, *arguments: str, stdin: bytes = b"", may_fail: bool = False) -> list[str]:
        """Return the items that a git command prints under `-z`."""
        return split_at_nuls(self.ask(*arguments, stdin=stdin, may_fail=may_fail))

    def resolve(self, revision: str) -> str | None:
        """Return the id of the object that a revision names, or None if it names none."""
        if revision == "HEAD":
            commit = self._head_from_files()
            if commit:
                return commit
        return self._parse_revision(revision).decode().strip() or None

    def full_name(self, ref: str) -> bytes:
        """Return the full name of a branch or a tag, with HEAD followed. It is empty for anything else."""
        return self._parse_revision(ref, "--symbolic-full-name")

    def _parse_revision(self, revision: str, *options: str) -> bytes:
        return self.ask("rev-parse", "-q", "--verify", *options, "--end-of-options", revision, may_fail=True)

    def _head_from_files(self) -> str | None:
        """Return HEAD's commit in the usual case, of a branch with a file of its own. Otherwise None.

        This saves each command several processes.
        """
        try:
            branch = _HEAD_ON_A_BRANCH.fullmatch((self.private / "HEAD").read_text())
            if branch is None:
                return None
            commit = _COMMIT_ID.fullmatch((self.common / branch[1]).read_text())
        except (OSError, UnicodeDecodeError):
            return None
        return commit[1] if commit else None

    def is_on_a_branch(self, path: str) -> bool:
        """Return whether any local or remote branch has ever held this file."""
        return bool(self.ask("rev-list", "-1", "--branches", "--remotes", "--", path))

    def has_held(self, path: str) -> bool:
        """Return whether any commit in HEAD's history has this file."""
        return bool(self.ask("rev-list", "-1", "--full-history", "HEAD", "--", path, may_fail=True))

    def status(self, *paths: str) -> list[str]:
        """Return the files under `paths` that are changed, staged, deleted or new, whether ignored or not."""
        options = ("--porcelain", "-z", "-uall", "--ignored", "--no-renames", "--ignore-submodules=all")
        rows = self.ask_for_list(*self._without_filters, "status", *options, "--", *paths)
        # A row is two letters, a space, and a path from the top of the working tree.
        return [row[3:].removeprefix(self.prefix) for row in rows]

    def is_clean(self, path: str) -> bool:
        """Return whether everything under `path` is as HEAD has it."""
        return not self.status(path)

    def changed_files(self, path: str) -> list[str]:
        """Return the files under `path` that are on disk and not as HEAD has them, whether ignored or not."""
        return [name for name in self.status(path) if (self.root / name).is_file()]

    def files_differing_from(self, commit: str) -> list[str]:
        """Return the tracked files that are not as in `commit`, as paths from the top of the working tree."""
        options = ("--name-only", "-z", "--no-renames", "--no-relative", "--no-ext-diff", "--no-textconv")
        return self.ask_for_list(*self._without_filters, "diff", *options, commit, "--", may_fail=True)

    def tracked_anywhere(self, pattern: str) -> list[str]:
        """Return the tracked files that match a pattern in any folder, by their paths from the top."""
        arguments = ("ls-files", "--full-name", "-z", f":(top,glob)**/{pattern}")
        return split_at_nuls(run_git(self.root, *arguments, literal_paths=False).stdout)

    def settings(self, pattern: str) -> dict[str, str]:
        """Return git's settings whose names match a regular expression."""
        settings = {}
        for row in self.ask_for_list("config", "-z", "--get-regexp", pattern, may_fail=True):
            name, _, value = row.partition("\n")
            settings[name] = value
        return settings

    @cached_property
    def _without_filters(self) -> list[str]:
        """The options that switch off every filter. A stranger's settings may name any program as one."""
        options = []
        for name in self.settings(r"^filter\..*\.(clean|process|required)$"):
            options += ["--config-env", f"{name}={EMPTY_VARIABLE}"]
        return options

    def ignored(self, paths: Iterable[str]) -> set[str]:
        """Return the paths that git is told to leave out, and those that it cannot hold, as behind a link."""
        paths = set(paths)
        nested = {path for path in paths if Path(path).is_absolute() or self._is_in_another_repository(path)}
        return nested | self._check_ignore(sorted(paths - nested))

    def _is_in_another_repository(self, path: str) -> bool:
        for folder in Path(path).parents[:-1]:
            if folder.name != ".." and (self.root / folder / ".git").exists():
                return True
        return False

    def _check_ignore(self, paths: list[str]) -> set[str]:
        if not paths:
            return set()
        # This command refuses literal pathspecs. The leading "./" keeps a name from being read as magic.
        question = join_with_nuls(f"./{path}" for path in paths)
        answer = run_git(self.root, "check-ignore", "-z", "--stdin", stdin=question, literal_paths=False)
        if answer.returncode <= 1:  # 1 means that none is ignored
            return {path.removeprefix("./") for path in split_at_nuls(answer.stdout)}
        # One path that git cannot hold makes it refuse them all, so each is asked about alone.
        if len(paths) == 1:
            return set(paths)
        return {path for path in paths if self._check_ignore([path])}

    @cached_property
    def identity(self) -> str | None:
        """`Name <address>` as the user set it up, or None. Git's guess from the host name does not count."""
        line = self.ask("-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT", may_fail=True)
        without_time_and_zone = line.decode(errors="replace").rsplit(" ", 2)[0]
        return without_time_and_zone or None

    @property
    def author(self) -> str:
        """The name under which this user's records and commits are made."""
        return self.identity or _login_name()

    def branch_if_detached(self) -> str | None:
        """Put a branch at a detached HEAD and return its name, or return None if HEAD is on a branch.

        The next checkout would otherwise leave the records behind.
        """
        if self._head_from_files() or self.ask("symbolic-ref", "-q", "HEAD", may_fail=True):
            return None
        earlier = self.ask("for-each-ref", "--merged=HEAD", "--format=%(refname)", f"{_RESCUE_BRANCH}*")
        if earlier:
            branch = earlier.split()[0].decode()
        else:
            commit = self.resolve("HEAD") or ""
            branch = _RESCUE_BRANCH + commit[:8]
        self.ask("update-ref", branch, "HEAD")
        return branch.removeprefix("refs/heads/")

    def is_in_an_operation(self) -> bool:
        """Return whether a merge, a rebase or the like is unfinished."""
        return any((self.private / marker).exists() for marker in (*_OPERATIONS, _SQUASH))

    def require_no_operation(self) -> None:
        """Raise UsageError if a merge, a rebase or the like is unfinished.

        Git cannot commit chosen paths alone in mid-merge, and aborting a rebase would drop them.
        """
        for marker, operation in _OPERATIONS.items():
            if (self.private / marker).exists():
                raise UsageError(
                    f"A git {operation} is in progress, so nothing was recorded. "
                    f"Finish it with `git {operation} --continue`, or abort it."
                )
        if (self.private / _SQUASH).exists():
            raise UsageError(
                "A squash merge is staged, so nothing was recorded. Finish it with `git commit`, "
                "or unstage it with `git reset`, which keeps its files."
            )


def complaint_of(answer: subprocess.CompletedProcess[bytes]) -> str:
    """Return what git printed as its error."""
    return answer.stderr.decode(errors="replace").strip()


def _login_name() -> str:
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"
