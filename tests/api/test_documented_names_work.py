"""Every name and keyword that the manual has promised to programs is still there.

The lists are written out, so that taking a name out of the manual does not take it out of this test.
"""

import inspect
import pkgutil
import re
from importlib.metadata import entry_points
from pathlib import Path

import pytest

import prereg
from prereg import plugins
from prereg.api.reports import Report

ERRORS = ["UsageError", "PlanError", "TableError", "PhaseError", "IntegrityError", "GateError"]

# Each callable, with the keywords that the manual gives it.
CALLS = {
    "prereg:Assumptions": "",
    "prereg:Filing": "series attach sealing",
    "prereg:Sealing": "key timestamp",
    "prereg:Study": "folder",
    "prereg:Trust": "checkpoints against signers authority",
    "prereg:Watcher": "",
    "prereg:demo": "folder",
    "prereg:init": "folder template table",
    "prereg:plan_schema": "",
    "prereg:power": "plan assumptions",
    "prereg:require_gate": "entry cell study",
    "prereg:Study.add_deviation": "reason entry filing",
    "prereg:Study.add_entry": "plan amends reason filing",
    "prereg:Study.add_note": "text entry filing",
    "prereg:Study.add_override": "gate reason entry filing",
    "prereg:Study.add_stop": "reason entry filing",
    "prereg:Study.add_void": "phase reason entry filing",
    "prereg:Study.artifacts": "entry",
    "prereg:Study.audit": "entry trust",
    "prereg:Study.audits": "",
    "prereg:Study.check": "plan",
    "prereg:Study.checkpoint": "",
    "prereg:Study.diff": "before after",
    "prereg:Study.dry_run": "entry",
    "prereg:Study.export_artifacts": "wanted folder",
    "prereg:Study.gate": "name entry cell",
    "prereg:Study.import_artifacts": "wanted folder",
    "prereg:Study.log": "",
    "prereg:Study.outputs": "phase entry",
    "prereg:Study.preview_entry": "plan amends reason keep proof",
    "prereg:Study.report": "entry trust",
    "prereg:Study.run": "entry phases cell rerun reason smoke jobs executor sealing",
    "prereg:Study.seal": "entries sealing",
    "prereg:Study.show": "entry",
    "prereg:Study.sql": "query entry",
    "prereg:Study.table": "name entry",
    "prereg:Study.verify": "recompute trust",
    "prereg.call:main": "",
    "prereg.llm.fingerprint:fingerprint": "examples modules",
    "prereg.plugins:Job.folders": "phase",
    "prereg.plugins:Job.note": "key value",
    "prereg.plugins:Job.rows": "phase",
    "prereg.plugins:Job.tally": "key column",
    "prereg.plugins:Job.write": "rows",
    "prereg.plugins:Job.write_in_steps": "items step",
    "prereg.plugins:PhaseType.cost": "job",
    "prereg.plugins:SettingError": "key message",
}

ATTRIBUTES = [
    (prereg.Added, "entry hash"),
    (prereg.Audit, "gates is_flagged"),
    (prereg.GateAnswer, "__bool__"),
    (prereg.Outcome, "exit_code audit __bool__"),
    (prereg.Rows, "to_pandas to_arrow to_csv __len__ __iter__ __arrow_c_stream__"),
    (Report, "render save save_figures"),
    (plugins, "Column Outline StudyFile ModelName DatasetName PhaseName Incidental PhaseError TableError"),
    (plugins.PhaseType, "outline run needs caps elicits"),
    (plugins.RowPhase, "added rows extended"),
]


@pytest.mark.parametrize("name", CALLS)
def test_a_documented_call_takes_its_documented_keywords(name):
    parameters = inspect.signature(pkgutil.resolve_name(name)).parameters
    assert [keyword for keyword in CALLS[name].split() if keyword not in parameters] == []


@pytest.mark.parametrize(("owner", "names"), ATTRIBUTES, ids=[owner.__name__ for owner, _ in ATTRIBUTES])
def test_a_documented_class_or_module_has_its_documented_attributes(owner, names):
    assert [name for name in names.split() if not hasattr(owner, name)] == []


def test_the_reference_gives_each_call_with_all_its_parameters():
    page = (Path(__file__).parents[2] / "docs/reference/api.md").read_text()
    documented = {
        name: re.findall(r"\w+", parameters) for name, parameters in re.findall(r"(\w+)\(([\w=, ]*)\)`", page)
    }
    calls = dict(inspect.getmembers(prereg.Study, inspect.isfunction))
    calls |= inspect.getmembers(Report, inspect.isfunction)
    for name in "Study init demo require_gate power plan_schema Filing Sealing Trust".split():  # noqa: SIM905
        calls[name] = getattr(prereg, name)
    actual = {}
    for name, call in calls.items():
        if not name.startswith("_"):
            actual[name] = [key for key in inspect.signature(call).parameters if key != "self"]
    assert {name: keys for name, keys in actual.items() if documented.get(name) != keys} == {}


@pytest.mark.parametrize("name", ERRORS)
def test_a_documented_error_is_a_prereg_error_with_an_exit_code(name):
    error = getattr(prereg, name)
    assert issubclass(error, prereg.PreregError)
    assert error.exit_code > 0


def test_the_built_in_phase_types_load_through_the_documented_entry_point_group():
    built_in = [point for point in entry_points(group="prereg.phases") if point.module.startswith("prereg.")]
    assert {"sft", "judge", "sociot"} <= {point.name for point in built_in}
    for point in built_in:
        assert issubclass(point.load(), plugins.PhaseType)
