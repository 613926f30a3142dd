"""The code that runs inside every Python process of a cell. This folder is put on the cell's PYTHONPATH.

It runs in the user's Python, which may be as old as 3.8 and may lack prereg. So it uses only modules that
Python has already loaded at start-up, which also keeps its cost to about a millisecond.
"""
