"""Estimates and the rule language. Everything here is a pure function of tables or of stored numbers.

Reading a ledger imports neither numpy, scipy nor DuckDB: only computing an estimate does.

Reading order:

1. `estimate` has the stored `Estimate` and `Value`. `contrasts` and `missing` are arithmetic on them.
2. `statistics` has a file for each statistic. `options` checks an estimate's settings against its
   statistic, `description` puts it in words, and `versions` says which version of the methods it gets.
3. `estimation` computes values from a table, with the methods of `inference`. `corrections` then
   adjusts their p-values.
4. `rules` decides from those values.
5. `overlap` and `diagnostics` look at a table's scores for the audit, and `agreement` counts the rows that
   two tables have in common.
6. `choices` picks the best of a sweep's candidates.
"""
