"""Made-up tables for one phase, from a pilot or from stated effects and spreads."""
