"""The rule language, in which gates and hypotheses are written."""
