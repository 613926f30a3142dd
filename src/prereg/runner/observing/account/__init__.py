"""Working out what a cell has read, from its trace, the watch on files and the working tree.

Start with `account`. It asks `leads` whether a read can have been the cell's, and `variables` for those.
"""
