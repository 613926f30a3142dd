"""Generating replies, for the `generate` phase.

Each reply is drawn with a seed of its own, so its batch changes it only by rounding. Only the plan's sampling
settings apply, and not those that a model ships with. Every engine is given the same tokens.

Read `engine` for what an engine must do, then `replies`, which picks one, and `reply_text`, which reads its
tokens. `transformers_engine` and `vllm_engine` are the two engines, and `vllm_limits` says what only the
first can do. That draws tokens with `sampling`, and runs the model through a `batch`: a `packed_batch` with
its `packed_cache` where it can, and else a `padded_batch`.
"""
