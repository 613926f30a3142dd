"""The conversations that `generate` plays.

`conversation` knows whose turn it is and what to ask, and `user` is a model that writes the user's turns.
`playing` gets the turns written: a step at a time by one local model, or a turn at a time through journals.
"""
