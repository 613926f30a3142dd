"""RFC 3161 timestamps of a record's hash. Only `request` contacts anyone."""

import hashlib
import http.client
import urllib.request
from pathlib import Path

from prereg.errors import UsageError

try:
    import rfc3161_client as rfc3161
    from cryptography import x509
except ImportError:
    raise UsageError(
        'Timestamps need a library. Install it with: pip install "prereg-ledger[timestamps]"'
    ) from None

_TIMEOUT_S = 30
_MOST_BYTES = 100_000


def request(digest: str, url: str) -> bytes:
    """The authority's response. It learns a hash of the hash, and nothing else."""
    builder = rfc3161.TimestampRequestBuilder().data(digest.encode())
    query = builder.hash_algorithm(rfc3161.HashAlgorithm.SHA256).cert_request(cert_request=True).build()
    asked = urllib.request.Request(url, query.as_bytes(), {"Content-Type": "application/timestamp-query"})
    try:
        with urllib.request.urlopen(asked, timeout=_TIMEOUT_S) as answer:
            response: bytes = answer.read(_MOST_BYTES)
        if _decoded(digest, response).tst_info.nonce != query.nonce:
            raise ValueError("its timestamp answers another request")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise UsageError(f"{url} gave no timestamp: {error}.") from None
    return response


def _decoded(digest: str, response: bytes) -> rfc3161.TimeStampResponse:
    try:
        found = rfc3161.decode_timestamp_response(response)
        imprint = found.tst_info.message_imprint.message
    except ValueError:
        raise ValueError("its timestamp was refused, or is malformed") from None
    if imprint != hashlib.sha256(digest.encode()).digest():
        raise ValueError("its timestamp is not of that record")
    return found


def read_roots(file: Path) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(file.read_bytes())
    except ValueError:
        raise UsageError(f"{file} holds no certificate in PEM form.") from None


def time_of(digest: str, response: bytes, roots: list[x509.Certificate]) -> tuple[str, bool]:
    """The time, and whether one of the roots vouches for it. Raises ValueError if it is of something else."""
    found = _decoded(digest, response)
    time = found.tst_info.gen_time.strftime("%Y-%m-%dT%H:%M:%SZ")
    if not roots:
        return time, False
    try:
        return time, rfc3161.VerifierBuilder(roots=roots).build().verify_message(found, digest.encode())
    except (rfc3161.VerificationError, ValueError):
        return time, False
