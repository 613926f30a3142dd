"""No record can be changed, reordered or removed unnoticed."""

import hashlib
import itertools
import json
import random

import pytest
from msgspec import Raw

from prereg.ledger.chain import read_chain
from prereg.ledger.order import CausalOrder
from prereg.ledger.record import Record, decode_record, encode_record, file_path


def record(parents, entry=None, time="2027-01-02T00:00:00.000000Z", body=b"{}"):
    stored = encode_record(
        Record(format=1, kind="note", entry=entry, time=time, author="a", parents=parents, body=Raw(body))
    )
    return decode_record(stored), stored


@pytest.fixture
def files():
    entry, entry_bytes = record([], entry="1")
    lines, parent = [], entry
    for _ in range(3):
        parent, stored = record([parent.hash])
        lines.append(stored)
    return {file_path(entry): entry_bytes, file_path(decode_record(lines[0])): b"".join(lines)}


def test_hash_is_the_sha256_of_the_stored_content():
    found, stored = record([], body='{"text":"é"}'.encode())
    assert found.hash == json.loads(stored)["sha256"] == hashlib.sha256(stored[86:-2]).hexdigest()


def test_every_changed_byte_is_noticed(files):
    assert read_chain(files).damage == []
    for path, data in files.items():
        for at in range(len(data)):
            chain = read_chain({**files, path: data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]})
            assert chain.damage or (chain.torn and at == len(data) - 1), (path, at)


def test_every_reordering_repeat_or_inner_removal_of_lines_is_noticed(files):
    path = next(path for path in files if path.endswith("l"))
    lines = files[path].splitlines(keepends=True)
    for count in range(5):
        for chosen in itertools.product(lines, repeat=count):
            is_prefix = bool(chosen) and list(chosen) == lines[:count]
            assert bool(read_chain({**files, path: b"".join(chosen)}).damage) != is_prefix


def test_a_record_from_a_later_format_asks_for_an_upgrade():
    with pytest.raises(ValueError, match="upgrade prereg"):
        decode_record(
            encode_record(Record(format=3, kind="note", time="", author="", parents=[], body=Raw(b"{}")))
        )


def test_order_comes_from_parents_even_when_clocks_run_backwards():
    first = record([], "1", time="2030-01-01T00:00:00Z")
    second = record([first[0].hash], "2", time="2020-01-01T00:00:00Z")
    chain = read_chain({file_path(found): stored for found, stored in (second, first)})
    assert [item.entry for item in chain.records] == ["1", "2"]


@pytest.mark.parametrize("seed", range(10))
def test_precedes_agrees_with_walking_the_parents(seed):
    rng, order, ancestors = random.Random(seed), CausalOrder(), {}
    for number in range(40):
        parents = rng.sample(list(ancestors)[-5:], min(len(ancestors), rng.choice((0, 1, 1, 1, 1, 2, 3))))
        added, _ = record(parents, str(number))
        ancestors[added.hash] = set(parents).union(*(ancestors[parent] for parent in parents))
        order.add(added)
    for first, second in itertools.product(ancestors, repeat=2):
        assert order.precedes(first, second) == (first in ancestors[second])
