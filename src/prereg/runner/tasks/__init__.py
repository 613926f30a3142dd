"""A cell's work as any process on any machine can do it. Nothing here reads a plan or the ledger.

No process that a task starts outlives the task, or the process that performs it.

Reading order:

1. `task` describes the work, and `perform` does it. `endings` is how it went, with the watch on its pins.
2. `process` runs a command. `written_paths` collects the output of one that writes into the study.
3. `worker` is the process that does the cells of `uses` phases, and `worker_client` talks to it.
4. `interpreters` and `lent` let either run in a phase's own Python environment.
5. `encrypted` runs a command that opens an encrypted set.
6. `machine` describes the hardware, and `logs` reads the end of a log.
"""
