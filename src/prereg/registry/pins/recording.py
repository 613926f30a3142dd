"""Putting what an attempt read into the form that is recorded.

Guarantees: a record stays small however many files were read. It holds no variable's value, nothing of a
credential but its name, and no digest that a reader could check a guess against.
"""

import hmac
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from prereg.ledger.git.repository import Repository
from prereg.ledger.secrets.heuristics import is_setting_name
from prereg.ledger.secrets.search import find_secrets
from prereg.registry.format.keys import key_of
from prereg.registry.format.paths import is_code_or_settings
from prereg.registry.format.phase import Pins
from prereg.registry.format.placeholders import SMOKE_VARIABLE
from prereg.registry.format.reads import SECRET, UNSET, folders_above
from prereg.registry.pins.snapshot import RegisteredFiles

MOST_LISTED_FILES = 300

_INCIDENTAL_NAME = re.compile(
    r"""
    (PREREG|SLURM|SBATCH|SRUN|PBS|LSB|LSF|SGE|OMPI|PMIX?|MPI|TORCHELASTIC|KUBERNETES|GITHUB|RUNNER)_.*
    | (CUDA|NVIDIA|NCCL|GLOO|HIP|ROCR|ROCM|TPU|OMP|MKL|OPENBLAS|XDG|SSH|LC|CONDA|TQDM|WANDB|PYTEST)_.*
    | (LOCAL_|GLOBAL_|NODE_|GROUP_|ROLE_)?(RANK|WORLD_SIZE) | MASTER_ADDR | JOB_(ID|NAME)
    | (.*_)?(DEVICES?|GPU|GPU_IDS?|NUM_THREADS|ALLOC_CONF|PROXY|PORT|LOG_?LEVEL)
    | (.*_)?(TMP|TMP_?DIR|TEMP_?DIR|SCRATCH|SCRATCH_DIR|CACHE|CACHE_(DIR|HOME|PATH|ROOT)) | (HF|TORCH)_HOME
    | HOME | USER | USERNAME | LOGNAME | HOST | HOSTNAME | PWD | OLDPWD | SHELL | SHLVL | _ | CI
    | PATH | PYTHONPATH | LD_LIBRARY_PATH | VIRTUAL_ENV | TERM | COLUMNS | LINES | DISPLAY | (NO|FORCE)_COLOR
    """,
    re.VERBOSE | re.IGNORECASE,
)
"""These variables say where and by whom a cell is run, and not what it does."""
_SECRET_NAME = re.compile(
    r"(.*_)?((API|ACCESS|PRIVATE|AUTH)_?KEY(_ID|S)?|TOKEN|PAT|AUTH|CREDENTIALS?)|.*(SECRET|PASSW|PASSPHRASE).*",
    re.IGNORECASE,
)
_LOCAL_PORT = re.compile(r"\b(localhost|127\.0\.0\.1|0\.0\.0\.0):\d+")
_KEY_BYTES = 32


class VariableDigests(NamedTuple):
    """The values of `Reads.variables` and `Reads.variable_key`."""

    variables: dict[str, str]
    key_name: str


def digest_variables(repository: Repository | None, values: Mapping[str, str | None]) -> VariableDigests:
    """Return what may be recorded of the variables that a cell asked for. An unset one has None."""
    if repository is None:  # The key has nowhere to lie.
        return VariableDigests({}, "")
    variables = {}
    key = b""
    for name, value in sorted(values.items()):
        is_incidental = _INCIDENTAL_NAME.fullmatch(name) and name != SMOKE_VARIABLE
        if is_incidental or not name.isprintable():
            continue
        is_named_secret = _SECRET_NAME.fullmatch(name) and not is_setting_name(name.lower())
        if is_named_secret or (value and find_secrets(f"{name}={value}")):
            variables[name] = SECRET
        elif value is None or (name == "TEMP" and os.path.isabs(value)):  # It may also be a temperature.
            variables[name] = UNSET
        else:
            key = key or _local_key(repository)
            variables[name] = _digest(key, f"{name}={_LOCAL_PORT.sub('localhost', value)}")
    return VariableDigests(variables, _digest(key, "") if key else "")


def row_secret(repository: Repository) -> tuple[str, str]:
    """Return the name and the value of the secret under which this clone hashes held-out rows."""
    key = _local_key(repository)
    return _digest(key, "")[:8], _digest(key, "rows")


def _digest(key: bytes, text: str) -> str:
    return hmac.digest(key, os.fsencode(text), "sha256").hex()[:32]


def _local_key(repository: Repository) -> bytes:
    """Return this clone's key, which lies in git's own folder and so is never committed."""
    file = repository.common / "prereg" / "variable-key"
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        draft = file.with_name(f"{file.name}-{os.urandom(8).hex()}")
        draft.write_bytes(os.urandom(_KEY_BYTES))
        with suppress(FileExistsError):  # Another run has made it meanwhile.
            os.link(draft, file)
        draft.unlink()
    return file.read_bytes()


def list_registered(registered: RegisteredFiles, paths: Collection[str]) -> Pins:
    """Return the value of `Reads.files` for these registered files."""
    groups = group_by_folder(paths)
    listing = registered.pins_of(name for name in groups if not name.endswith("/"))
    for name, members in groups.items():
        if name.endswith("/"):
            listing[name] = _folder_digest({path: registered.content_id(path) for path in members})
    return dict(sorted(listing.items()))


def list_others(hashes: Mapping[str, str]) -> dict[str, str]:
    """Return the value of `Reads.other_files` for files with these hashes."""
    listing = {}
    for name, members in sorted(group_by_folder(hashes).items()):
        is_alone = members == [name]
        listing[name] = hashes[name] if is_alone else _folder_digest({path: hashes[path] for path in members})
    return listing


def list_change_times(paths: Iterable[str], changed_ns: Mapping[str, int]) -> dict[str, str]:
    """Return the value of `Reads.changed_at`, under the names that `list_others` gives these files."""
    listing = {}
    for name, members in sorted(group_by_folder(paths).items()):
        times = [changed_ns[path] for path in members if path in changed_ns]
        if times:
            listing[name] = datetime.fromtimestamp(max(times) / 1e9, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return listing


def _folder_digest(hashes: Mapping[str, str]) -> str:
    """Return `NAMES:CONTENT`. Two cells that read other files of one folder differ in the first part."""
    return f"{key_of(sorted(hashes))}:{key_of(hashes)}"


def group_by_folder(paths: Iterable[str]) -> dict[str, list[str]]:
    """Return the files by the name that lists them: their own or, where there are many, a folder's."""
    groups = {path: [path] for path in paths}
    # Code and settings are what people edit, so they are the last to lose their names.
    for spares_code in (True, False):
        while len(groups) > MOST_LISTED_FILES:
            merged = _merge_folders(groups, spares_code=spares_code)
            if merged.keys() == groups.keys():
                break
            groups = merged
    return groups


def _merge_folders(groups: dict[str, list[str]], *, spares_code: bool) -> dict[str, list[str]]:
    """Move names up by one folder, starting with the fullest folders, until few enough are left."""
    parents = {}
    for name in groups:
        is_top_folder = name.endswith("/") and "/" not in name.strip("/")
        if not is_top_folder and not (spares_code and is_code_or_settings(name)):
            parents[name] = next(folders_above(name), name)
    chosen = _folders_to_merge(Counter(parents.values()), len(groups) - MOST_LISTED_FILES)
    merged: dict[str, list[str]] = {}
    for name, members in groups.items():
        merged.setdefault(parents[name] if parents.get(name) in chosen else name, []).extend(members)
    return merged


def _folders_to_merge(counts: Counter[str], excess: int) -> set[str]:
    """Return the fullest folders or, if none has two names yet, the deepest."""
    chosen = set()
    for folder, count in counts.most_common():
        if excess <= 0 or count == 1:
            break
        chosen.add(folder)
        excess -= count - 1
    depth = max((folder.count("/") for folder in counts), default=0)
    return chosen or {folder for folder in counts if folder.count("/") == depth}
