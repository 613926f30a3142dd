"""An archive as a zip file. It has one folder, which is laid out as a study is.

Guarantee: unpacking writes only plain files, only below one new folder, and only of the kinds that an archive
holds. So a stranger's archive brings no git settings, no link and no cache of hashes.
"""

import atexit
import io
import shutil
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp

from prereg.errors import IntegrityError, UsageError
from prereg.ledger.git.attributes import EXACT_FOLDERS
from prereg.ledger.manifest import MANIFEST
from prereg.workspace.page import PAGE

_FOLDER = "study"
_MOST_GROWTH = 200
_ALWAYS_ALLOWED_BYTES = 100_000_000


def zipped(files: Mapping[str, bytes]) -> bytes:
    """Return a zip file of these paths and contents. It has no date, owner or order but that of the names."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in sorted(files):
            member = zipfile.ZipInfo(f"{_FOLDER}/{path}")
            member.external_attr = 0o100644 << 16
            archive.writestr(member, files[path], zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def belongs_in_an_archive(path: str) -> bool:
    """Return whether a path is that of a record, a shared artifact, the page or a custom statistic."""
    parts = path.split("/")
    if not {"", ".", "..", ".git"}.isdisjoint(part.lower() for part in parts):
        return False
    is_stored = path.startswith(tuple(f"{folder}/" for folder in EXACT_FOLDERS))
    return is_stored or path in (MANIFEST, PAGE) or path.endswith(".py")


def unpack(file: Path) -> Path:
    """Unpack an archive into a folder that lasts as long as this process, and return the study's root."""
    if not file.is_file():
        raise UsageError(f"There is no archive {file}.")
    root = Path(mkdtemp(prefix="prereg-archive-")).resolve()
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    with file.open("rb") as stream:
        if stream.read(2) != b"PK":
            raise UsageError(f"{file} is neither a study's folder nor a zip file from `prereg archive`.")
    try:
        with zipfile.ZipFile(file) as archive:
            for path, member in _members(archive, file).items():
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as source, (root / path).open("xb") as target:
                    shutil.copyfileobj(source, target)
    # zipfile raises RuntimeError for an encrypted file or an unknown compression.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError) as error:
        raise IntegrityError(f"{file} cannot be unpacked: {error}. Get the archive again.") from None
    return root


def _members(archive: zipfile.ZipFile, file: Path) -> dict[str, zipfile.ZipInfo]:
    """Return the files to unpack, by their paths in the study. Its folder may have been renamed."""
    names = archive.namelist()
    manifests = [name for name in names if PurePosixPath(name).name == MANIFEST]
    if len(manifests) != 1:
        raise UsageError(f"{file} is not from `prereg archive`, which writes one {MANIFEST} into it.")
    if len(set(names)) < len(names):
        raise IntegrityError(f"{file} has two files of one name, so programs would unpack it differently.")
    folder = manifests[0].removesuffix(MANIFEST)
    members = {}
    for member in archive.infolist():
        path = member.filename.removeprefix(folder)
        if member.filename.startswith(folder) and belongs_in_an_archive(path):
            members[path] = member
    size = sum(member.file_size for member in members.values())
    if size > _ALWAYS_ALLOWED_BYTES + _MOST_GROWTH * file.stat().st_size:
        raise UsageError(f"{file} would grow to {size:,} bytes. If you trust it, unpack it yourself.")
    return members
