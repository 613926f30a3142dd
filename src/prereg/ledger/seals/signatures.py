"""Signing a record's hash with an SSH key, through OpenSSH's own `ssh-keygen -Y`."""

import os
import re
import subprocess
from pathlib import Path
from tempfile import NamedTemporaryFile

from prereg.errors import UsageError

NAMESPACE = "prereg"
"""With this, no signature made for git or a login can pass for one of these, nor the other way round."""
_FINGERPRINT = re.compile(r"SHA256:\S+")


def sign(digest: str, key: Path) -> str:
    """Return the signature of a record's hash. Raises UsageError if the key cannot sign.

    `key` is a private key, or a public one whose private half an agent holds.
    """
    answer = _run_keygen("sign", "-q", "-n", NAMESPACE, "-f", os.fspath(key), message=digest)
    if answer.returncode:
        raise UsageError(f"ssh-keygen could not sign with {key}: {' '.join(answer.stderr.split())}")
    return answer.stdout


def signer_of(digest: str, signature: str, signers: Path | None) -> tuple[str, str | None]:
    """Check a signature, and return the key's fingerprint and its owner. Raises ValueError if it is false.

    The owner is None unless the allowed-signers file `signers` vouches for the key.
    """
    with NamedTemporaryFile("w", encoding="utf-8") as file:
        file.write(signature)
        file.flush()
        answer = _run_keygen("check-novalidate", "-n", NAMESPACE, "-s", file.name, message=digest)
        fingerprint = _FINGERPRINT.search(answer.stdout)
        if answer.returncode or fingerprint is None:
            raise ValueError("its signature is not of that record")
        owner = _find_owner(digest, file.name, signers) if signers else None
        return fingerprint[0], owner


def _find_owner(digest: str, signature_file: str, signers: Path) -> str | None:
    files = ("-f", os.fspath(signers), "-s", signature_file)
    for name in _run_keygen("find-principals", *files).stdout.splitlines():
        # Only `verify` goes by the namespaces and dates that the file allows a key.
        answer = _run_keygen("verify", "-n", NAMESPACE, "-I", name, *files, message=digest)
        if answer.returncode == 0:
            return name
    return None


def _run_keygen(*arguments: str, message: str = "") -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            ["ssh-keygen", "-Y", *arguments], input=message, capture_output=True, text=True, errors="replace"
        )
    except FileNotFoundError:
        raise UsageError("Signatures need OpenSSH's ssh-keygen, which is not on the PATH.") from None
