"""All that prereg asks of git, and all that it tells git to do.

Git is the ledger's first witness: it remembers what each file once held. This package guarantees that
records go into git byte for byte, that the user's other changes stay as they are, and that reading a
stranger's repository starts none of the programs that its settings name.

`process` starts git, and `repository` asks it everyday questions. Read those two first. `trees` lists the
files that a snapshot is made from.

To check a ledger, `history` holds its files against earlier `copies`. The copies in git are
read by `versions` and `blobs`. `changes` says whether anything needs checking or committing again.

So that git erases nothing, `known` keeps copies of the records and their `artifacts`, `branches` searches
other branches, and `lacking` works out what a working tree should have back.

To commit, `outbox` lists what is waiting, `attributes` switches off conversions, and `committing` commits
the chosen paths.
"""
