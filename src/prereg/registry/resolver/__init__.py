"""From the plan that a researcher wrote to the plan that the ledger stores, less its pins.

Guarantees: in a resolved plan every name refers to something, every shorthand and default is spelled out,
and nothing waits for itself. Problems are reported to the `Document`, each at its line.

Reading order:

1. `plan` takes the sections in turn: `adoption`, `names`, `held_out`, `phase_section`, `estimates` (with
   `design` and `families`), `decisions`, `stages` and `figures`.
2. `phase` resolves one phase, with `matrices` for its cells, `phase_table` and `table_paths` for its table,
   and `environment` for its Python. `choices` spells out a phase that chooses, and finds those that use it.
3. `settings` does the part that is particular to `uses`, and looks things up in the `surroundings`.
4. `amendment` is what a new version takes over from its lineage.

A variable called `model` holds a part of the plan as it was written, in the form of `planfile.schema`.
"""
