"""The machine and the working tree as a run finds them. Environment variables are never recorded."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from prereg.audit.lineage import Lineage, Version
from prereg.registry.format.placeholders import split_command
from prereg.registry.format.records import Run
from prereg.registry.pins.files import pin_of
from prereg.registry.pins.references import is_own
from prereg.runner.tasks.process import search_path
from prereg.version import __version__
from prereg.workspace.workspace import Workspace

_MOST_CHANGED = 200
_MOST_HASHED_BYTES = 100_000_000
_PYTHON = re.compile(r"python[\d.]*")
_ASK_PYTHON = "import sys; print(sys.version.split()[0], *sys.path[1:], sep='\\n')"


def describe_run(workspace: Workspace, lineage: Lineage) -> Run:
    changed = _changed_since(workspace, lineage.current)
    return Run(
        lineage=(lineage.original or lineage).id,
        smoke=lineage.original is not None,
        prereg=__version__,
        host=os.uname().nodename,
        hardware=hardware(),
        packages=_packages(workspace.root, lineage.current),
        commit=workspace.ledger.git.resolve("HEAD"),
        changed={_printable(path): _content(workspace, path) for path in changed[:_MOST_CHANGED]},
        changed_count=len(changed),
    )


def _printable(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def hardware() -> dict[str, str]:
    system = os.uname()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    found = {
        "system": f"{system.sysname} {system.release} {system.machine}",
        "cores": str(os.cpu_count()),
        "memory": f"{memory / 2**30:.0f} GiB",
    }
    with suppress(OSError, StopIteration), open("/proc/cpuinfo") as lines:
        found["cpu"] = next(line for line in lines if line.startswith("model name")).partition(":")[2].strip()
    if names := _output("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"):
        found["gpus"] = "; ".join(names)
    return found


def gpus() -> list[str]:
    """Those that this process may use, as CUDA_VISIBLE_DEVICES names them."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in map(str.strip, visible.split(",")) if name not in ("", "-1")]
    return _output("nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader")


def _output(program: str, *arguments: str, folder: Path | None = None) -> list[str]:
    """What a program prints. Describing the machine must never stop a run."""
    command = os.path.join(folder or "", program) if "/" in program else program
    if path := shutil.which(command, path=search_path()):
        with suppress(OSError, subprocess.SubprocessError):
            done = subprocess.run([path, *arguments], cwd=folder, capture_output=True, check=True, timeout=20)
            return os.fsdecode(done.stdout).splitlines()
    return []


def _packages(root: Path, version: Version) -> dict[str, dict[str, str]]:
    """For prereg's own Python, and for each other one that a command starts."""
    found = {"prereg": _installed(sys.version.split()[0], sys.path)}
    commands = (split_command(phase.source) for phase in version.plan.phases.values() if phase.kind == "run")
    pythons = {word for words in commands for word in words if _PYTHON.fullmatch(os.path.basename(word))}
    for program in sorted(pythons):
        path = shutil.which(program, path=search_path()) or ""
        own = os.path.dirname(path) == os.path.dirname(sys.executable)
        if not own and (lines := _output(program, "-c", _ASK_PYTHON, folder=root)):
            found[program] = _installed(lines[0], lines[1:])
    return found


def _installed(python: str, folders: list[str]) -> dict[str, str]:
    """Read from the names of the `.dist-info` folders: opening each one's metadata is 50 times slower."""
    names = [name for folder in reversed(folders) if os.path.isdir(folder) for name in os.listdir(folder)]
    pairs = (name.removesuffix(".dist-info").rpartition("-") for name in names if name.endswith(".dist-info"))
    versions = {package.lower(): number for package, _, number in pairs}
    return {"python": python, **dict(sorted(versions.items()))}


def _changed_since(workspace: Workspace, version: Version) -> list[str]:
    """Unpinned files that differ from the commit at registration and were written after it.

    Outside the study's own folder, only tracked files are looked at.
    """
    git, commit = workspace.ledger.git, version.body.commit or ""
    base = (re.fullmatch(r"[0-9a-f]+", commit) and git.resolve(f"{commit}^{{commit}}")) or "HEAD"
    tracked = git.files_differing_from(base)
    differing = [os.path.relpath(f"/{path}", f"/{git.prefix}") for path in tracked]
    untracked = git.ask_for_list("ls-files", "--others", "--exclude-standard", "-z")
    registered = datetime.fromisoformat(version.record.time).timestamp()
    accounted = {version.body.path, *version.plan.all_pins()}

    def is_news(path: str) -> bool:
        file = workspace.root / path
        if not os.path.lexists(file):
            return True
        return file.lstat().st_ctime >= registered and "__pycache__/" not in path

    return sorted(path for path in {*differing, *untracked} - accounted if not is_own(path) and is_news(path))


def _content(workspace: Workspace, path: str) -> str:
    file = workspace.root / path
    if not file.is_file():
        return "not a file" if os.path.lexists(file) else "deleted"
    with suppress(OSError):
        if file.stat().st_size <= _MOST_HASHED_BYTES:
            return pin_of(workspace.store, path)
    return "not hashed"
