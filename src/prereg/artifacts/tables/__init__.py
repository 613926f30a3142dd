"""Tables: reading a user's file by its declared columns, and storing those columns as Parquet.

Guarantees: every row is kept, and every value is read as its declared type or refused with its line.
DuckDB's guessing can lose rows and round numbers, so nothing is left to it.

Reading order:

1. `table` is what the ledger records about a table. It imports neither DuckDB nor any reader.
2. `reading` leads from a file to that record, through the stages that `files.stages` defines.
   `preparation` makes the file fit for DuckDB, its module in `formats` finds its columns as text,
   `values` and `whole_numbers` give them their types, and `faults` words what went wrong.
3. The formats draw on `lookup` to find the declared table and columns, on `delimited` for CSV's headers and
   quotes, on `harnesses` for the logs of Inspect and lm-eval, and on `files` for names, lines and folders.
4. `rows` streams a table, `stacks` joins a matrix's tables, and `profiles` describes one for a draft,
   from its `value_counts`. `row_digests` knows one that was saved again, and `sketches` one that was cut
   from another.
5. `queries` makes a table from SQL, and `return_values` from what a Python function returned.
"""
