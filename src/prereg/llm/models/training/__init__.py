"""Training a LoRA adapter, for the `sft` phase, and checking a training beforehand, for `preflight`.

The same job writes the same files, whether or not it was interrupted, so an honest rerun is no deviation.

Read `loop` first, which is one cell's training from start to end. It gets its tokens from `examples`, its
adapter from `lora` and `targets`, its steps from `trainer` and `micro_batches`, and its saving from
`checkpoints`. `ceiling` finds out beforehand whether the end of a turn can be learned.
"""
