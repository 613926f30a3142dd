"""One pure replay from a ledger's records to its verdicts, and to how far each can be trusted.

Records hold facts, and this package holds all judgement. It uses no disk, clock or git, so the runner, an
amendment's preview and a stranger's audit all get one answer. It asks one question: when this changed, how
much of this verdict had been exposed?

    seen      A cell that the change reaches had finished, or had given a tenth of its rows.
    glimpsed  Some other attempt had been made, on the real inputs, at anything that the verdict reads.
    unseen    Neither. Waiting behind a gate is not reading.

    What changed                  unseen      glimpsed                 seen
    a decision                    amendment   flagged recalibration    flagged recalibration
    the work                      amendment   repair, and `revised`    flagged method
    nothing, but other scores                 counted                  flagged rerun
    wording                       free        free                     free

Five `waivers` can lower a cost. A new plan that asks an old question is a further try of it.

Invariants:

1. The registered verdict goes by the first plan and each cell's first whole output, with only those changes
   that were not flagged. No later record takes it back.
2. A verdict that differs from its registered one is never `confirmatory`.
3. A flag reaches every verdict that waits for the flagged one, and is not shed by undoing the change,
   removing the gate or adopting the work elsewhere. Only showing that the rows are the same can lift it.
4. Where the records cannot tell a repair from a look at the scores, the verdict is `revised`.

An example. A gate compares the cells `base` and `warm`. `base` finishes, and `warm` runs out of memory. An
amendment lowers the batch size, which is work, and reaches both cells. `base` had been seen, so the change
awaits reproduction. If `base` now gives other rows, the change is a flagged `method`, and the registered
verdict keeps the first rows. If it gives the same rows, they were only glimpsed: the change is a `repair`,
and the gate is `revised`. Had the amendment moved the threshold too, that would be flagged either way.

Read it in this order:

1. Facts. `replay` sorts records into a `lineage`: a plan, its amendments and their attempts. `smoke` runs and
   `reproductions` have lineages of their own.
2. Verdicts. `verdicts/` decides one plan on one choice of outputs.
3. Terms. `plans/` says what changed, `claims` what each verdict reads, and `definitions` which verdicts a
   decision is part of. `exposure` says what was known, and `agreement` whether rows came out the same.
   `history` and `proofs` look up the remaining facts.
4. Judgement. `table/` is the table above, and `deviations/` has the kinds that are no change to a plan. Each
   gives a `deviation`. `questions`, `tries` and `other_studies` relate plans to each other.
   `held_out/` counts the looks that all plans take at a test set.
5. Results. `lineage_verdicts` gives both verdicts, `standing` and `revisions` say how far to trust them, and
   `lineage_audit` puts it all together. Other packages start there, or at `readiness` and `views/`.
   `wording` puts a deviation into words.
"""
