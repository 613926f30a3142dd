"""Compression hides no secret: a file is searched to the bottom, or it is said not to have been."""

import bz2
import gzip
import io
import lzma
import sys
import tarfile

import pytest

from prereg.workspace import file_secrets

if sys.version_info >= (3, 14):
    import zipfile

    from compression import zstd
else:
    from backports import zstd
    from backports.zstd import zipfile

CLEAN = b"step 1: loss 0.5\n" * 20
LEAKING = CLEAN + b"sent " + b"sk-" + b"ant-api03-" + b"aB3dE9fG1hJ7kL2mN8pQ4rS6tU0vW5xYz\n"


def zipped(data, name="log.txt", method=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        archive.writestr(name, data)
    return stream.getvalue()


def tarred(data):
    stream = io.BytesIO()
    member = tarfile.TarInfo("log.gz")
    member.size = len(data)
    with tarfile.open(fileobj=stream, mode="w") as archive:
        archive.addfile(member, io.BytesIO(data))
    return stream.getvalue()


PACKINGS = {
    "gzip": gzip.compress,
    "gzip that was appended to": lambda data: gzip.compress(CLEAN) + gzip.compress(data),
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": zstd.compress,
    "zip with zstd, as Inspect writes": lambda data: zipped(data, method=zipfile.ZIP_ZSTANDARD),
    "zip with a path that leads out": lambda data: zipped(data, "../log.txt"),
    "zip in zip in zip": lambda data: zipped(zipped(zipped(data), "b.zip"), "a.zip"),
    "gzip in tar": lambda data: tarred(gzip.compress(data)),
}


@pytest.fixture
def search(tmp_path):
    def search(content):
        file = tmp_path / "saved.bin"
        file.write_bytes(content)
        return file_secrets.secret_in_file(file, None)

    return search


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_key_is_found_whatever_the_files_name_and_a_clean_file_passes(search, packing):
    assert "an API key" in search(PACKINGS[packing](LEAKING))
    assert search(PACKINGS[packing](CLEAN)) is None


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(CLEAN)[:-12],
        zipped(CLEAN)[:-30],
        zipped(b"PAR1 compressed columns PAR1"),
        zipped(zipped(zipped(zipped(zipped(CLEAN))))),
    ],
    ids=["cut gzip", "cut zip", "Parquet in zip", "too deep"],
)
def test_what_cannot_be_searched_does_not_pass_as_clean(search, content):
    assert "could not be searched" in search(content)


def test_unpacking_stops_at_a_limit_for_all_members_together(search, monkeypatch):
    inner = gzip.compress(CLEAN)
    monkeypatch.setattr(file_secrets, "_MOST_UNPACKED_BYTES", len(CLEAN))
    assert search(inner) is None
    assert "could not be searched" in search(zipped(inner))
