"""Running a cell that opens a set which is kept encrypted with age.

Guarantees: the plain text, and all that the cell prints or writes into its own folders, stay in a private
folder outside the study, which is removed even if the runner is killed. Only the declared columns of the
cell's table come out as they are. The rest comes out encrypted to the key that opened the set.

Reading order: `keys` is all that knows age, `enclosure` is the private folder, and `release` the table.
"""
