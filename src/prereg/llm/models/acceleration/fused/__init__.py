"""Common layers, done in fewer passes over memory than peft and transformers take.

Read `layers`, which swaps them in. Each other module has one kind of layer, and the check that a given layer
really is of that kind.
"""
