"""From a plan and a choice of outputs to estimates and verdicts.

`outputs` chooses an attempt for each cell: its latest, or its first. `evidence` finds the estimates of
those outputs, `gates` decides the gates on them, and `evaluator` the hypotheses. `registered_plan` is a plan
without its flagged changes, and `registered_evaluator` decides that. `sensitivity` asks what another
threshold would have given.
`stages` finds the stage that a staged design has reached, which decides the rows of its estimates.
"""
