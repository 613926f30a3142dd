"""Common layers, done in fewer passes over memory than peft and transformers take.

Read `lora`, which every phase with an adapter uses, and `layers`, which swaps in the others for `generate`
and `sft`, through `replacing`. `siblings` runs layers that read one input together. Each other module has one
kind of layer, and the check that a given layer really is of that kind.
"""
