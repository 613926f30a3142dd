"""Finding, in a file, the table and the columns that a plan declares. Where two could be meant, it refuses.

`fields` finds each column among a table's names. `candidates` chooses among several tables in one file.
`documents` does so for JSON, whose ways of holding a table are in `document_shapes`.
"""
