"""Reading an age key, and decrypting and encrypting with it. No message holds any part of a key."""

import os
from pathlib import Path
from typing import Any

from prereg.errors import PhaseError

KEY_VARIABLE = "PREREG_IDENTITY"
"""This names the key's file. Like every inherited PREREG_ variable, it is kept from the cells."""
_KEY_PREFIX = "AGE-SECRET-KEY-"


def find_key_file(encrypted: str) -> Path:
    """Return the key file that the user has named, or raise PhaseError. `encrypted` is what needs it."""
    named = os.environ.get(KEY_VARIABLE, "")
    if not named:
        raise PhaseError(
            f"{encrypted} is encrypted. Whoever holds its key runs this phase, with {KEY_VARIABLE} set to "
            "the key's file."
        )
    if _KEY_PREFIX in named or not os.path.isfile(named):
        raise PhaseError(f"{KEY_VARIABLE} names no file. Set it to the path of a file that age-keygen wrote.")
    return Path(named).absolute()


class Key:
    """The identities in one file that `age-keygen` wrote. Every method raises PhaseError."""

    def __init__(self, file: Path) -> None:
        try:
            import pyrage
        except ImportError:
            raise PhaseError("An encrypted set needs pyrage: pip install 'prereg-ledger[age]'") from None
        self._age: Any = pyrage
        try:
            lines = [line.strip() for line in file.read_text("utf-8-sig", errors="replace").splitlines()]
            secrets = [line for line in lines if line.startswith(_KEY_PREFIX)]
            self._identities = [self._age.x25519.Identity.from_str(secret) for secret in secrets]
        except OSError as error:
            raise PhaseError(f"The key file {file} cannot be read: {error.strerror}.") from None
        except self._age.IdentityError:
            raise PhaseError(f"The key in {file} is damaged.") from None
        if not self._identities:
            raise PhaseError(f"{file} has no line that starts with {_KEY_PREFIX}, as age-keygen writes one.")

    def decrypt(self, root: Path, encrypted: str, target: Path) -> None:
        """Write the plain text of one of the study's files to `target`."""
        try:
            with (root / encrypted).open("rb") as source, target.open("wb") as plain:
                self._age.decrypt_io(source, plain, self._identities)
        except (self._age.DecryptError, OSError) as error:
            raise PhaseError(f"{encrypted} cannot be decrypted with this key: {error}.") from None

    def encrypt(self, plain: Path, target: Path) -> None:
        """Write a copy of a file that only this key opens."""
        recipients = [identity.to_public() for identity in self._identities]
        self._age.encrypt_file(str(plain), str(target), recipients)
