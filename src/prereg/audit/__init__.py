"""One pure replay from records to lineages, deviations and both verdicts."""
