"""The rule language, in which gates and hypotheses are written: `lift >= 0.15 and lift.low > 0`.

Guarantees: a rule is parsed and never executed, and a value that is unknown never makes a rule pass.
Nothing here reads a table or imports numpy, because every audit decides rules.

Reading order:

1. `syntax` parses a rule, `groups` finds the groups of its parts, and `shapes` checks it against a plan.
2. `values` is the arithmetic and logic of unknowns, `evaluation` applies it to an expression,
   and `ruling` decides a whole rule and shows the working. `paraphrase` puts a rule into English.
3. `statements`, `ranges` and `prover` reason about a rule before there is any data.
4. `direction` says whether a change loosened a rule. `cutoffs` and `reference_lines` find the numbers
   that a report varies and draws.

To add a function to the language, name it in `syntax`, and give it a shape in `shapes`, a value in
`evaluation`, a range in `prover`, a slope in `direction` and a unit in `registry.checks.units`.
"""
