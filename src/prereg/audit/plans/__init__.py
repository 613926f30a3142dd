"""How the versions of one plan differ. Nothing here says what a difference costs.

`roles` says what kind of thing each field is, and `changes` compares two versions field by field.
`file_changes` finds the cells that a changed file bears on. Before versions are compared, `joining` puts
those from two branches in one line, and `renames` gives each part one name throughout. `moves` finds
the scripts that only moved, and `figures` and `prose` compare a plan's figures and its prose.
"""
