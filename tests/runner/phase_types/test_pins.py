"""The files, code and models that a phase type uses stay as they were registered."""

import pytest
from sample_plugin import PLAN, PLUGIN, REPLIES, install

from prereg.registry.resolver import surroundings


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


@pytest.mark.slow
def test_a_file_in_the_study_cannot_stand_in_for_a_library(study):
    study.add()
    study.write("length_meter.py", PLUGIN.replace("self.scale *", "9 *"))
    study.run()
    assert study.audit()["estimates"]["lift"][0]["value"] == 4


@pytest.mark.slow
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
    assert study.deviations() == [("wording", False)]
    study.plan("org/model", "org/model@v2")
    assert f"org/model@{'1' * 40} → org/model@{'2' * 40}" in study.amend().text
    assert asked == [("org/model", None, "model"), ("org/model", "v2", "model")]


@pytest.mark.hub
def test_a_real_model_is_fixed_at_its_commit(lab):
    lab.write("replies.csv", REPLIES)
    lab.write("plan.yaml", PLAN.replace("length", "sociot"))
    assert "607a30d783dfa663caf39e06633721c8d4cfcd7e" in lab.add().out
    lab.plan("text: reply", "text: reply, model: openai-community/gpt2@no-such-branch")
    assert "Cannot look up openai-community/gpt2" in lab.amend(expect=2).err
