"""One pure replay from a ledger's records to its lineages, deviations and verdicts.

Records hold facts, and this package holds the judgement: no record says that a change is flagged. It uses
no disk, clock or git, so the runner, an amendment's preview and a stranger's audit all get one answer.

Read it in this order:

1. `replay` sorts records into a `lineage`: a plan, its amendments and its attempts.
2. `outputs` says which attempt stands for each cell. `evidence` and `evaluator` decide rules on those.
3. `changes` compares two plans, `exposure` says what was known then, and `classifier` names the deviation.
   `amendments` does so for every version, and `registered` keeps the plan without its flagged changes.
   `file_changes` says which cells a changed file bears on.
4. `conduct`, `prior` and `inherited` find the deviations that are no change to a plan.
   `revisions` finds what differed between the attempts behind a verdict.
5. `lineage_verdicts`, `standing` and `lineage_audit` put it all together. Other packages start from the last.
"""
