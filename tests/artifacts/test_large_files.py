"""Large files are hashed together and once, and a remembered hash never outlives a write."""

import hashlib
import time
from pathlib import Path

import pytest

from prereg.artifacts import hashes, stamps
from prereg.artifacts.store import Store

SHARDS = ["first.safetensors", "second.safetensors"]


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setattr(hashes, "_ALWAYS_READ_BYTES", 10)
    monkeypatch.setattr(stamps, "_COARSEST_CLOCK_NS", 0)
    root = tmp_path / "study"
    root.mkdir()
    for name in SHARDS:
        (root / name).write_text(name)
    return root


@pytest.fixture
def reads(monkeypatch):
    names = []
    file_digest = hashlib.file_digest

    def counted(file, algorithm):
        names.append(Path(file.name).name)
        return file_digest(file, algorithm)

    monkeypatch.setattr(hashlib, "file_digest", counted)
    return names


def test_files_that_were_hashed_ahead_are_read_again_only_after_a_write(study, reads):
    Store(study).hash_ahead([*SHARDS, "missing.bin"])
    assert sorted(reads) == SHARDS
    for name in SHARDS:
        assert Store(study).hash_file(study / name) == hashlib.sha256(name.encode()).hexdigest()
    assert sorted(reads) == SHARDS

    time.sleep(0.02)  # The file system's clock has to tick.
    (study / SHARDS[0]).write_text(SHARDS[0].upper())
    assert Store(study).hash_file(study / SHARDS[0]) == hashlib.sha256(SHARDS[0].upper().encode()).hexdigest()


def test_nothing_outside_the_study_is_read_ahead(study, reads):
    (study.parent / "private").mkdir()
    (study.parent / "private" / "notes.txt").write_text("more than ten bytes")
    (study / "link").symlink_to(study.parent / "private")
    Store(study).hash_ahead([*SHARDS, "link/notes.txt", "../private/notes.txt"])
    assert sorted(reads) == SHARDS
