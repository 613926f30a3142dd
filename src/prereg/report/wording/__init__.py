"""The phrases that the views share, in a module for each subject.

`opening` is what every export starts with. It is made of `conclusions`, `standings` and `cautions`.
Every function here takes data and returns plain text, which each view then escapes in its own way.
"""
