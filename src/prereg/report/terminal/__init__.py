"""An audit for the terminal. These modules add lines to a `Screen`, which only the command line prints.

Read `screen` first, then `audit`, which shows the sections in order, helped by `opening` and `deviations`.
`marks` has the symbols of states.
"""
