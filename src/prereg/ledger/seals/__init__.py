"""Seals, with which someone vouches for a record and so for all the records before it.

`signatures` says who vouches, and `timestamps` says by when the record existed. Both seal a record's hash.
Whom to believe always comes from the reader, and never from the study.
"""
