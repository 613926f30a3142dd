"""The table of deviations: what a change costs, given how much of a verdict had been exposed.

`amendments` applies the table to each change of plan, one `step` at a time. `decision_changes` is its
first row, `work_changes` its second and `reruns` its third. `figure_changes` has the row for figures.
`additions` notes the claims that came late, and `openings` the cells that exposed a claim by opening its
held-out set in another phase.
"""
