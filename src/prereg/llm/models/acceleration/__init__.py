"""Running a model from transformers faster, with results that differ only by rounding.

Nothing here knows any architecture, and nothing is compiled. Each shortcut is first tried against the model's
own code, and is left out if it gives anything else. The model is put back as it was afterwards.

Read `packing` for how sequences share one row without padding, then `attention` for the attention among them.
`fused` does common layers in fewer steps, and `cuda_graphs` replays a step without running its Python.
"""
