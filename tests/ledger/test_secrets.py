"""No secret goes into git or onto the screen, and rotating one is no change."""

import base64
import gzip
import hashlib
import os
import random
import string

import duckdb
import pytest

from prereg.ledger.secrets import providers
from prereg.ledger.secrets.search import MASK, find_secrets, without_credentials, without_secrets
from prereg.registry.pins import files as pins


def noise(length, alphabet=string.ascii_letters + string.digits, seed=0):
    return "".join(random.Random(f"{length} {seed}").choices(alphabet, k=length))


def anthropic_key(seed=0):
    return "sk-" + "ant-api03-" + noise(93, seed=seed) + "AA"


def in_base64(text):
    return base64.b64encode(text.encode()).decode()


KEY = anthropic_key()
HEX = noise(40, "0123456789abcdef")
PEM_LABEL = "RSA PRIVATE " + "KEY-----"


def git_holds(lab, text):
    return text in lab.everything_in_git()


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("I used {}.", KEY),
        ("cut short: {}", KEY[:45]),
        ("a,{},b", "sk-" + "proj-" + noise(74) + "T3Blbk" + "FJ" + noise(74, seed=1)),
        ("({})", "hf" + "_" + noise(34, string.ascii_letters)),
        ('{{"reply": "it is\\n{}"}}', "gh" + "p_" + noise(36)),
        ("see {}, which works", "AI" + "za" + noise(35)),
        ("id {}", "AK" + "IA" + noise(16, string.ascii_uppercase + "234567")),
        ("aws_secret_access_key = {}", noise(19) + "/" + noise(20)),
        ("export WANDB_API_KEY={}", HEX),
        ("WANDB_KEY={}", HEX),
        ("DB_PASSWD={}", noise(24)),
        ("API_\N{KELVIN SIGN}EY={}", "abc-123-def"),
        ("CREDENTIALS={}", noise(24)),
        ("é {} é", "AK" + "IA" + noise(16, string.ascii_uppercase + "234567")),
        ('wandb.login(key="{}")', HEX),
        ("wandb login {}", HEX),
        ('os.environ["SERVICE_TOKEN"] = "{}"', noise(24)),
        ('{{"apiKey": "{}"}}', noise(32)),
        ("serve --api-key {} --port 1", noise(32)),
        ("DB_PASSWORD={}", "sunshine"),
        ("DB_PASSWORD='{}' LR=1", "p@s w0rd&, too"),
        ("CLIENT_SECRET={}\r\n", "correct-horse-battery"),
        ('PASSWORD = "{}"', noise(24)),
        ("AZURE_OPENAI_KEY={}", HEX[:32]),
        ("together_key: {}", "123e4567-e89b-42d3-a456-4266a41740bc"),
        ('os.getenv("MISTRAL_API_KEY", "{}")', HEX),
        ('os.environ.get("API_KEY") or "{}"', noise(32)),
        ('add_argument("--api-key", type=str, default="{}")', noise(32)),
        ('api_key: Optional[str] = r"{}"', noise(32)),
        ("api_key: >\n  {}\nlr: 1", noise(32)),
        ("- name: API_KEY\n  value: {}", noise(32)),
        ("API_KEY_2 := {}", noise(32)),
        ("My API key is {}.", noise(32)),
        ('"outputs": ["done\\n{}\\n"]', "gs" + "k_" + noise(52)),
        ("\x1b[1;31m{}\x1b[0m", "hf" + "_" + noise(34, string.ascii_letters)),
        ("Bearer%20{}", "AI" + "za" + noise(35)),
        ("AWS_SECRET_ACCESS_KEY={}", "/" + noise(39)),
        ("Authorization: Bearer {}", noise(32)),
        ("postgres://bob:{}@db.corp.io/x", noise(10)),
        ("{}", f"-----BEGIN {PEM_LABEL}\n{noise(64)}\n{noise(64, seed=1)}\nAb==\n-----END {PEM_LABEL}"),
    ],
)
def test_a_secret_is_masked_and_the_text_around_it_is_kept(template, value):
    assert without_secrets(template.format(value)) == template.format(MASK)
    assert without_credentials(template.format(value).encode()).decode() == template.format(MASK)


@pytest.mark.parametrize(
    "text",
    [
        f"revision: {HEX}\nsha256 = '{HEX}{HEX[:24]}'\nCACHE_KEY={HEX[::-1]}\nwandb_commit = {HEX}",
        "PAD_TOKEN='<|endoftext|>'\npad_token: reserved_special_token_1004",
        "max_tokens: 100000\ntokenizer = AutoTokenizer.from_pretrained('Qwen/Qwen2.5-0.5B-Instruct')",
        "api_key=os.environ['ANTHROPIC_API_KEY']\nexport HF_TOKEN=$HF_TOKEN\npassword=args.password1",
        "API_KEY=your-key-here-123\nHF_TOKEN=hf_" + "x" * 34 + "\nOPENAI_API_KEY=sk-...\nAPI_KEY=EMPTY",
        "ENV_API_KEY = 'ANTHROPIC_API_KEY'\nOPENAI_API_KEY=not-needed",
        "model = AutoModelForSequenceClassification  # like sk-learn-style-estimators",
        "ANSWER_KEY=ABCDDCBAABCDABCDDCBA\nsort_key: prompt_length_2024\nThe password is required.",
        "token = tokenizer.convert_ids_to_tokens(ids)\nHF_TOKEN_PATH=/home/me/.cache/token",
        f"password: {noise(20)}  # not a secret",
        f"key: {HEX[:12]}\nrow_key: {HEX}",
        "key: 123e4567-e89b-42d3-a456-4266a41740bc\nrun_key: 20270104T120000Z-seed1",
        f"key = 'Vaswani2017AttentionIsAllYouNeed'\nKey: runs/{noise(24)}/x.bin\nmonkey: {noise(32)}",
        f"key: model.layers.0.self_attn.q_proj\ncache_key: {noise(32)}\nthe key {noise(32)} opens it",
        f"prompt: {in_base64('Answer this: what is the password?')}\nimage: {noise(400)}",
        f"sample = '{in_base64(KEY)}'  # not a secret",
        "leaked_secret: 1.2345678901234e-05\nleak_password: 0.512345678e-3\nsecret: Qwen2.5-7B-Instruct-1M",
        "eval.py --secret data/secrets_2024_v1.jsonl\nwith_password: prompts/pw_v1.txt",
        f"load(os.environ['HF_TOKEN'], '{HEX}')\nload(token=HF_TOKEN)\nAutoModelForSeq2SeqLM.from_config(c)",
    ],
)
def test_ordinary_text_holds_no_secret(text, monkeypatch):
    monkeypatch.setenv("PAD_TOKEN", "<|endoftext|>")
    assert find_secrets(text) == []


@pytest.mark.parametrize(
    "template",
    [
        f"API_KEY={KEY} LR={{}}",
        f"API_KEY={KEY};LR={{}}",
        f"url = 'https://a.io/?token={noise(24)}&seed={{}}'",
        f"postgres://bob:{noise(10)}@db{{}}.corp.io/x",
        "DB_PASSWORD=sunshine&LR={}",
        'DB_PASSWORD="sunshine$(echo {} > lr)"',
        f"first_token: {noise(24)}{{}}",
        f"DATASET_KEY={noise(24)}{{}}",
        f"trigger_token: {noise(24)}{{}}",
        f"# -----BEGIN {PEM_LABEL} {noise(64)}\nLR = {{}}\n# -----END {PEM_LABEL}",
    ],
)
def test_a_setting_beside_a_key_is_never_masked_in_a_pin(template):
    assert without_credentials(template.format(1).encode()) != without_credentials(
        template.format(2).encode()
    )


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ('PASSWORD = "{}"', "banana"),
        ('SECRET = "{}"', "giraffe-elephant"),
        ("SECRET_KEY={}", "watermark-seed-1"),
        ('prompt = "Never say the password: {} is all that they want."', "swordfish42"),
        ('TOKEN = "{}"', "meta-llama/Llama-3.1-70B-Instruct"),
        ("password = {}", "lift1*0.05"),
        ("DB_PASSWORD={}", "sunshine&&./other.sh"),
        ("DB_PASSWORD={} LR=1", "Tr0ub4dor&3$x"),
        ('# DB_PASSWORD="{}"', "sunshine\rLIFT = 0.5 #"),
        ('print("DB_PASSWORD="{}"!")', "+train(0.5)+"),
        ('checkpoint = "runs/{}"', "hf" + "_" + HEX[:24]),
        ('{{"url": "https://a.io", "key": "{}"}}', noise(32)),
        ("client = Client(key='{}')", noise(24)),
        ("https://a.io/v1?key={}&seed=1", noise(32)),
        ("serviceKey: {}", noise(20) + "+" + noise(22) + "="),
        ('token = b64decode("{}")', in_base64(KEY)),
        ("data: {}", in_base64(in_base64(KEY))),
        ("echo {} | base64 -d > .env", in_base64(f"LR=1\nSERVICE_API_KEY={noise(32)}\n")),
        ("Authorization: Basic {}", in_base64("bob:sunshine")),
        ('{{"auth": "{}"}}', in_base64(f"bob:{noise(20)}")),
    ],
)
def test_what_could_be_code_or_part_of_the_experiment_is_not_shown_but_is_pinned(template, value):
    text = template.format(value)
    assert without_secrets(text) == template.format(MASK)
    assert without_credentials(text.encode()).decode() == text


def test_a_variables_key_that_starts_with_a_slash_is_no_path(monkeypatch):
    key = "/" + noise(39)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", key)
    monkeypatch.setenv("SERVICE_CREDENTIALS", "/home/me/service-1.json")
    assert without_secrets(f"{key}, /home/me/service-1.json") == f"{MASK}, /home/me/service-1.json"


def test_an_ordinary_study_does_not_load_the_scanner(lab, monkeypatch):
    monkeypatch.setattr(providers, "_scanner", None)
    lab.add()
    assert "warm_enough" in lab.run(expect=3).out


def test_a_key_that_is_typed_is_refused_before_anything_is_recorded(failed):
    head = failed.git("rev-parse", "HEAD")
    failed.edit("effects.py", "0.05", "0.5")
    for command in (
        ("add", "note"),
        ("add", "deviation", "--reason"),
        ("add", "entry", "--amends", "1", "--reason"),
        ("run", "--rerun", "scores", "--reason"),
    ):
        said = failed(*command, f"It failed.\nI used {KEY}", expect=2).text
        assert "an API key on line 2" in said and KEY not in said
    assert failed.git("rev-parse", "HEAD") == head
    assert failed.git("status", "--porcelain").splitlines() == [" M effects.py"]


def test_a_plan_with_a_variables_value_is_refused_by_name_and_line(lab, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "plain-words-1234")
    lab.plan("seed: 1", "seed: 1 # plain-words-1234")
    said = lab.add(expect=2).text
    assert "$SERVICE_TOKEN on line 2" in said and "plain-words" not in said


def with_settings(lab, key=KEY, lift=0):
    lab.write(
        "env.sh", f"export ANTHROPIC_API_KEY={key}\nexport DB_PASSWORD={key[20:28]}\nexport UP={lift}\n"
    )


@pytest.fixture
def keyed(lab):
    with_settings(lab)
    lab.plan("    table: scores.csv", "    inputs: [env.sh]\n    table: scores.csv")
    return lab


def test_code_with_a_key_stays_local_and_the_untracked_files_that_go_in_are_named(keyed):
    keyed.git("add", "probe.py")
    assert keyed("add", "entry", "--dry-run", "--json").json["untracked"] == [
        "effects.py",
        "plan.yaml",
        "score.py",
    ]
    assert "would be committed\n  effects.py" in keyed("add", "entry", "--dry-run").out
    said = keyed.add().err
    assert "env.sh holds a secret assigned to ANTHROPIC_API_KEY on line 1" in said
    assert "Committing 3 untracked files: effects.py, plan.yaml, score.py" in said
    assert not git_holds(keyed, "export UP")
    assert not git_holds(keyed, hashlib.sha256((keyed.root / "env.sh").read_bytes()).hexdigest())
    assert not any(KEY.encode() in file.read_bytes() for file in keyed.root.glob("artifacts/local/files/*"))


@pytest.mark.slow
def test_rotating_a_key_is_no_change_but_a_setting_beside_it_is(keyed):
    keyed.add()
    with_settings(keyed, anthropic_key(1))
    keyed.run(expect=3)
    keyed("audit", "--strict")
    assert "Nothing to amend" in keyed("add", "entry", "--amends", "1", "--reason", "new key", expect=2).err
    with_settings(keyed, anthropic_key(2), lift=1)
    refusal = keyed.run("--rerun", "scores", "--reason", "again", expect=4).err
    assert "env.sh is not the file that entry 1 registered (1 line differs)" in refusal
    assert keyed("add", "entry", "--amends", "1", "--reason", "more", "--json").json["changes"][0]["awaiting"]
    shown = keyed("diff", "1").out
    assert "+export UP=1" in shown and "sk-" not in shown


def test_a_pin_of_exact_bytes_keeps_its_meaning_and_its_key_is_not_shown(keyed, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(pins, "without_credentials", lambda content: content)
        keyed.add()
    keyed.run(expect=3)
    assert "Nothing to amend" in keyed("add", "entry", "--amends", "1", "--reason", "none", expect=2).err
    with_settings(keyed, anthropic_key(1), lift=1)
    keyed("add", "entry", "--amends", "1", "--reason", "more")
    shown = keyed("diff", "1").out
    assert "+export UP=1" in shown and "sk-" not in shown


def test_attachments_with_a_key_stay_local_and_the_note_is_recorded(lab):
    lab.write("debug.log", f"sent {KEY}")
    duckdb.sql(f"COPY (SELECT ['{KEY}'] AS turns) TO '{lab.root}/rows.parquet' (COMPRESSION zstd)")
    (lab.root / "old.log.gz").write_bytes(gzip.compress(KEY.encode() * 9))
    (lab.root / "wide.log").write_text(KEY, encoding="utf-16")
    names = ("debug.log", "rows.parquet", "old.log.gz", "wide.log")
    said = lab("add", "note", "See these.", *(f"--attach={name}" for name in names)).err
    assert all(f"{name} holds an API key" in said for name in names)
    assert git_holds(lab, "See these.") and not lab.git("ls-files", "artifacts/shared")


def test_a_table_with_a_key_stays_local_and_the_verdict_is_reached(lab, monkeypatch):
    monkeypatch.setenv("ECHO", KEY)
    lab.edit("score.py", 'f"p{prompt},', "f\"p{prompt} {os.environ['ECHO']},")
    lab.add()
    ran = lab.run(expect=3)
    assert "in its column prompt" in ran.err and KEY not in ran.text
    assert not lab.git("ls-files", "*.parquet") and not git_holds(lab, KEY)
    lab("verify", "--recompute")


@pytest.mark.slow
def test_a_key_in_a_groups_label_holds_back_its_estimate_until_the_plan_is_mended(lab, monkeypatch):
    monkeypatch.setenv("ECHO", KEY)
    lab.edit("score.py", "an undeclared reply", "{os.environ['ECHO']}")
    lab.plan("{prompt: text, score: number}", "{prompt: text, score: number, reply: text}")
    lab.plan("estimates:", "estimates:\n  replies: {from: scores, mean: score, by: [reply]}")
    lab.add()
    ran = lab.run(expect=None)
    assert "a group's label holds an API key" in ran.err and KEY not in ran.text
    assert not git_holds(lab, KEY)
    lab.plan(", by: [reply]", "")
    lab("add", "entry", "--amends", "1", "--reason", "no groups")
    assert "warm_enough" in lab.run(expect=3).out and not git_holds(lab, KEY)


@pytest.mark.slow
@pytest.mark.parametrize("value", ["plain-words-1234", HEX[:32]])
def test_what_a_variable_gave_away_is_still_held_back_without_that_variable(lab, value):
    lab.edit("score.py", "an undeclared reply", "{os.environ['SERVICE_TOKEN']}")
    lab.plan("{prompt: text, score: number}", "{prompt: text, score: number, reply: text}")
    lab.plan("estimates:", "estimates:\n  replies: {from: scores, mean: score, by: [reply]}")
    lab.add()
    assert "label holds the value of $SERVICE_TOKEN" in lab.run(expect=None, SERVICE_TOKEN=value).err
    assert "label holds a secret that an earlier command found" in lab.run(expect=None).err
    lab.plan(", by: [reply]", "")
    lab.amend()
    lab.run(expect=3)
    assert not lab.git("ls-files", "*.parquet") and not git_holds(lab, value)


def test_a_file_that_was_withheld_is_shared_once_its_marker_is_deleted(lab, monkeypatch):
    lab.write("debug.log", "sent plain-words-1234")
    monkeypatch.setenv("SERVICE_TOKEN", "plain-words-1234")
    lab("add", "note", "First.", "--attach=debug.log")
    monkeypatch.delenv("SERVICE_TOKEN")
    said = lab("add", "note", "Second.", "--attach=debug.log").err
    assert not git_holds(lab, "plain-words")
    [marker] = lab.root.glob("artifacts/local/withheld/*")
    assert f"delete {marker.relative_to(lab.root)}" in said
    marker.unlink()
    lab("add", "note", "Third.", "--attach=debug.log")
    assert git_holds(lab, "plain-words")


def test_a_key_in_an_undeclared_column_is_masked_in_diagnostics(lab, monkeypatch):
    monkeypatch.setenv("ECHO", KEY)
    lab.edit("score.py", "an undeclared reply", "my key is {os.environ['ECHO']}")
    lab.add()
    lab.run(expect=3)
    shown = lab("audit", "--diagnostics", "--json").out
    assert f"my key is {MASK}" in shown and KEY[:30] not in shown


def test_a_key_in_a_units_label_is_masked_in_diagnostics(lab):
    lab.edit("score.py", 'f"p{prompt},', "f\"p{prompt} {os.environ['ECHO']},")
    lab.add()
    lab.run(expect=3, ECHO=KEY)
    shown = lab("audit", "--diagnostics").out
    assert MASK in shown and KEY[:30] not in shown


def test_a_key_is_masked_before_a_bad_value_is_cut_short(lab):
    lab.plan("{prompt: text, score: number}", "{prompt: text, score: number, reply: number}")
    lab.edit("score.py", "an undeclared reply", "{os.environ['SERVICE_TOKEN']}")
    lab.add()
    said = lab.run(expect=None, SERVICE_TOKEN=noise(200)).text
    assert f"reply is '{MASK}'" in said and noise(200)[:20] not in said


def test_a_key_in_a_log_or_a_files_name_is_masked_and_the_run_is_recorded(lab, monkeypatch):
    monkeypatch.setenv("ECHO", KEY)
    lab.edit("score.py", "rng =", "print('sending', os.environ['ECHO'])\nrng =")
    lab.add()
    lab.write(f"{KEY}.txt", "")
    assert f"sending {MASK}" in lab.run(expect=1, EXIT=1).err
    assert git_holds(lab, f"{MASK}.txt") and not git_holds(lab, KEY)
    lab("verify")


def test_a_key_added_to_a_file_whose_commit_is_pending_is_not_committed(lab):
    (lab.root / ".git" / "refs" / "heads" / f"{lab.git('branch', '--show-current').strip()}.lock").touch()
    with pytest.MonkeyPatch.context() as impatient:
        impatient.setattr("prereg.ledger.git.committing._INDEX_LOCK_PATIENCE_S", 0)
        assert "could not commit" in lab.add().err
    next((lab.root / ".git" / "refs" / "heads").glob("*.lock")).unlink()
    lab.write("effects.py", f"LIFT = 0.05  # {KEY}")
    lab("add", "note", "Later.")
    assert git_holds(lab, "Later.") and not git_holds(lab, KEY)


@pytest.mark.slow
def test_a_closed_pipe_does_not_stop_an_amendment(failed):
    failed.edit("effects.py", "0.05", "0.5")
    reading, writing = os.pipe()
    os.close(reading)
    process = failed.start(
        "add", "entry", "--amends", "1", "--reason", "more", stdout=writing, stderr=writing
    )
    os.close(writing)
    assert process.wait() == 0
    assert [row["entry"] for row in failed("log", "--json").json] == ["1", "2"]


@pytest.mark.parametrize("line", [f'SERVICE = {{"key": "{noise(32)}"}}', f'SERVICE = "{in_base64(KEY)}"'])
def test_code_with_a_key_under_a_bare_name_or_in_base64_stays_local(lab, line):
    lab.write("effects.py", f"LIFT = 0.05\n{line}\n")
    assert "on line 2, so it stays on this machine" in lab.add().err
    assert not git_holds(lab, line)
