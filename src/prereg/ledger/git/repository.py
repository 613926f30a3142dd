"""The git repository around a study. Paths in and out are relative to the study's root.

Questions go straight to git's plumbing, because commands that only read must start fast and
importing GitPython takes longer than verifying a small ledger. Commits go through GitPython.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from prereg.errors import PreregError, UsageError
from prereg.ledger.git.process import EMPTY_VARIABLE, run_git, too_old

_ON_A_BRANCH = re.compile(r"ref: (refs/heads(?:/\w[\w.-]*)+)\n")
_COMMIT = re.compile(r"([0-9a-f]{40}|[0-9a-f]{64})\n")


class GitError(PreregError):
    """Git refused; the message is git's own."""


class Repository:
    def __init__(self, root: Path, private: Path, common: Path, prefix: str) -> None:
        self.root = root
        self.private = private
        """This working tree's git folder."""
        self.common = common
        self.prefix = prefix
        """The study's place in the working tree: empty, or ending in a slash."""

    @classmethod
    def around(cls, root: Path) -> Repository | None:
        # This option came with the oldest git that will do, and an older one prints it back.
        # So the version is checked without a process of its own.
        absolute = "--path-format=absolute"
        found = run_git(root, "rev-parse", absolute, "--git-dir", "--git-common-dir", "--show-prefix")
        if b"not a git repository" in found.stderr:
            return None
        if found.returncode:
            raise GitError(found.stderr.decode(errors="replace").strip())
        private, common, prefix = os.fsdecode(found.stdout).split("\n")[:3]
        if private == absolute:
            raise too_old(root)
        return cls(root, Path(private), Path(common), prefix)

    @classmethod
    def create(cls, root: Path) -> Repository:
        made = run_git(root, "init", "--quiet")
        if made.returncode or (repository := cls.around(root)) is None:
            raise GitError(f"git failed: {made.stderr.decode(errors='replace').strip()}")
        return repository

    def ask(self, *arguments: str, given: bytes = b"", may_fail: bool = False) -> bytes:
        done = run_git(self.root, *arguments, given=given)
        if done.returncode and not may_fail:
            raise GitError(f"git failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    def ask_for_list(self, *arguments: str, given: bytes = b"", may_fail: bool = False) -> list[str]:
        """The paths that a command prints under `-z`."""
        return os.fsdecode(self.ask(*arguments, given=given, may_fail=may_fail)).split("\0")[:-1]

    def resolve(self, revision: str) -> str | None:
        if revision == "HEAD" and (commit := self._loose_head()):
            return commit
        return self._parse(revision).decode().strip() or None

    def full_name(self, ref: str) -> bytes:
        """Of a branch or tag, with HEAD followed. Empty for anything else."""
        return self._parse(ref, "--symbolic-full-name")

    def _parse(self, revision: str, *options: str) -> bytes:
        return self.ask("rev-parse", "-q", "--verify", *options, "--end-of-options", revision, may_fail=True)

    def _loose_head(self) -> str | None:
        """HEAD's commit in the usual case, of a branch with a file of its own. It saves several processes."""
        with suppress(OSError, UnicodeDecodeError):
            branch = _ON_A_BRANCH.fullmatch((self.private / "HEAD").read_text())
            if branch and (commit := _COMMIT.fullmatch((self.common / branch[1]).read_text())):
                return commit[1]
        return None

    def changed_files(self, path: str) -> list[str]:
        """The files under `path` that are on disk and not as HEAD has them, whether ignored or not."""
        return [name for name in self.status(path) if (self.root / name).is_file()]

    def files_differing_from(self, commit: str) -> list[str]:
        """The tracked files whose content is not as in `commit`, from the top of the working tree."""
        options = ("--name-only", "-z", "--no-renames", "--no-relative", "--no-ext-diff", "--no-textconv")
        return self.ask_for_list(*self._without_filters, "diff", *options, commit, "--", may_fail=True)

    def is_clean(self, path: str) -> bool:
        return not self.status(path)

    def status(self, *paths: str) -> list[str]:
        """Return the files under `paths` that are changed, staged, deleted or new, whether ignored or not."""
        options = ("--porcelain", "-z", "-uall", "--ignored", "--no-renames", "--ignore-submodules=all")
        rows = self.ask_for_list(*self._without_filters, "status", *options, "--", *paths)
        return [row[3:].removeprefix(self.prefix) for row in rows]

    def settings(self, pattern: str) -> dict[str, str]:
        rows = self.ask_for_list("config", "-z", "--get-regexp", pattern, may_fail=True)
        return {key: value for key, _, value in (row.partition("\n") for row in rows)}

    @cached_property
    def _without_filters(self) -> list[str]:
        """`git status` would run them, and a folder from a stranger brings its own settings."""
        keys = self.settings(r"^filter\..*\.(clean|process|required)$")
        return [word for key in keys for word in ("--config-env", f"{key}={EMPTY_VARIABLE}")]

    def ignored(self, paths: Iterable[str]) -> set[str]:
        """The paths that git is told to leave out, and those that it cannot hold: behind a link, say."""
        paths = set(paths)
        nested = set(filter(self._is_in_another_repository, paths))
        return nested | self._excluded(sorted(paths - nested))

    def _is_in_another_repository(self, path: str) -> bool:
        return any((self.root / up / ".git").exists() for up in Path(path).parents[:-1] if up.name != "..")

    def _excluded(self, paths: list[str]) -> set[str]:
        if not paths:
            return set()
        given = b"".join(os.fsencode(f"./{path}\0") for path in paths)
        found = run_git(self.root, "check-ignore", "-z", "--stdin", given=given, literal=False)
        if found.returncode > 1:  # one path that git cannot hold makes it refuse them all
            return {path for path in paths if len(paths) == 1 or self._excluded([path])}
        return {path.removeprefix("./") for path in os.fsdecode(found.stdout).split("\0")[:-1]}

    @cached_property
    def identity(self) -> str | None:
        """`Name <address>` as the user set it up. Git's guess from the host name does not count."""
        line = self.ask("-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT", may_fail=True)
        return line.decode(errors="replace").rsplit(" ", 2)[0] or None

    @property
    def author(self) -> str:
        return self.identity or _login()

    def branch_if_detached(self) -> str | None:
        """If HEAD is on no branch, put one at it, lest the next checkout leave its records behind."""
        if self._loose_head() or self.ask("symbolic-ref", "-q", "HEAD", may_fail=True):
            return None
        stem = "refs/heads/prereg-detached-"
        earlier = self.ask("for-each-ref", "--merged=HEAD", "--format=%(refname)", f"{stem}*").split()
        ref = earlier[0].decode() if earlier else stem + (self.resolve("HEAD") or "")[:8]
        self.ask("update-ref", ref, "HEAD")
        return ref.removeprefix("refs/heads/")

    def require_no_operation(self) -> None:
        """Git cannot commit chosen paths alone in mid-merge, and aborting a rebase would drop them."""
        for marker, operation in (
            ("MERGE_HEAD", "merge"),
            ("CHERRY_PICK_HEAD", "cherry-pick"),
            ("REVERT_HEAD", "revert"),
            ("rebase-merge", "rebase"),
            ("rebase-apply", "rebase"),
        ):
            if (self.private / marker).exists():
                raise UsageError(
                    f"A git {operation} is in progress, so nothing was recorded. "
                    f"Finish it with `git {operation} --continue`, or abort it."
                )
        if (self.private / "SQUASH_MSG").exists():
            raise UsageError(
                "A squash merge is staged, so nothing was recorded. Finish it with `git commit`, "
                "or unstage it with `git reset`, which keeps its files."
            )


def _login() -> str:
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"
