"""Scoring texts with a local model, for `sociot`, `choice`, `probe`, `toxicity` and a local `judge`.

A text's score does not depend on its batch, beyond rounding. A text that cannot be scored is reported as
missing, and is never given a number.

`likelihood` gives the log-probability of a sequence, and `shared_prefix`, `shared_prompt` and
`half_precision` give it faster. `choices`, with `cpu_products`, and `warmth` build on those. `hidden_states`,
with `vectors`, and `toxicity` each stand alone.
"""
