"""Spreading a model that is too large for one GPU over all those that its cell can see.

transformers puts whole blocks on each GPU, and accelerate's hooks carry the states from one to the next. A
model that fits on one GPU stays there, since only then can it be packed and replayed.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from prereg.plugins import PhaseError

_MOST_FOR_WEIGHTS = 0.75
"""Weights that take more than this share of a GPU leave too little for an adapter's training or a cache."""
_ELSEWHERE = ("cpu", "disk")


def gpu_sizes() -> list[int]:
    """Return the memory of each visible GPU, in bytes."""
    return [torch.cuda.get_device_properties(gpu).total_memory for gpu in range(torch.cuda.device_count())]


def crowds_gpu(weight_bytes: int, size: int) -> bool:
    """Return whether so many bytes of weights leave too little of a GPU of this size."""
    return weight_bytes > _MOST_FOR_WEIGHTS * size


def spreading_options(sizes: Sequence[int]) -> dict[str, Any]:
    """Return the arguments of `from_pretrained` that share the weights out evenly.

    They go by the cards' sizes and not by what is free, so that the same job is spread in the same way.
    """
    return {"device_map": "balanced", "max_memory": {gpu: int(0.9 * size) for gpu, size in enumerate(sizes)}}


def is_spread(model: Any) -> bool:
    """Return whether the model's blocks were placed one by one, and so have accelerate's hooks."""
    return len(getattr(model, "hf_device_map", None) or ()) > 1


def check_on_gpus(model: Any, name: str) -> None:
    """Raise PhaseError if some of a spread model found no room on a GPU, where it would run very slowly."""
    if any(place in _ELSEWHERE for place in getattr(model, "hf_device_map", {}).values()):
        raise PhaseError(f"{name} does not fit on the cell's GPUs together. Raise `resources.gpus`.")


def gather_outputs(model: Any) -> None:
    """Have a spread model's body and head return their results on `model.device`, as the whole model does."""
    from accelerate.utils import send_to_device

    move = partial(send_to_device, device=model.device)
    for part in (model.base_model, model.get_output_embeddings()):
        part.register_forward_hook(lambda _part, _inputs, output: move(output))


def memory_of_gpus(model: Any) -> int:
    """Return the memory of all the GPUs that the model is on, in bytes."""
    devices = {weight.device for weight in model.parameters()}
    return sum(torch.cuda.get_device_properties(device).total_memory for device in devices)
