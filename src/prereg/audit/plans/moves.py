"""Scripts that an amendment only moved. The program is then the same, so the move is no change."""

from prereg.audit.plans.changes import Change
from prereg.registry.format.paths import has_code_suffix


def moves_among(changes: list[Change]) -> list[Change]:
    """Return the changes that only say that a script has moved: its two pins, and commands that name it.

    Data is left out, since the path of a data file often says which arm it is for.
    """
    removed = {}
    for change in changes:
        if change.field == "pins" and change.after is None and has_code_suffix(change.detail):
            removed[change.node, change.before] = change

    moves = []
    new_paths = {}
    for change in changes:
        is_added = change.field == "pins" and change.before is None and has_code_suffix(change.detail)
        if is_added and (change.node, change.after) in removed:
            old = removed.pop((change.node, change.after))
            moves += [old, change]
            new_paths[change.node, old.detail] = change.detail

    for change in changes:
        if change.field in ("source", "function") and isinstance(change.before, str):
            command = change.before
            for (node, old_path), new_path in new_paths.items():
                if node == change.node:
                    command = command.replace(old_path, new_path)
            if command == change.after:
                moves.append(change)
    return moves
