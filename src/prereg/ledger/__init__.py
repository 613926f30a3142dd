"""The append-only ledger: its records, their hashes, and its life on disk and in git.

It knows nothing of plans. A record's body is JSON that the packages above give a meaning to.

It guarantees that no record can be changed, reordered or removed unseen, unless git's history is rewritten
with it. A checkpoint or a seal that someone else holds shows that too.

To decide whether to trust a ledger, read the pure modules first. They use no disk, clock or git:

1. `record` has the bytes and the hash of one record.
2. `chain` checks a ledger's files, and puts their records in order. It reports what is wrong as `damage`.
3. `order` says which of two records came first.
4. `checkpoints` sums up a whole ledger in one line.

Then `inspection` holds the files on disk against what `git` remembers, and `ledger` appends and commits,
with the help of `tip` and `disk`. `seals` signs and timestamps records, and `secrets` finds keys in text.
`lfs` recognises the pointers that Git LFS puts in place of files, and `manifest` marks an archive.
"""
