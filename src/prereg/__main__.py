"""`python -m prereg` runs the command line."""

from prereg.cli import program

program()
