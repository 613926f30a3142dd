"""A study's ledger, artifact store and database, opened together and kept in step.

The runner and the API work on a study through one `Workspace`. It guarantees that the replay and the audits
that it hands out are those of the ledger as it stands, and that every record passes the check for secrets
on its way in. Nothing here prints: news goes to a `Watcher`.

Start with `workspace`. Then:

- `secret_check` decides what a record may take into git, and `file_secrets` searches the files for it,
  with `compressed_files` to unpack them.
- `sharing` decides which tables go into git.
- `database` writes the ledger out as tables.
- `watcher` is what the command line listens through, and `signals` holds Ctrl-C back during an append.

The rest builds on an open workspace. `location` finds a study, `entries` works out what goes into a new
entry, `page` keeps `PREREG.md` in step, `transfer` moves local artifacts between machines, and `diagnostics`
loads tables for a closer look. `existing_tables` keeps the tables that were there before a plan,
`other_studies` reads the other ledgers in the repository, and `stale_code` finds the files that have changed
since a verdict.
"""
