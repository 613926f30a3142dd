"""Working out what a cell has read, from its trace, the watch on files and the working tree.

Start with `account`. It asks `leads` whether a read can have been the cell's, `sealed_reads` whether any was
of a held-out file, and `variables` which variables the cell depends on.
"""
