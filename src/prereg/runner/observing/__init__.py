"""Observing what a cell reads, and holding it to the files that were registered.

Guarantee: a cell that may have read a changed file never counts as having run the registered one. A Python
process is either given the registered bytes or stopped. Where reading cannot be seen, it is assumed.

Reading order:

- `observation`: one cell, from the preparation of its command to the account of what it read.
- `launch`: that preparation, and the changed files that keep a command from starting.
- `startup`: the code that runs inside each Python process of the cell, and `trace`, which reads its log.
- `working_tree` and `referee`: which files differ, and what happens to a cell that reads one.
- `writers`: whether a cell of the plan changed a file, or a person did.
- `programs`, `open_watch` and `assumptions`: other languages and native code, which no hook can see.
- `account`: what the cell read, once it has ended.
- `other_files`, `packages` and `file_kinds`: what is recorded beside the registered files.
- `rewritten_tables`: the tables that it read and then changed, kept as they were.
"""
