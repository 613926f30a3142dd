"""Made-up tables for `prereg power`, from a pilot or from stated effects and spreads."""
