"""Settings that several phase types share, or that `llm.models` reads.

Each field is a key under a phase's `with`, and is stored in ledgers, so its name and default must not change.
Nothing here imports torch.

Read `model` first, which says what model is loaded. `adapter` adds the adapter that a cell runs under, and
`training` adds what a trainer sees and how it trains.
"""
