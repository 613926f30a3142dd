"""What is wrong with a ledger, and how that is put to the user. This module uses no disk, clock or git."""

from msgspec import Struct

from prereg.words import plural

_MOST_SHOWN = 10


class Damage(Struct, frozen=True):
    """One thing that is wrong with one file."""

    path: str
    problem: str
    """Words that follow the path, such as "was deleted"."""
    remedy: str = ""

    def __str__(self) -> str:
        return f"{self.path} {self.problem}. {self.remedy}".rstrip()


def merge_damage(from_hashes: list[Damage], from_copies: list[Damage]) -> list[Damage]:
    """Join what a file's own hashes show with what its earlier copies show.

    The hashes say best what is wrong, and only a copy can say how to put it right. So where both find
    fault with a file, the problem comes from the first and the remedy from the second.
    """
    explained_paths = {damage.path for damage in from_hashes}
    merged = [damage for damage in from_copies if damage.path not in explained_paths]
    remedies = {damage.path: damage.remedy for damage in from_copies}
    for damage in from_hashes:
        merged.append(Damage(damage.path, damage.problem, remedies.get(damage.path, "")))
    return merged


def describe_damage(damage: list[Damage]) -> str:
    """Return the message with which a command refuses to go on."""
    lines = [f"The ledger is damaged ({plural(len(damage), 'problem')}), and nothing will be added to it:"]
    for item in damage[:_MOST_SHOWN]:
        lines.append(f"  {item}")
    if len(damage) > _MOST_SHOWN:
        lines.append("  `prereg verify` lists the rest.")
    return "\n".join(lines)
