"""The mask behind an anonymous report or archive. Its modules are imported only when one is asked for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from prereg.api.arguments import Names, as_names
from prereg.errors import UsageError
from prereg.verify.assurance import Signer
from prereg.workspace.workspace import Workspace

if TYPE_CHECKING:
    from prereg.submission.mask import Mask


def open_mask(
    workspace: Workspace, anonymous: bool, hide: Names, keep: Names, signers: Sequence[Signer] = ()
) -> Mask | None:
    """Return the mask for a study's authors, or None unless the result is to be `anonymous`."""
    if not anonymous:
        if hide or keep:
            raise UsageError("--hide and --keep change what --anonymous hides. Add that.")
        return None
    from prereg.submission.identities import find_identities
    from prereg.submission.mask import Mask

    identities = find_identities(workspace, as_names(hide), as_names(keep))
    for signer in signers:
        identities.add_words(signer.key)
        identities.add_person(signer.name or "")
    return Mask(identities)
