"""What hardware this machine has. Describing it never stops a run: what cannot be found out is left out."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from prereg.runner.tasks.process import search_path

_TIMEOUT_S = 20


def describe_hardware() -> dict[str, str]:
    """Return the system, cores, memory, processor and GPUs, as they go into the ledger."""
    system = os.uname()
    memory_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    hardware = {
        "system": f"{system.sysname} {system.release} {system.machine}",
        "cores": str(os.cpu_count()),
        "memory": f"{memory_bytes / 2**30:.0f} GiB",
    }
    processor = _processor_name()
    if processor is not None:
        hardware["cpu"] = processor
    if gpus := ask_program("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"):
        hardware["gpus"] = "; ".join(gpus)
    return hardware


def _processor_name() -> str | None:
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return None


def usable_cores() -> int:
    """Return how many cores this process may run on."""
    if hasattr(os, "sched_getaffinity"):  # macOS lacks it.
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def visible_gpus() -> list[str]:
    """Return the GPUs that this process may use, as CUDA_VISIBLE_DEVICES names them."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return ask_program("nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader")
    return [name for name in map(str.strip, visible.split(",")) if name not in ("", "-1")]


def ask_program(program: str, *arguments: str, folder: Path | None = None) -> list[str]:
    """Return the lines that a program prints when run in `folder`, or none if it is absent or fails."""
    if folder and "/" in program:
        program = os.path.join(folder, program)
    path = shutil.which(program, path=search_path())
    if not path:
        return []
    try:
        answer = subprocess.run(
            [path, *arguments], cwd=folder, capture_output=True, check=True, timeout=_TIMEOUT_S
        )
    except (OSError, subprocess.SubprocessError):
        return []
    return os.fsdecode(answer.stdout).splitlines()
