"""The figures of a report: the graph of phases, and a forest plot for each estimate that a rule reads.

`flow` and `forests` gather what a figure shows, and do not import matplotlib. `flow_plot` and `forest_plot`
lay it out on a `canvas`, with `lettering` to measure and wrap its text. `promised/` has the figures that a
plan registers, and `rendering` turns any of the three kinds into a file's bytes.
"""
