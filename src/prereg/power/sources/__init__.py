"""Where one phase's simulated tables come from: a pilot, or stated effects and spreads.

Guarantees: a source takes all its randomness from the generator that it is given.

Reading order: `layout` defines a simulated table and the `TableSource` protocol. `leaves` lists the columns
that estimates need, and `constraints` solves for means and variances. `stated` is the source without data.
`choice` reads a pilot with `pilot_file`, and picks `resampled`, `fitted` or `whole_units`, which all extend
`pilot`. All use `score_ranges` to keep a score within its range. `estimator` computes an estimate from any of
their tables.

To add a model of the data, implement `TableSource`, and choose it in `choice` or in `power.phase`.
"""
