"""Writing the files that a study starts from, before anything is registered.

Nothing here appends to the ledger, or overwrites a file that the user wrote.

`scaffold` makes a study from `template_files`, and `plan_choice` finds the plan that a command means.
`draft` writes a plan for an existing table, from `roles` and `table_design`.
`dict_plan` writes out a plan that was passed as a dict, and its functions with `function_source`,
`syntax` and `literals`.
"""
