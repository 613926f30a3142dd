"""Checking a study as a stranger would, from its files and git's history alone.

Nothing here writes a record or contacts a network, and the study's own code runs only if the reader allows
it. Whom to believe always comes from the reader, never from the study.

Read `verification`, which has the numbered steps. `assurance` has what goes in and what comes out. The longer
steps are in `witnesses`, `signers`, `stored_files` and `recomputation`, which draws on `choices`,
`comparisons` and `known_scores`.
"""
