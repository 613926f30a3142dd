"""RFC 3161 timestamps of a record's hash. Only `request` contacts anyone.

Importing this module raises UsageError if the extra `timestamps` is not installed.
"""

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
    """Ask an authority to timestamp a record's hash, and return its response. Raises UsageError otherwise.

    The authority learns a hash of the hash, and nothing else.
    """
    builder = rfc3161.TimestampRequestBuilder().data(digest.encode())
    query = builder.hash_algorithm(rfc3161.HashAlgorithm.SHA256).cert_request(cert_request=True).build()
    post = urllib.request.Request(url, query.as_bytes(), {"Content-Type": "application/timestamp-query"})
    try:
        with urllib.request.urlopen(post, timeout=_TIMEOUT_S) as answer:
            response: bytes = answer.read(_MOST_BYTES)
        if _decode(digest, response).tst_info.nonce != query.nonce:
            raise ValueError("its timestamp answers another request")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise UsageError(f"{url} gave no timestamp: {error}.") from None
    return response


def read_roots(file: Path) -> list[x509.Certificate]:
    """Return the root certificates in a PEM file. Raises UsageError if it holds none."""
    try:
        return x509.load_pem_x509_certificates(file.read_bytes())
    except ValueError:
        raise UsageError(f"{file} holds no certificate in PEM form.") from None


def time_of(digest: str, response: bytes, roots: list[x509.Certificate]) -> tuple[str, bool]:
    """Return a timestamp's time, and whether one of the roots vouches for it.

    Raises ValueError if the response is no timestamp of this hash.
    """
    timestamp = _decode(digest, response)
    time = timestamp.tst_info.gen_time.strftime("%Y-%m-%dT%H:%M:%SZ")
    return time, _is_vouched_for(digest, timestamp, roots)


def _decode(digest: str, response: bytes) -> rfc3161.TimeStampResponse:
    try:
        timestamp = rfc3161.decode_timestamp_response(response)
        imprint = timestamp.tst_info.message_imprint.message
    except ValueError:
        raise ValueError("its timestamp was refused, or is malformed") from None
    if imprint != hashlib.sha256(digest.encode()).digest():
        raise ValueError("its timestamp is not of that record")
    return timestamp


def _is_vouched_for(digest: str, timestamp: rfc3161.TimeStampResponse, roots: list[x509.Certificate]) -> bool:
    if not roots:
        return False
    try:
        verifier = rfc3161.VerifierBuilder(roots=roots).build()
        return verifier.verify_message(timestamp, digest.encode())
    except (rfc3161.VerificationError, ValueError):
        return False
