"""Pre-launch checks on a plan whose names and shapes are sound: would running it answer anything?

Guarantees: apart from its design, a plan is refused only for what is proved of it. What is merely likely is
a warning. No finding depends on a table's scores.

Reading order:

1. `prelaunch` runs the checks, each of which yields `findings`.
2. The checks are `loose_ends`, `winners`, `coverage`, `same_arms`, `labels`, `designs`, `units`,
   `reachability` and `too_few_units`. The last takes its counts from `sizes`, and what a method can do with
   them from `limits`.
3. They share `plan_rules`, and `file_tables` for the tables that are already there.
4. `cross_checks` and `held_out` stand apart. The first needs the plan's history and the second its pins,
   and their errors are never waived. `query_columns` follows a cross-check through a query.

To add a check, write a module with a function that yields findings, and add one line to `prelaunch`.
"""
