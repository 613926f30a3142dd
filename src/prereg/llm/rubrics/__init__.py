"""What a judge is asked, and how its answer is read.

`built_in` has the rubrics that come with prereg, and anchor_texts.json has pairs of texts from the two ends
of each. `answers` reads a judge's reply, and never guesses or clamps a value.
"""
