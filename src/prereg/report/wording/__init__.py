"""The phrases that the views share, in a module for each subject.

Every function here takes data and returns plain text, which each view then escapes in its own way.
"""
