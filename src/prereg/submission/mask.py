"""Replacing what identifies the authors, in a text or in all the texts of a struct.

Guarantee: different texts get different stand-ins, so two groups or files never become one.

    mask = Mask(identities)
    mask.text("Ada Lovelace ran /home/ada/x.py")    # "Author 1 ran /home/anon1/x.py"
"""

import re
from bisect import bisect_left
from collections.abc import Iterable

from prereg.submission.identities import Identities
from prereg.submission.texts import Data, with_texts

_URL = r"""\b(?:[a-z][a-z0-9+]{1,15}://|www\.)[^\s<>"'`]*[^\s<>"'`.,;:!?)\]}]"""
_ADDRESS = r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}(?![\w-])(?::[\w./~-]*\w)?"
_CITATION = re.compile(r"https?://(www\.|dx\.)?(arxiv\.org|doi\.org|aclanthology\.org)/")
_SLASH = "(?:/|%2F)"  # A cell's label escapes its slashes and commas.
# A word also ends where a capital follows a small letter, as in AdaLab, and may start after an escape.
_BEFORE = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z])|(?<=%2[CF])|(?<=\\[nt]))"
_AFTER = r"(?:(?![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
_HASH = re.compile("[0-9a-f]{12,}")
_NEVER = "(?!)"


class Mask:
    """The stand-ins for one study's identities. Any address and any link but a citation get one too."""

    def __init__(self, identities: Identities) -> None:
        self._identities = identities
        # A container's host name, or what the user hides, may look like a hash.
        self._hashes = sorted(
            {*identities.hashes, *filter(_HASH.fullmatch, identities.words | identities.asked)}
        )
        self._stand_ins: dict[str, str] = {}
        self._masked: dict[str, str] = {}
        names = _any_of(identities.names)
        capitalised = _any_of({*identities.names, *map(str.upper, identities.names)})
        handles = _any_of(name for name in identities.names if len(name) > 2)
        known = [
            f"(?i:{_any_of(identities.asked)})",
            f"{_BEFORE}(?i:{_any_of(identities.words)}){_AFTER}",
            f"{_BEFORE}(?i:{_any_of(identities.owners)})(?={_SLASH})",
            f"{_BEFORE}(?:{capitalised}){_AFTER}",
            f"(?<=[/_@~=-])(?i:{handles}){_AFTER}",
            rf"{_BEFORE}(?i:{handles})(?=[/_@\d-]|\.\w)",
            f"(?<=/)(?i:{names})(?=/)",
        ]
        # A long hash is taken whole and first, since a login such as `ada` may occur in it by chance.
        self._pattern = re.compile(
            f"(?P<hash>(?<![0-9a-f])[0-9a-f]{{12,}})|(?P<author>{_BEFORE}(?:{_any_of(identities.authors)}){_AFTER})"
            f"|(?P<link>{_URL}|{_ADDRESS})|(?P<known>{'|'.join(known)})|(?P<short>(?<![0-9a-f])[0-9a-f]{{7,}})"
        )

    @property
    def hidden(self) -> list[str]:
        """The texts that have been replaced so far, in the order in which they were met, less the hashes."""
        return [text for text in self._stand_ins if not re.fullmatch("[0-9a-f]{40,}", text)]

    def text(self, text: str) -> str:
        """Return a text with a stand-in for each identity."""
        if text not in self._masked:
            self._masked[text] = self._pattern.sub(self._replacement, text)
        return self._masked[text]

    def data(self, value: Data) -> Data:
        """Return a copy of plain data and structs, with every key and every text masked."""
        return with_texts(value, self.text)

    def found_in(self, text: str, *, links: bool = True) -> list[str]:
        """Return the identities in a text. Without `links`, a link counts only for what else it holds."""
        found: list[str] = []
        for match in self._pattern.finditer(text):
            if match.lastgroup == "link" and not (links and self._identifies(match)):
                found += self.found_in(re.sub("[:@.]", " ", match[0]), links=False)
            elif self._identifies(match):
                found.append(match[0])
        return list(dict.fromkeys(found))

    def _identifies(self, match: re.Match[str]) -> bool:
        found = match[0]
        if match.lastgroup in ("hash", "short"):
            place = bisect_left(self._hashes, found)
            return place < len(self._hashes) and self._hashes[place].startswith(found)
        if match.lastgroup == "link":
            return not _CITATION.match(found) and found.lower() not in self._identities.kept
        return True

    def _replacement(self, match: re.Match[str]) -> str:
        found = match[0]
        if not self._identifies(match):
            return found
        stand_in = f"anon{len(self._stand_ins) + 1}"
        if match.lastgroup == "author":
            stand_in = f"Author {self._identities.authors[' '.join(found.split())]}"
        return self._stand_ins.setdefault(found, stand_in)


def _any_of(texts: Iterable[str]) -> str:
    """Return a pattern for any of these texts. The longest come first, so that none is left half hidden."""
    ordered = sorted(texts, key=lambda text: (-len(text), text))
    patterns = [r"\s+".join(map(re.escape, text.split())) for text in ordered if text.strip()]
    return "|".join(patterns).replace("/", _SLASH) or _NEVER
