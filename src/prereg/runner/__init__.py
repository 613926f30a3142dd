"""Carrying out a registered plan: ordering its cells, enforcing its gates, doing the work and resuming.

No cell starts unless `prereg.audit.readiness` says that it may, and its attempt is in the ledger before
its work begins. Work that has finished is never lost, however the run ends.

Reading order, which is also the path of one cell:

1. `run` goes through the phases that `selection` chose. `run_state` is what its parts share.
2. `scheduling` orders the cells of a phase, and `starting` checks and records each one's attempt.
3. `attempts` prepares the attempt's task, one of `executors` has it done, and `tasks` runs its process.
4. `attempts` turns how the task ended into a result, and `decisions` records estimates and verdicts.

`file_checks` and `pin_checks` refuse changed files before work starts, and `observing` follows what a command
then reads. `sealing` says which held-out files it must not read. `run_record` describes the machine, and
`comparisons` counts the rows that a cell gives again. `dry_run` says what a run would do, and `reproducing`
what a reproduction runs. In the background, `preloading` loads libraries ahead of their use, and `repeating`
keeps watch while a command runs.
"""
