"""Computing an estimate's values from a table.

Bad evidence never raises here. It gives unknown numbers, with a note that says why and quotes no data.
The order of a table's rows changes no digit.

Reading order:

1. `from_tables` is the way in. For each group it checks the evidence, and then measures it.
2. `selection` is the SQL that picks the rows, `row_counts` counts what is missing among them, and
   `lookalikes` finds labels that were nearly picked.
3. `observations` turns the rows into arrays. `stated_design` and `repeats` hold them against the plan.
4. `from_arrays` asks the statistic for its value, and `uncertainty` for its interval. `constancy`
   refuses an interval that rests on rounding error.
5. `tail_signs` looks for units that stand apart, for the audit. `histograms` bins rows for a figure.
"""
