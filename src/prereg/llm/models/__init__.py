"""The work that needs torch. A phase imports it only when it runs, and nothing here imports a phase.

Models are loaded at their pinned commits, and never run code from the hub. The last model stays loaded for
the worker's next cell, and no cell's adapter reaches another cell.

Read `loading`, `patching` and `adapters` for how a cell gets its model, and `chat_template` and
`chat_tokens` for how a chat becomes tokens. `thoughts`, `devices`, `spreading`, `memory` and `batching`
support them. The work itself is in three packages that do not import each other: `generation`, `training`
and `scoring`. `acceleration` makes the first two faster.
"""

import os

# On a GPU, transformers would fetch and run kernels that no plan pins, and fail on a node with no network.
os.environ.update(USE_HUB_KERNELS="0", HF_HUB_DISABLE_TELEMETRY="1", VLLM_NO_USAGE_STATS="1")
# This process starts CUDA before vLLM starts its own, and a forked process could not use it.
os.environ["VLLM_WORKER_MULTIPROC_METHOD"] = "spawn"
# Nearly every batch has a size of its own. With segments of fixed sizes, a GPU would fill up with gaps.
os.environ.setdefault("PYTORCH_ALLOC_CONF", "expandable_segments:True")
