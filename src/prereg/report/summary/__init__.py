"""An audit as plain data. The fields are those of `prereg audit --json`, so they are a public contract.

Read `structs` first, then `builder`, which fills them in with the help of a module for each part.
"""
