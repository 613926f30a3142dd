"""The store of a study's files and output folders, and the tables that are read from them.

Guarantees: whatever is stored is named by the SHA-256 of its content, and is checked against that name
whenever it is looked up. No record or link leads outside the study. DuckDB never reaches the network.

Reading order:

1. `store` keeps files and output folders. It names them with `hashes` and `listings`, and copies them with
   `checked_copies` and `output_folders`. `stamps` tells whether a file has been written to.
2. `boundary` says where a study ends, and `hub` fetches inputs from Hugging Face.
3. `columns` has the types of columns and labels, and `engine` connects to DuckDB. All packages use both.
   `column_names` says what a name suggests that a column holds.
4. `tables` reads tables, and has a reading order of its own.
"""
