"""Recording what finished work makes decidable: shortfalls, estimates and the verdicts of gates.

No verdict is on record before the shortfalls of the phases that it reads, and no recorded pass opens a
gate until it has been computed again from its tables, where this machine has them.

Read `decider` first. It calls `gaps` for what a phase failed to deliver, `estimates` for the numbers,
`overlaps` for scores that the ledger held before the plan was settled, and `copied_tables` for scores that
a command took from a file. Both follow queries back with `query_inputs`. `overlaps` looks among the
`earlier_attempts`, and lets `gold_labels` pass. `newest_methods` tells an audit where estimates that are
registered under an old version of the methods would decide otherwise today.
"""
