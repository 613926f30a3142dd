"""Held-out sets: which files are sealed, and how many looks the whole study has taken at them.

A set is known by the content of its files, so every plan that names a copy shares one budget. A set most
of whose rows are in another also counts the looks at that one.

An *opening* is an attempt at a cell that has the set. A *look* is all the openings of one plan under one
method: it ends when the method changes after scores were seen, and the next opening then begins another.

Reading order:

1. `sets` finds the declarations that are in force, and the phases that have a set.
2. `looks` divides one lineage's openings into looks.
3. `budget` counts the looks of all lineages, and says whether one of them may take another.
"""
