"""Whether the scores behind an estimate are scores that an earlier table already held.

The rule: new rows can be paired with earlier ones so that one monotone map takes the old scores to the new,
in all arms together, almost exactly and far beyond chance. Names play no part. Every arm must be known, so a
reused baseline beside a new treatment is no match.

What the pairing gives for free, the map may not take as well. Rows that are paired by their place, without a
look at their scores, may be related by any monotone map. Rows that are paired by their scores would always
be, so for them the map must be a straight line.

Read `matching`, which tries each pairing. `by_place` and `by_score` pair the rows, `limits` has the numbers
that both go by, and `scores` reads tables into arrays. `answers` tells gold labels from known scores.
`reshaping` tries a table in its other shapes. Nothing here is random.
"""

NEARLY_ALL = 0.99
"""The share of rows that must be known where a partial match is to be expected of honest work."""
