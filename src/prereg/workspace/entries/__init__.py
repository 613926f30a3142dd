"""What goes into a new entry, worked out from the study as it is on this machine.

`plans` turns a plan file into an entry's body, and `donors` finds the cells that it adopts. `amendments` adds
the cells that an amendment keeps. `publication` chooses the files that go into git with an entry, and `seals`
signs and timestamps it. `snapshots` records the repository's files, and `edited_documents` finds
the documents that were edited after their entry. Only `seals` appends to the ledger.
"""
