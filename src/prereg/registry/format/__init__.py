"""The ledger's format: the stored plan, the bodies of records, and what follows from them alone.

Guarantees: nothing here reads a file, a clock or the network, or imports a plug-in. This is all of the
registry that `audit` may import, so an audit depends only on what the ledger holds.

The names, order and defaults of the structs' fields are the format, and so is all that goes into a key.
A new field needs a default, which is left out of records and keys, so that old ledgers keep their meaning.

Reading order:

1. `cells`, `phase` and `plan` are the stored plan, from its smallest part to the whole. `stages`,
   `held_out` and `figure` are its optional parts.
2. `records` has the body of each kind of record, with `reads` for snapshots and what an attempt read.
   `validation` checks a plan that is read back.
3. `graph` says what depends on what.
4. `keys`, `placeholders` and `paths` are the rules for naming content, filling in cells and matching files.
"""
