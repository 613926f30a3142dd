"""The deviations that are no change to a plan, with a file for each kind."""
