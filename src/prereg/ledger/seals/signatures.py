"""Signing a record's hash with an SSH key, through OpenSSH's own `ssh-keygen -Y`."""

import os
import re
import subprocess
from pathlib import Path
from tempfile import NamedTemporaryFile

from prereg.errors import UsageError

NAMESPACE = "prereg"
"""So that no signature made for git or a login can pass for one of these, nor the other way round."""


def _keygen(*arguments: str, message: str = "") -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            ["ssh-keygen", "-Y", *arguments], input=message, capture_output=True, text=True, errors="replace"
        )
    except FileNotFoundError:
        raise UsageError("Signatures need OpenSSH's ssh-keygen, which is not on the PATH.") from None


def sign(digest: str, key: Path) -> str:
    """`key` is a private key, or a public one whose private half an agent holds."""
    done = _keygen("sign", "-q", "-n", NAMESPACE, "-f", os.fspath(key), message=digest)
    if done.returncode:
        raise UsageError(f"ssh-keygen could not sign with {key}: {' '.join(done.stderr.split())}")
    return done.stdout


def signer_of(digest: str, signature: str, signers: Path | None) -> tuple[str, str | None]:
    """The key's fingerprint, and its owner by an allowed-signers file. Raises ValueError if it is false."""
    with NamedTemporaryFile("w", encoding="utf-8") as file:
        file.write(signature)
        file.flush()
        done = _keygen("check-novalidate", "-n", NAMESPACE, "-s", file.name, message=digest)
        if done.returncode or not (found := re.search(r"SHA256:\S+", done.stdout)):
            raise ValueError("its signature is not of that record")
        known = ("-f", os.fspath(signers), "-s", file.name) if signers else ()
        # Only `verify` goes by a key's namespaces and dates.
        names = _keygen("find-principals", *known).stdout.splitlines() if known else []
        vouched = (
            name
            for name in names
            if not _keygen("verify", "-n", NAMESPACE, "-I", name, *known, message=digest).returncode
        )
        return found[0], next(vouched, None)
