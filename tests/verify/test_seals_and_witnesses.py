"""Checkpoints, signatures and timestamps, held against OpenSSH and OpenSSL."""

import base64
import json
import shutil
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from lab import Lab, prereg

from prereg.ledger import checkpoints
from prereg.ledger.chain import read_chain
from prereg.ledger.git.history import History
from prereg.ledger.git.repository import Repository


def tool(*command, given=None, folder=None):
    return subprocess.run(
        list(map(str, command)), input=given, cwd=folder, capture_output=True, check=True
    ).stdout


def line_of(lab):
    return lab("checkpoint").out.strip()


def rewritten(lab, name="forged"):
    """The same study made afresh with a kinder threshold, so that every hash and commit is sound."""
    prereg(lab.root.parent, "init", name)
    forged = Lab(lab.root.with_name(name))
    for path in ("plan.yaml", "score.py", "probe.py", "effects.py"):
        forged.write(path, lab.read(path).replace("0.15", "0.01"))
    forged.add()
    forged.run()
    return forged


def test_a_checkpoint_holds_as_the_ledger_grows_and_says_how_far(failed):
    line = line_of(failed)
    assert "\n" not in line
    failed("add", "note", "Later")
    found = failed("verify", "--checkpoint", f"See:\n> {line[:40]}\n> {line[40:]}.", "--json").json
    assert (found["consistent"], found["signed"]) == (True, [])
    assert [(item["entry"], item["of"] - item["records"]) for item in found["witnessed"]] == [("1", 1)]
    assert "Witnessed through entry 1 by a checkpoint" in failed("audit", "--checkpoint", line).out
    assert all(text in failed("verify").out for text in ("Consistent", "Not signed", "Not witnessed"))


def test_a_wholly_rewritten_study_is_consistent_and_fails_its_checkpoint(failed):
    line, forged = line_of(failed), rewritten(failed)
    forged("verify", "--recompute")
    found = forged("verify", "--checkpoint", line, "--json", expect=4).json
    assert (found["consistent"], found["ok"], found["witnessed"]) == (True, False, [])
    forged("audit", "--checkpoint", line, expect=4)
    forged.git("fetch", "-q", str(failed.root), "main:published")
    assert "that published has" in forged("verify", "--against", "published", expect=4).out


def test_a_history_that_was_wound_back_fails_against_the_remote(failed):
    clone = failed.clone()
    assert "Witnessed through entry 1 by origin/main" in clone("verify", "--against", "origin/main").out
    clone.git("reset", "-q", "--hard", "HEAD~1")
    clone("verify")
    clone("verify", "--against", "origin/main", expect=4)
    assert "no commit nowhere" in clone("verify", "--against", "nowhere", expect=2).err


def test_a_checkpoint_that_is_cut_short_or_claims_more_is_refused(failed):
    line = line_of(failed)
    assert "not one whole checkpoint" in failed("verify", "--checkpoint", line[:-1], expect=2).err
    assert "not one whole checkpoint" in failed("verify", "--checkpoint", "", expect=2).err
    failed("verify", "--checkpoint", line.replace("prereg1:1:", "prereg1:9:"), expect=4)


@pytest.mark.slow
def test_every_changed_byte_dropped_suffix_and_removed_file_is_detected(failed):
    failed("add", "note", "The last word")
    checkpoint, history = checkpoints.parse(line_of(failed)), History(Repository.around(failed.root))
    whole = {
        str(file.relative_to(failed.root)): file.read_bytes() for file in failed.root.glob("ledger/*/*/*")
    }

    def damaged():
        for path, data in whole.items():
            yield path, None
            for at in range(len(data)):
                yield path, data[:at]
                yield path, data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]

    # Git's answers do not depend on the damage, so it is asked once for each.
    history._repository.ask = Memory(history._repository.ask)
    count = 0
    for path, data in damaged():
        files = {name: content for name, content in {**whole, path: data}.items() if content is not None}
        chain, count = read_chain(files), count + 1
        assert chain.damage or checkpoints.find_mismatch(checkpoint, chain.records), (path, data)
        assert chain.damage or history.compare(files, announced=(), copied=()).damage, (path, data)
    assert count > 10_000
    for file in [*failed.root.glob("ledger/**/*.*"), *failed.root.glob("artifacts/shared/*/*")]:
        content = file.read_bytes()
        file.unlink()
        failed("verify", expect=4)
        file.write_bytes(content)
    failed("verify")


class Memory(dict):
    def __init__(self, ask):
        self.ask = ask

    def __call__(self, *arguments, **options):
        if (key := repr((arguments, options))) not in self:
            self[key] = self.ask(*arguments, **options)
        return self[key]


@pytest.fixture
def keys(tmp_path):
    for name in ("author", "evaluator"):
        tool("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name)
    signers = "".join(
        f"{name}@example.org {(tmp_path / f'{name}.pub').read_text()}" for name in ("author", "evaluator")
    )
    (tmp_path / "signers").write_text(signers)
    return tmp_path


def test_openssh_accepts_a_signature_and_only_the_readers_file_names_its_owner(lab, keys):
    entry = lab("add", "entry", "plan.yaml", "--key", keys / "author", "--json").json["hash"]
    [seal] = lab.records("seal")
    (keys / "s.sig").write_text(seal["signature"])
    check = ("ssh-keygen", "-Y", "verify", "-n", "prereg", "-f", keys / "signers", "-I", "author@example.org")
    assert b"Good" in tool(*check, "-s", keys / "s.sig", given=entry.encode())
    lab("add", "note", "Unsigned")
    key = tool("ssh-keygen", "-lf", keys / "author.pub").split()[1].decode()
    assert lab("verify", "--json").json["signed"] == [
        {"key": key, "name": None, "entries": ["1"], "results": {}, "replaced": 0}
    ]
    shown = lab("verify", "--signers", keys / "signers").out
    assert f"Signed by author@example.org ({key}): entry 1" in shown
    assert "Not signed: 1 of 2 entries" in shown
    (keys / "signers").write_text((keys / "signers").read_text().replace(" ssh-", ' namespaces="git" ssh-'))
    assert lab("verify", "--signers", keys / "signers", "--json").json["signed"][0]["name"] is None


@pytest.mark.slow
def test_an_evaluator_adds_results_under_their_own_key(lab, keys):
    lab.git("config", "prereg.signingKey", str(keys / "author"))
    lab.edit("effects.py", "0.05", "0.3")
    lab.add()
    lab.run("--phase", "scores")
    evaluator = lab.clone()
    evaluator.run("--key", keys / "evaluator")
    lab("add", "note", "Meanwhile")
    lab.git("pull", "-q", "--no-rebase", "--no-edit", str(evaluator.root), "main")
    audit = lab.audit(options=("--signers", keys / "signers"))
    found = {item["name"]: (item["entries"], item["results"]) for item in audit["ledger"]["signed"]}
    assert found == {
        "author@example.org": (["1", "2"], {"1": {"scores": 2}}),
        "evaluator@example.org": ([], {"1": {"probe": 1}}),
    }
    assert lab.verdicts("H1") == ("supported", "supported", "confirmatory")


@pytest.mark.slow
def test_signed_results_that_were_run_again_are_not_said_to_be_in_force(lab, keys):
    lab.add()
    lab.run("--key", keys / "evaluator", expect=3)
    lab.run("--rerun", "scores", "--reason", "again", LUCK=0.5)
    found = lab("verify", "--json").json
    assert [(item["results"], item["replaced"]) for item in found["signed"]] == [({}, 2)]
    assert "3 cells in force" in lab("verify").out.partition("Not signed")[2]


def test_a_run_that_is_stopped_signs_what_it_finished(lab, keys, monkeypatch):
    lab.add()
    with monkeypatch.context() as patch:
        patch.setattr(
            "prereg.runner.scheduling.Schedule._queue_followers",
            lambda *_: signal.raise_signal(signal.SIGINT),
        )
        lab.run("--key", keys / "evaluator", expect=130)
    assert lab("verify", "--json").json["signed"][0]["results"] == {"1": {"scores": 1}}


def test_a_colleagues_run_is_sealed_only_when_it_is_named(failed, keys):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIT_AUTHOR_NAME", "Colleague")
        assert "has recorded nothing" in failed("seal", "--key", keys / "author", expect=2).err
        failed("seal", failed.files("runs")[0], "--key", keys / "author")
    assert failed("verify", "--json").json["signed"][0]["results"] == {"1": {"scores": 2}}


def test_neither_an_empty_ledger_nor_the_ledger_itself_is_a_witness(failed):
    first = failed.git("rev-list", "--max-parents=0", "HEAD").strip()
    for ref in (first, "HEAD", "main"):
        assert failed("verify", "--against", ref, "--json").json["witnessed"] == []
    assert failed("verify", "--checkpoint", line_of(failed).upper(), "--json").json["witnessed"]


def test_a_signature_of_another_record_is_damage(lab, keys):
    from prereg import api
    from prereg.registry.format.records import Seal

    lab("add", "entry", "plan.yaml", "--key", keys / "author")
    other = lab("add", "note", "Not the author's", "--json").json["hash"]
    api.Study(lab.root).workspace.append(Seal(record=other, signature=lab.records("seal")[0]["signature"]))
    assert "its signature is not of that record" in lab("verify", expect=4).out
    lab("audit", expect=4)


def test_a_key_that_cannot_sign_loses_nothing(lab, keys):
    assert "no SSH key" in lab("add", "note", "x", "--key", keys / "absent", expect=2).err
    assert "Say which SSH key" in lab("add", "note", "x", "--sign", expect=2).err
    assert "prereg seal 1" in lab("add", "note", "x", "--key", keys / "signers", expect=2).err
    lab("seal", 1, "--key", keys / "author")
    assert lab("verify", "--json").json["signed"][0]["entries"] == ["1"]
    assert not lab.git("status", "--porcelain", "ledger")


SETTINGS = """\
[stamping]
extendedKeyUsage = critical,timeStamping
[tsa]
default_tsa = local
[local]
serial = serial
signer_cert = stamper.pem
signer_key = stamper.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
"""


@pytest.fixture
def authority(tmp_path, monkeypatch):
    """OpenSSL's own, behind a loopback server."""
    (folder := tmp_path / "authority").mkdir()
    (folder / "tsa.cnf").write_text(SETTINGS)
    new = ("openssl", "req", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
    for name in ("root", "other"):
        tool(
            *new, "-x509", "-subj", "/CN=root", "-keyout", f"{name}.key", "-out", f"{name}.pem", folder=folder
        )
    tool(*new, "-subj", "/CN=stamper", "-keyout", "stamper.key", "-out", "stamper.csr", folder=folder)
    signed = (
        "-CA",
        "root.pem",
        "-CAkey",
        "root.key",
        "-CAcreateserial",
        "-extfile",
        "tsa.cnf",
        "-extensions",
        "stamping",
    )
    tool("openssl", "x509", "-req", "-in", "stamper.csr", "-out", "stamper.pem", *signed, folder=folder)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            (folder / "query").write_bytes(self.rfile.read(int(self.headers["content-length"])))
            reply = self.server.reply or tool(
                "openssl", "ts", "-reply", "-config", "tsa.cnf", "-queryfile", "query", folder=folder
            )
            self.send_response(200)
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.folder, server.reply = f"http://127.0.0.1:{server.server_port}", folder, None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_openssl_accepts_a_timestamp_and_it_counts_only_under_its_root(lab, authority):
    entry, folder = (
        lab("add", "entry", "plan.yaml", "--timestamp", authority.url, "--json").json["hash"],
        authority.folder,
    )
    (folder / "reply").write_bytes(base64.b64decode(lab.records("seal")[0]["timestamp"]))
    (folder / "message").write_text(entry)
    assert b"OK" in tool(
        "openssl", "ts", "-verify", "-data", "message", "-in", "reply", "-CAfile", "root.pem", folder=folder
    )
    lab("add", "note", "Later")
    [witness] = lab("verify", "--authority", folder / "root.pem", "--json").json["witnessed"]
    assert (witness["by"], witness["entry"]) == ("a timestamp", "1")
    assert witness["time"][:10] == json.loads(lab.files("entries")[0].read_text())["record"]["time"][:10]
    assert lab("verify", "--json").json["witnessed"] == []
    assert lab("verify", "--authority", folder / "other.pem", "--json").json["witnessed"] == []


def test_a_replayed_or_malformed_timestamp_is_refused_and_the_entry_kept(lab, authority):
    lab("add", "note", "First", "--timestamp", authority.url)
    for reply, cause in (
        (base64.b64decode(lab.records("seal")[0]["timestamp"]), "not of that record"),
        (b"<html>", "malformed"),
    ):
        authority.reply = reply
        assert cause in lab("add", "note", "Next", "--timestamp", authority.url, expect=2).err
    assert (len(lab.records("seal")), lab("verify", "--json").json["entries"]) == (1, 3)


def test_nothing_contacts_a_network_unless_asked(lab, monkeypatch):
    monkeypatch.setattr("socket.socket.connect", None)
    lab.add()
    lab.run(expect=3)
    for command in (("audit",), ("verify", "--recompute", "--checkpoint", line_of(lab)), ("status",)):
        assert lab(*command).code == 0


def test_a_copy_without_git_is_held_to_a_checkpoint(failed):
    copy = Lab(
        Path(
            shutil.copytree(failed.root, failed.root.with_name("copy"), ignore=shutil.ignore_patterns(".git"))
        )
    )
    copy("verify", "--checkpoint", line_of(failed))
    copy.files("runs")[0].unlink()
    copy("verify")
    copy("verify", "--checkpoint", line_of(failed), expect=4)


def test_one_entry_is_sealed_by_its_whole_name(lab, keys):
    from prereg import Sealing, Study

    lab("add", "note", "x", "--series", "G")
    [path] = Study(lab.root).seal("G1", Sealing(key=str(keys / "author")))
    assert Path(path).name.startswith("G1-")
