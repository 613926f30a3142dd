"""What a judge is asked, and how its answer is read.

`built_in` has the rubrics that come with prereg, and anchor_texts.json has pairs of texts from the two ends
of each. `settings` has what a plan says to a judge, and `materials` what it is shown of a row. `answers`
reads its reply by the `scales` of the fields, and never guesses or clamps a value. `comparisons` does the
same for a pair of texts.
"""
