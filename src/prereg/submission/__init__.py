"""What is sent with a paper: one archive of a study, and reports and archives that name no author.

Guarantees: an archive holds no file that stays out of git, and what is anonymous holds none of the words that
`identities` finds.

1. `archive_file` writes and unpacks the zip file.
2. `identities` gathers what would identify the authors, and `mask` replaces it in any text or struct,
   with the help of `texts`.
3. `anonymous_copy` makes a second ledger from masked records, with hashes of its own.
"""
