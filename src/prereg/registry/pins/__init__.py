"""Pins: which files a phase depends on, and the hash that each had when the plan was registered.

Guarantees: code is read and never run. A pin covers every byte of data, and all of code and settings but
their credentials.

Reading order:

1. `files` pins a phase, and `differences` later says how a file differs from its pin.
2. `references` follows a command to its files, with `python_source` for what Python code mentions.
3. `snapshot` registers the rest of the repository, and says which files differ. It relies on `same_program`
   and `pin_cache`.
4. `recording` puts what an attempt read into the form that is stored.
5. `privacy` decides whether the rows of a `file` phase may go into git.
6. `held_out` hashes the files of a held-out set.
"""
