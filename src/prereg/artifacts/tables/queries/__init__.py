"""Users' SQL. It can read the tables that it is given and nothing else, and NaN in it is missing.

`execution` runs a query, and `finite` rewrites it first.
"""
