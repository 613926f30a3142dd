"""What happens beside a recorded output is no tampering, and is not handed to a later cell either."""

import os
import shutil

import pytest
from lab import wait_until

PLAN = """\
title: t
phases:
  a: {run: sh make.sh}
  b: {requires: [a], run: "sh use.sh {n}", matrix: {n: [1, 2, 3]}}
"""
# It stands in for a reader that keeps a cache beside its data, as `datasets` does.
USE = 'echo $(ls -A "$PREREG_IN_A") >> "$CALLS"; echo x > "$PREREG_IN_A/cache-$1.arrow"'


def start(lab, make='echo 1 > "$PREREG_OUT/data"', plan=PLAN, use=USE):
    for name, text in {"plan.yaml": plan, "make.sh": make, "use.sh": use}.items():
        lab.write(name, text)
    lab.add()


def made(lab):
    lab.run("--phase", "a")
    [output] = (lab.root / "artifacts/local/outputs").iterdir()
    return output


def test_a_readers_cache_is_named_and_reaches_no_other_cell(lab):
    start(lab)
    assert "cache-1.arrow" in lab.run().err
    assert lab.calls == ["data"] * 3
    assert "cache-1.arrow" in lab("verify").out
    assert not list(lab.root.glob("artifacts/local/copies/*"))


def test_a_cache_in_one_cell_of_a_matrix_reaches_no_other_cell(lab):
    plan = PLAN.replace("{run: sh make.sh}", "{run: 'sh make.sh {k}', matrix: {k: [x]}}")
    start(lab, plan=plan, use=USE.replace("IN_A", "IN_A/k=x"))
    lab.run()
    assert lab.calls == ["data"] * 3


@pytest.mark.parametrize("has_listing", [True, False])
def test_files_and_links_that_are_added_by_hand_are_neither_read_nor_exported(lab, tmp_path, has_listing):
    start(lab)
    output = made(lab)
    if not has_listing:
        shutil.rmtree(lab.root / "artifacts/local/listings")
    for folder in (output, lab.root / "ledger", lab.root / "ledger/runs", lab.root / "artifacts/shared"):
        lab.write(folder / ".DS_Store", "Finder")
    lab.write(output / "more.csv", "1")
    (output / "linked").symlink_to(lab.root)
    assert ".DS_Store, linked, more.csv" in lab("verify").out
    lab("artifacts", "export", tmp_path / "exported")
    assert os.listdir(tmp_path / "exported/outputs" / output.name) == ["data"]
    lab.run("--cell", "n=1")
    assert lab.calls == ["data"]


def test_an_added_file_is_not_taken_for_the_table_of_a_cell_with_the_same_output(lab):
    start(lab, plan="title: t\nphases: {a: {run: sh make.sh, table: '*.csv', columns: {x: number}}}")
    lab.run(expect=1)
    [output] = (lab.root / "artifacts/local/outputs").iterdir()
    lab.write(output / "planted.csv", "x\n1\n")
    assert "did not write *.csv" in lab.run("--rerun", "a", "--reason", "again", expect=1).err


@pytest.mark.parametrize("how", ["changed", "removed", "changed without a listing"])
def test_a_real_change_names_the_file(lab, how):
    start(lab, 'cd "$PREREG_OUT"; echo 1 > data; echo 2 > weights')
    file = made(lab) / "data"
    file.unlink()
    if how != "removed":
        file.write_text("2\n")
    if "listing" in how:
        shutil.rmtree(lab.root / "artifacts/local/listings")
    for said in (lab("verify", expect=4).out, lab.run(expect=4).err):
        assert " data" in said and "weights" not in said
    assert lab.calls == []


@pytest.mark.parametrize("copied_up_to", [0, 100])
def test_a_hard_link_leaves_the_output_and_the_users_file_apart(lab, monkeypatch, copied_up_to):
    monkeypatch.setattr("prereg.artifacts.output_folders._ALWAYS_COPIED_BYTES", copied_up_to)
    mine = lab.write("mine.txt", "first")
    start(lab, 'ln mine.txt "$PREREG_OUT/data"')
    output = made(lab)
    assert lab.audit()["touched_pins"] == []
    assert mine.stat().st_mode & 0o200
    mine.write_text("second")
    lab("verify")
    assert (output / "data").read_text() == "first"


OUTLIVES = """\
import os, time
os.chdir(os.environ["PREREG_OUT"])
log = open("events.log", "wb", buffering=0)
log.write(b"start")
ready, told = os.pipe()
if os.fork():
    os.read(ready, 1)
else:
    os.setsid()
    os.write(told, b"x")
    deadline = time.monotonic() + 30
    while not os.path.exists(os.environ["CALLS"]) and time.monotonic() < deadline:
        time.sleep(0.01)
    log.write(b" and more")
    os.remove(os.environ["CALLS"])
"""


@pytest.mark.parametrize("copied_up_to", [0, 100])
def test_a_child_that_outlives_its_cell_cannot_change_the_output(lab, tmp_path, monkeypatch, copied_up_to):
    monkeypatch.setattr("prereg.artifacts.output_folders._ALWAYS_COPIED_BYTES", copied_up_to)
    lab.write("child.py", OUTLIVES)
    start(lab, "python child.py")
    output = made(lab)
    (tmp_path / "calls").touch()
    wait_until(lambda: not (tmp_path / "calls").exists())
    assert (output / "events.log").read_text() == "start"
    assert lab("verify", "--json").json["notes"] == []


def test_output_that_changed_after_its_run_died_is_not_taken_as_finished(lab, monkeypatch):
    start(lab, use='cat "$PREREG_IN_A/data" >> "$CALLS"')

    def die(*_):
        raise OSError("The power is gone")

    with monkeypatch.context() as patch:
        patch.setattr("prereg.artifacts.store.Store.publish", die)
        lab.run(expect=1)
    [data] = lab.root.glob("artifacts/local/attempts/*/out/data")
    data.write_text("")
    lab.run()
    assert lab.calls == ["1", "1", "1"]
