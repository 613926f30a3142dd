"""The figures that a plan registers, drawn from its recorded estimates and its stored tables.

Guarantees: no label is shortened, and a figure that was dropped after results is still drawn.

1. `gathering` finds what each figure shows, and `captions` says so. Neither imports matplotlib.
2. `plots` draws each kind, on the `sheet` that keeps labels apart.
"""
