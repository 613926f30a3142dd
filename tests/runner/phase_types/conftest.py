"""A study that has the sample plug-in installed."""

import sys

import pytest
from sample_plugin import PLAN, REPLIES, forget, install


@pytest.fixture
def study(lab, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    lab.plugin = install(tmp_path / "site", monkeypatch)
    lab.write("plan.yaml", PLAN)
    lab.write("replies.csv", REPLIES)
    yield lab
    forget()
