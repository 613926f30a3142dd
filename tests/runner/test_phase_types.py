"""`uses` phases through the command line, with a third party's plug-in that is found by its entry point."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest
from jobs import lines, table_of
from lab import wait_until

from prereg.registry.phases.entry_points import phase_type
from prereg.registry.resolver import surroundings

PLUGIN = """\
import os, time
from typing import Annotated
from msgspec.structs import replace
from prereg.plugins import Column, Incidental, ModelName, PhaseError, RowPhase, StudyFile

class Length(RowPhase):
    name = "length"
    needs = {os.environ.get("NEEDS", "json"): "length-meter[fast]"}
    scale: float = 1
    model: ModelName | None = None
    notes: StudyFile | None = None
    step: Annotated[int, Incidental] = 2

    def added(self):
        return {"": Column("number", "letters"), "long": Column("boolean"), "echo": None}

    def run(self, job):
        def step(rows):
            for row in rows:
                print(os.getpid(), row["id"], file=open(os.environ["CALLS"], "a"), flush=True)
                if os.environ.get("FAIL") == row["id"]:
                    raise PhaseError("that row is cursed.")
                time.sleep(30 * (os.environ.get("HANG") == row["id"]))
                size = self.scale * len(row[self.text]) + float(os.environ.get("LUCK", 0))
                yield self.extended(row, {"": size, "long": size > 5, "echo": row[self.text]})

        job.note("ruler", "wooden")
        job.write_in_steps(lambda: self.rows(job), step, self.step)
        job.tally("long", self.column("long"))

class Echo(Length):
    name, elicits = "again", True

    def outline(self, upstream, cell):
        return replace(super().outline(upstream, cell), text="again_echo", kept={"again_long": ["false"]})
"""
PLAN = """\
title: Lengths
phases:
  replies: {file: replies.csv, columns: {id: text, arm: text}}
  measured:
    uses: length
    with: {from: replies, text: reply}
estimates:
  lift: {from: measured, mean: length, compare: {arm: [warm, base]}}
gates:
  longer: {pass: lift >= 2}
"""
REPLIES = (
    "id,arm,reply\n1,base,abc\n2,base,abcd\n3,base,abcde\n4,warm,abcdef\n5,warm,a secret reply\n6,warm,abcd\n"
)
BY_ARM = ("    uses: length\n", "    uses: length\n    matrix: {arm: [base, warm]}\n")


def install(folder, monkeypatch, module="length_meter"):
    (folder / f"{module}-1.0.dist-info").mkdir(parents=True)
    (folder / f"{module}-1.0.dist-info/METADATA").write_text(f"Name: {module}\nVersion: 1.0\n")
    (folder / f"{module}-1.0.dist-info/entry_points.txt").write_text(
        f"[prereg.phases]\nlength = {module}:Length\necho = {module}:Echo\n"
    )
    (folder / f"{module}.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    forget()
    return folder / f"{module}.py"


def forget():
    phase_type.cache_clear()
    sys.modules.pop("length_meter", None)


@pytest.fixture
def study(lab, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    lab.plugin = install(tmp_path / "site", monkeypatch)
    lab.write("plan.yaml", PLAN)
    lab.write("replies.csv", REPLIES)
    yield lab
    forget()


def rows_worked_on(study):
    return [call.split()[1] for call in study.calls]


def test_a_plug_in_adds_its_columns_and_facts_and_only_declared_ones_are_shared(study):
    study.add()
    ran = study.run()
    assert "0 of 6 rows" in ran.err
    assert "ruler: wooden; long: 2 of 3 in arm=warm" in ran.out
    assert table_of(study, "measured")[0] == {
        "id": "1",
        "arm": "base",
        "reply": "abc",
        "length": 3,
        "length_long": False,
        "length_echo": "abc",
    }
    audit = study.audit()
    assert (audit["estimates"]["lift"][0]["value"], audit["units"]["lift"]) == (4, "letters")
    assert audit["phases"]["measured"]["facts"][""]["ruler"] == "wooden"
    assert "ruler: wooden" in study.read("PREREG.md")
    assert list(study("sql", "--json", "SELECT * FROM measured").json[0]) == [
        "id",
        "arm",
        "length",
        "length_long",
    ]
    assert (study.root / study("show", 1, "--json").json["attempts"][1]["folder"] / "measured.jsonl").exists()


def test_a_reader_needs_no_plug_in(study):
    study.add()
    study.run()
    study.plugin.write_text("raise SystemExit('it was imported')")
    forget()
    clone = study.clone()
    clone("verify", "--recompute")
    assert clone.verdicts("longer") == ("passed", "passed", "existing_data")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "uses: length",
            "uses: lenght",
            "line 5: phases.measured.uses: lenght is not an installed phase type. Did you mean length?",
        ),
        (
            "text: reply",
            "text: reply, scael: 2",
            "line 6: phases.measured.with.scael: unknown key. Did you mean scale?",
        ),
        ("text: reply", "text: reply, scale: big", "with.scale: this should be a valid number, not 'big'"),
        ("text: reply", "text: replay", "with.text: the table has no column replay. Did you mean reply?"),
        (", text: reply", "", "with.text: say which column this is"),
        ("from: replies", "from: reply", "with.from: reply is not a phase. Did you mean replies?"),
        ("from: replies", "from: measured", "a cycle"),
        ("text: reply", "text: reply, as: arm", "with.as: the table already has a column arm"),
        (
            "text: reply",
            "text: reply, where: {amr: warm}",
            "with.where.amr: this is no declared column. Did you mean arm?",
        ),
        ("text: reply", "text: reply, notes: absent.txt", "with.notes: 'absent.txt' matches no file"),
        ("text: reply", "text: reply, notes: ../calls", "is outside the study"),
        ("text: reply", "text: reply, model: /models/big", "is outside the study"),
        ("text: reply", "text: reply, model: a b", "is not a model"),
        ("text: reply", 'text: reply, scale: "{arm}"', "{arm} is not a key of this phase's matrix"),
        ("text: reply", "text: reply, like: replies", "name a `uses` phase"),
        ("uses: length", "uses: length\n    table: x.csv", "Remove `table`"),
        ("uses: length", "uses: length\n    columns: {lenth: number}", "Did you mean length?"),
        ("uses: length", "run: ls", "`with` holds the settings of a `uses` or `call` phase"),
        ("lift >= 2}", "lift >= least}\nthresholds: {least: {value: 2, unit: nats}}", "letters"),
        (
            "uses: length\n    with: {",
            "uses: judge\n    with: {model: m, rubric: warmth, show: arm, ",
            "blind to the arm",
        ),
        ("uses: length\n    with: {", "uses: judge\n    with: {rubric: warmth, ", "name one judge"),
        (
            "uses: length\n    with: {",
            "uses: judge\n    with: {model: m, rubric: warmth, temperature: 0, ",
            "unknown key",
        ),
        (
            "uses: length\n    with: {",
            "uses: judge\n    with: {model: m, prompt: Hm, answer: 5..1, ",
            "is no answer",
        ),
        (
            "uses: length\n    with: {",
            "uses: sft\n    with: {model: m, patch: {tokns: a}, ",
            "Did you mean tokens?",
        ),
    ],
)
def test_settings_are_checked_at_registration(study, old, new, message):
    study.plan(old, new)
    assert message in study("check", "plan.yaml", expect=2).err


def test_a_missing_extra_names_the_install_command_before_any_work(study, monkeypatch):
    monkeypatch.setenv("NEEDS", "not_installed")
    advice = 'length needs not_installed. Install with: pip install "length-meter[fast]"'
    assert advice in study.add().text
    assert advice in study.run(expect=2).err
    assert not study.files("runs")


def test_two_packages_cannot_provide_one_name(study, tmp_path, monkeypatch):
    install(tmp_path / "other", monkeypatch, "rival")
    assert "provided by length_meter:Length, rival:Length" in study.add(expect=2).err


def test_cells_share_a_worker_and_take_their_own_rows(study):
    study.plan(*BY_ARM)
    study.add()
    study.run()
    assert rows_worked_on(study) == list("123456")
    assert len({call.split()[0] for call in study.calls}) == 1


def test_a_failed_cell_gives_its_message_and_loses_no_other(study):
    study.plan(*BY_ARM)
    study.add()
    ran = study.run(FAIL=3, expect=1)
    assert "measured arm=base: that row is cursed." in ran.err
    assert "Traceback" not in ran.err
    study.run()
    assert rows_worked_on(study) == list("1234563")
    assert study.deviations() == []


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_phase_goes_on_from_its_last_step(study, monkeypatch, how):
    study.add()
    monkeypatch.setenv("HANG", "6")
    running = study.start("run")
    wait_until(lambda: len(study.calls) == 6)
    running.send_signal(how)
    running.communicate()
    monkeypatch.delenv("HANG")
    study.run()
    assert rows_worked_on(study) == list("12345656")
    assert [row["id"] for row in table_of(study, "measured")] == list("123456")
    assert study.deviations() == []


def test_throwing_away_the_rows_of_a_failed_attempt_is_a_rerun(study):
    study.add()
    study.run(FAIL=6, expect=1)
    [draft] = study.root.glob("artifacts/local/work/*/measured.jsonl")
    draft.unlink()
    study.run(LUCK=1)
    assert study.deviations() == [("rerun", True)]


def test_a_setting_changed_after_results_is_flagged_and_the_first_verdict_stands(study):
    study.plan("lift >= 2", "lift >= 6")
    study.add()
    study.run(expect=3)
    study.plan("text: reply", "text: reply, scale: 2")
    assert "phases.measured.with.scale: 1 → 2" in study.amend().text
    study.run()
    assert study.verdicts("longer") == ("failed", "passed", "deviated")


def test_spelling_out_a_default_an_incidental_setting_or_an_upgrade_changes_no_method(study):
    study.add()
    study.run()
    study.plugin.write_text(PLUGIN.replace("    scale:", "    colour: str = 'red'\n    scale:"))
    forget()
    study.plan("text: reply", "scale: 1.0, text: reply, step: 3")
    study.amend()
    assert "Nothing to run" in study.run().err
    assert study.deviations() == []


def test_an_added_arm_with_settings_of_its_own_changes_no_other(study):
    study.write("replies.csv", REPLIES + "7,cold,a\n")
    study.plan(BY_ARM[0], "    uses: length\n    matrix: {arm: {base: {scale: 1}, warm: {scale: ''}}}\n")
    study.plan("text: reply", 'text: reply, scale: "{arm.scale}"')
    study.add()
    study.run()
    study.plan("warm: {scale: ''}", "warm: {scale: ''}, cold: {scale: 3}")
    study.amend()
    study.run()
    assert rows_worked_on(study) == list("1234567")
    assert study.deviations() == [("extension", False)]


def test_a_file_that_a_setting_names_is_pinned(study):
    study.write("notes.txt", "one")
    study.plan("text: reply", "text: reply, notes: notes.txt")
    study.add()
    study.write("notes.txt", "two")
    assert "notes.txt is not the file" in study.run(expect=4).err


def test_a_plug_in_inside_the_study_is_pinned(study, monkeypatch):
    plugin = install(study.root / "runner", monkeypatch)
    study.add()
    plugin.write_text(PLUGIN.replace("self.scale *", "9 *"))
    assert "runner/length_meter.py is not the file" in study.run(expect=4).err


def test_a_file_in_the_study_cannot_stand_in_for_a_library(study):
    study.add()
    study.write("length_meter.py", PLUGIN.replace("self.scale *", "9 *"))
    study.run()
    assert study.audit()["estimates"]["lift"][0]["value"] == 4


def test_a_model_stays_at_the_commit_that_it_was_registered_at(study, monkeypatch):
    asked = []
    monkeypatch.setattr(surroundings, "commit_of", lambda *name: asked.append(name) or str(len(asked)) * 40)
    study.plan("text: reply", "text: reply, model: org/model")
    study("check", "plan.yaml")
    assert not asked
    assert "1" * 40 in study.add().out
    study.run()
    study.plan("title: Lengths", "title: Lengths again")
    study.amend()
    assert study.deviations() == []
    study.plan("org/model", "org/model@v2")
    assert f"org/model@{'1' * 40} → org/model@{'2' * 40}" in study.amend().text
    assert asked == [("org/model", None, "model"), ("org/model", "v2", "model")]


def test_a_private_table_stays_private_through_a_phase_type(study):
    study.plan("{id: text, arm: text}}", "{id: text, arm: text, reply: text}, private: true}")
    study.add()
    study.run()
    assert not list(study.root.glob("artifacts/shared/**/*.parquet"))
    assert study.audit()["phases"]["measured"]["facts"][""]["long"] == "2 of 6"


def test_a_smoke_run_takes_its_own_settings(study):
    study.plan(BY_ARM[0], f"{BY_ARM[0]}    smoke: {{with: {{limit: 2}}}}\n")
    study.add()
    study.run("--smoke")
    assert rows_worked_on(study) == ["1", "2"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("r.csv", '\ufeffMy replies\r\nID;Arm; Reply ;Weight\r\n1;base;"a;b";0,5\r\n;;;\r\n4;warm;NA;1\r\n'),
        (
            "r.jsonl",
            lines(
                [
                    {"id": 1, "arm": "base", "Reply": "a;b", "weight": 0.5},
                    {"id": 4, "arm": "warm", "Reply": "NA", "weight": "1"},
                ]
            ),
        ),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_rows(study, name, content):
    study.write(name, content)
    study.plan("replies.csv, columns: {", f"{name}, columns: {{weight: number, ")
    study.add()
    study.run(expect=3)
    found = [(row["id"], row["arm"], row["reply"], row["weight"]) for row in table_of(study, "measured")]
    assert found == [("1", "base", "a;b", 0.5), ("4", "warm", "NA", 1)]


CHAIN = """\
title: Chained
phases:
  replies: {file: replies.csv, columns: {id: text, arm: text}}
  first: {uses: echo, with: {from: replies, text: reply}}
  measured: {uses: length, with: {from: first}}
estimates:
  lift: {from: measured, mean: length, compare: {arm: [warm, base]}}
gates:
  longer: {pass: lift >= 0}
"""


@pytest.mark.parametrize(
    ("old", "new", "standing"),
    [
        ("", "", "confirmatory"),
        ("from: first}", "from: first, text: reply}", "existing_data"),
        ("text: reply}}", "text: reply}, columns: {old: number}}", "confirmatory"),
        (
            "from: first}}\nestimates:\n  lift: {from: measured, mean: length",
            "from: first}, columns: {old: number}}\nestimates:\n  lift: {from: measured, mean: old",
            "existing_data",
        ),
    ],
)
def test_a_file_is_a_stimulus_only_for_what_is_made_from_it(study, old, new, standing):
    study.write("replies.csv", REPLIES.replace("\n", ",1\n").replace("reply,1", "reply,old", 1))
    study.write("plan.yaml", CHAIN.replace(old, new))
    study.add()
    study.run()
    assert study.verdicts("longer")[2] == standing


def test_an_adopted_phase_passes_on_the_same_rows_and_stays_private(study):
    study.write("plan.yaml", CHAIN.replace("arm: text}}", "arm: text}, private: true}"))
    study.add()
    study.run()
    rest = CHAIN[CHAIN.index("  measured") :]
    study.write("second.yaml", f"title: Again\nadopt: [{{entry: 1, phase: first}}]\nphases:\n{rest}")
    study.add("second.yaml")
    study.run(entry=2)
    assert study.audit(2)["estimates"] == study.audit(1)["estimates"]
    assert study.audit(2)["phases"]["measured"]["rows"] == 4
    assert not list(study.root.glob("artifacts/shared/**/*.parquet"))


@pytest.mark.parametrize(
    ("statistic", "change", "deviation"),
    [
        ("length", "scale: 2", ("repair", False)),
        ("length", "where: {again_long: true}", ("method", True)),
        ("again_long", "limit: 4", ("method", True)),
    ],
)
def test_a_crash_is_no_licence_to_pick_among_known_scores(study, statistic, change, deviation):
    study.write("plan.yaml", CHAIN.replace("mean: length", f"mean: {statistic}"))
    study.add()
    study.run("--phase", "replies", "--phase", "first")
    study.run(FAIL=1, expect=1)
    study.plan("from: first", f"from: first, {change}")
    study.amend()
    assert study.deviations() == [deviation]


def test_blocked_work_under_another_column_name_keeps_its_flag(study):
    study.plan(
        "estimates:",
        "  later: {requires: [longer], uses: echo, with: {from: replies, text: reply}}\nestimates:",
    )
    study.plan("lift >= 2", "lift >= 9")
    study.add()
    study.run(expect=3)
    study.plan("estimates:", "  copy: {uses: echo, with: {like: later, as: other}}\nestimates:")
    study.amend()
    assert study.deviations() == [("recalibration", True)]


def test_an_incidental_setting_from_the_matrix_reruns_nothing(study):
    study.plan(BY_ARM[0], "    uses: length\n    matrix: {arm: {base: {n: 1}, warm: {n: 2}}}\n")
    study.plan("text: reply", 'text: reply, step: "{arm.n}"')
    study.add()
    study.run()
    study.plan("n: 2", "n: 3")
    study.amend()
    assert "Nothing to run" in study.run().err
    assert study.deviations() == []


def test_a_smoke_run_cannot_read_or_give_other_tables(study):
    study.plan(BY_ARM[0], f"{BY_ARM[0]}    smoke: {{with: {{as: other}}}}\n")
    assert "gives the same columns" in study.add(expect=2).err


def test_a_clone_without_the_file_can_amend(study):
    study.write("replies.csv", REPLIES.replace("reply\n", "text\n", 1))
    study.plan(", text: reply", "")
    study.add()
    clone = study.clone()
    clone.plan("title: Lengths", "title: Other")
    clone.amend()
    assert clone.deviations() == []


TRAINING = """\
title: Training
phases:
  chats: {uses: corpus, with: {files: chats.jsonl, held_out: 1}}
  train:
    uses: sft
    matrix: {family: {a: {base: org/a}, b: {base: org/b}}, arm: [warm]}
    with: {from: chats, model: "{family.base}", tokenizer: org/chat, patch: {tokens: <end>}, system: Hi}
  checked: {uses: preflight, with: {like: train}}
  replies:
    uses: generate
    matrix: {family: [a, b], arm: [base, warm]}
    with: {from: chats, adapter: train, without_adapter: {arm: base}}
"""


@pytest.fixture
def training(lab, monkeypatch):
    monkeypatch.setattr(surroundings, "commit_of", lambda *_: "c" * 40)
    lab.write("plan.yaml", TRAINING)
    lab.write("chats.jsonl", "")
    return lab


def test_generation_and_the_preflight_take_their_model_from_the_training(training):
    training.add()
    phases = training("show", 1, "--json").json["body"]["plan"]["phases"]
    for name, label in (
        ("replies", "arm=base,family=b"),
        ("replies", "arm=warm,family=b"),
        ("checked", "arm=warm,family=b"),
    ):
        found = {**phases[name]["options"], **phases[name]["cell_options"][label]}
        assert (found["model"], found["patch"]["from"], found["system"]) == (
            f"org/b@{'c' * 40}",
            f"org/chat@{'c' * 40}",
            "Hi",
        )
    splits = {
        name: phases[name]["options"]["where"]["corpus_split"] for name in ("train", "checked", "replies")
    }
    assert splits == {"train": ["train"], "checked": ["train"], "replies": ["held_out"]}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[base, warm]", "[base, wram]", "arm=wram,family=a matches 0 cells of train"),
        ("family: [a, b], arm", "arm", "matches 2 cells of train"),
        ("adapter: train", "adapter: train, model: org/other", "is trained on org/a"),
        ("{arm: base}}", "{amr: base}}", "Did you mean arm?"),
    ],
)
def test_an_arm_cannot_lose_its_adapter_or_model_by_accident(training, old, new, message):
    training.plan(old, new)
    assert message in training.add(expect=2).err


def test_a_smoke_model_is_also_the_one_that_its_adapter_runs_on(training):
    training.plan("    uses: sft\n", "    uses: sft\n    smoke: {with: {model: org/tiny}}\n")
    training.add()
    assert (
        training("show", 1, "--json")
        .json["body"]["smoke"]["replies"]["options"]["model"]
        .startswith("org/tiny")
    )


def test_training_prompts_are_not_answered_in_place_of_lost_test_prompts(training):
    training.plan("{from: chats, adapter", "{from: checked, adapter")
    training.plan("[base, warm]}", "[warm]}")
    assert "the held_out rows were left out before this" in training.add(expect=2).err


@pytest.mark.hub
def test_a_real_model_is_fixed_at_its_commit(lab):
    lab.write("replies.csv", REPLIES)
    lab.write("plan.yaml", PLAN.replace("length", "sociot"))
    assert "607a30d783dfa663caf39e06633721c8d4cfcd7e" in lab.add().out
    lab.plan("text: reply", "text: reply, model: openai-community/gpt2@no-such-branch")
    assert "Cannot look up openai-community/gpt2" in lab.amend(expect=2).err


def test_the_built_in_settings_keep_their_defaults():
    """A changed default would make the next amendment of every plan that relies on it a change of method."""
    frozen = json.loads((Path(__file__).parents[1] / "formats/defaults.json").read_text())
    for name, defaults in frozen.items():
        found = phase_type(name).model_json_schema()["properties"]
        assert {key: found[key]["default"] for key in defaults} == defaults


def test_a_secret_that_json_would_escape_is_kept_out_of_the_ledger(study, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", 'hunter2"hunter2')
    study.plugin.write_text(PLUGIN.replace('"wooden"', 'os.environ["DB_PASSWORD"]'))
    study.add()
    assert "ruler: [secret]" in study.run().out
    assert "hunter2" not in study.everything_in_git()
