"""What a file could be to a program, judged by its path alone."""

import os
import sys
from enum import Enum, auto
from functools import cache

from prereg.registry.format.paths import has_code_suffix


class FileKind(Enum):
    PYTHON = auto()
    CODE = auto()
    """Code in any other language, including build files."""
    SETTINGS = auto()
    TEXT = auto()
    """Text that is as likely to be a program's settings or input as its output, such as JSON."""
    DATA = auto()
    PROSE = auto()
    """Writing for people, pictures of results, and the settings of tools that no experiment runs."""

    @property
    def is_code(self) -> bool:
        return self in (FileKind.PYTHON, FileKind.CODE)

    @property
    def is_code_or_settings(self) -> bool:
        return self.is_code or self is FileKind.SETTINGS


MAKEFILES = ("GNUmakefile", "makefile", "Makefile")

_BUILD_FILES = (*MAKEFILES, "Snakefile", "justfile", "Justfile", "Rakefile")
_OTHER_CODE_SUFFIXES = (".mk", ".awk", ".sed", ".jq", ".rmd", ".qmd", ".ipynb", ".m", ".do", ".nf", ".cjs")
_SETTINGS_SUFFIXES = (".yaml", ".yml", ".toml", ".cfg", ".ini", ".conf", ".env", ".gin", ".jsonnet")
_TEXT_SUFFIXES = ("", ".txt", ".md", ".json", ".xml", ".j2", ".jinja")
_PROSE_SUFFIXES = (".rst", ".tex", ".bib", ".pdf", ".html", ".svg", ".log", ".out", ".swp")
_PROSE_NAMES = ("README", "LICENSE", "CHANGELOG", ".git", ".pre-commit", ".editorconfig", ".DS_Store")

_SYSTEM_FOLDERS = (
    *("/bin/", "/dev/", "/etc/", "/lib/", "/lib64/", "/proc/", "/run/", "/sbin/", "/sys/", "/usr/"),
    *("/nix/store/", "/opt/homebrew/", "/private/etc/", "/var/lib/", "/Library/", "/System/"),
)
_CACHE_NAMES = frozenset((".cache", "cache", ".git", "__pycache__", ".triton", ".dvc", ".snakemake", "wandb"))
_CACHE_VARIABLES = ("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "TORCH_HOME")
_CREDENTIAL_NAMES = ("token", ".netrc", "credentials", "id_rsa", "id_ed25519")
_CREDENTIAL_SUFFIXES = (".pem", ".key", ".crt", ".p12")


def kind_of(path: str) -> FileKind:
    name = os.path.basename(path)
    suffix = os.path.splitext(name)[1].lower()
    if suffix == ".py":
        return FileKind.PYTHON
    if has_code_suffix(name) or suffix in _OTHER_CODE_SUFFIXES or name in _BUILD_FILES:
        return FileKind.CODE
    if suffix in _PROSE_SUFFIXES or name.startswith(_PROSE_NAMES) or ".github/" in path:
        return FileKind.PROSE
    if suffix in _SETTINGS_SUFFIXES or name.startswith(".env"):
        return FileKind.SETTINGS
    return FileKind.TEXT if suffix in _TEXT_SUFFIXES else FileKind.DATA


def is_incidental(path: str, top: str) -> bool:
    """Return whether an unregistered file, given by its absolute path, is no part of an experiment.

    That covers the system's files, caches, credentials, and what tools keep in the home folder.
    """
    name = os.path.basename(path)
    if name in _CREDENTIAL_NAMES or name.endswith((*_CREDENTIAL_SUFFIXES, ".lock", ".pyc")):
        return True
    if path.startswith(_cache_folders()):
        return True
    is_in_repository = path.startswith(top)
    folders = path.removeprefix(top).split("/")[:-1]
    if not _CACHE_NAMES.isdisjoint(folders) or any(name.startswith("torchinductor_") for name in folders):
        return True
    if is_in_repository:
        return name == "pyvenv.cfg"
    is_metadata = any(folder.endswith((".dist-info", ".egg-info")) for folder in folders)
    hidden_in_home = os.path.join(os.path.realpath(os.path.expanduser("~")), ".")
    return is_metadata or path.startswith((*_SYSTEM_FOLDERS, hidden_in_home, f"{sys.base_prefix}/"))


@cache
def _cache_folders() -> tuple[str, ...]:
    folders = [os.environ[name] for name in _CACHE_VARIABLES if os.environ.get(name)]
    return tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)
