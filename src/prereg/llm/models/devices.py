"""Choosing the device and the precision that a model runs in, and recording them."""

import torch

from prereg.llm.settings.model import ModelSettings
from prereg.plugins import Job

CPU = torch.device("cpu")

# cuDNN plans its attention anew for each shape, and nearly every batch here has a shape of its own.
torch.backends.cuda.enable_cudnn_sdp(False)


def best_device() -> torch.device:
    """Return the GPU if there is one, and otherwise the CPU."""
    return torch.device("cuda") if torch.cuda.is_available() else CPU


def has_gpu() -> bool:
    """Return whether models run on a GPU here."""
    return best_device().type == "cuda"


def dtype_of(settings: ModelSettings) -> torch.dtype:
    """Return the precision that the settings ask for, with `auto` resolved for this machine."""
    if settings.dtype == "float32":
        return torch.float32
    if settings.dtype == "bfloat16":
        return torch.bfloat16
    if has_gpu() and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return torch.float32


def dtype_name(dtype: torch.dtype) -> str:
    """Return a precision's name as a plan spells it, such as `bfloat16`."""
    return str(dtype).removeprefix("torch.")


def note_hardware(job: Job, dtype: torch.dtype) -> None:
    """Record the device and the precision among the job's facts."""
    job.note("device", torch.cuda.get_device_name() if has_gpu() else "cpu")
    job.note("precision", dtype_name(dtype))
