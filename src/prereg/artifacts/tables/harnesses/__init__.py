"""The logs of evaluation harnesses as rows: one for each thing that was scored, and none left out.

A score is read as the harness itself reads it, so that no mean mixes its filters or ignores its reducer.

`inspect_logs` reads Inspect's logs. `inspect_epochs` gives each sample its score over several epochs, with
the arithmetic in `inspect_reducers`. `lm_eval` reads the samples of lm-evaluation-harness, and
`trackers` the runs of experiment trackers.
"""
