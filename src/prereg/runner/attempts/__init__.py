"""One attempt at one cell, from the inputs that it is given to the result that is recorded.

Output is published only if the work succeeded and its pins held. The rows that an unfinished attempt left
behind are recorded too, so that crashing is no way to try again unseen.

Reading order:

1. `attempt` is an attempt that is on record and has no result yet.
2. `inputs` hands a command what it reads. `requests` does so for a `uses` phase, and `costs` checks its caps.
3. `work` makes the attempt's task, or does the work at once if it is a file, a query or one of `choices`.
4. `closing` takes the task's ending, and `results` records the result. For that, `output_table` reads the
   table, and `partial_output` finds the rows of unfinished work. `misnamed_columns` guesses at a column that
   the table lacks, and `existing` tells whether its scores were there before the plan.
"""
