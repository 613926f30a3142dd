"""The Python API, as a script or a notebook uses it."""

import logging
import subprocess
import sys

import pytest

import prereg


def test_a_study_is_registered_run_and_audited(lab, caplog):
    study = prereg.Study(lab.root)
    entry = study.add_entry("plan.yaml")
    assert study.run(entry, phases="scores", cell={"arm": "warm"})
    assert list(study.outputs("scores")) == ["arm=warm"]
    assert len(study.table("scores")) == 20 and "Only 1 of scores's 2 cells" in caplog.text
    outcome = study.run(1)
    assert (bool(outcome), outcome.exit_code, outcome.audit.hypotheses["H1"].registered) == (
        False,
        3,
        "untested",
    )
    assert ("prereg", logging.WARNING, "Gate warm_enough: failed") in caplog.record_tuples
    assert not study.gate("warm_enough")
    study.add_override(gate="warm_enough", reason="going on")
    assert study.gate("warm_enough") and study.audit(entry).is_flagged and study.verify()
    lab.edit(lab.files("entries")[0], "0.15", "0.01")
    assert not study.verify()


@pytest.mark.slow
def test_tables_come_as_pandas_arrow_or_dicts(passed):
    import pyarrow

    study = prereg.Study(passed.root)
    scores = study.table("scores")
    means = scores.to_pandas().groupby("arm").score.mean()
    assert means["warm"] - means["base"] == pytest.approx(study.audit().estimates["lift"][0].value)
    assert scores.to_arrow().schema.names == pyarrow.table(scores).schema.names == ["arm", "prompt", "score"]
    assert study.table("probe").to_pandas().agreed.dtype == bool
    assert [row["verdict"] for row in study.table("gates")] == ["passed"]
    assert list(study.sql("SELECT count(*) AS n FROM scores")) == [{"n": 40}]


@pytest.mark.parametrize(("name", "message"), [("score", "Did you mean scores"), ("probe", "no results yet")])
def test_a_table_that_is_not_there_is_an_error(failed, name, message):
    with pytest.raises(prereg.UsageError, match=message):
        prereg.Study(failed.root).table(name)


@pytest.mark.slow
def test_an_open_study_sees_what_another_process_adds(failed):
    study = prereg.Study(failed.root)
    assert not study.gate("warm_enough")
    failed.override()
    assert study.gate("warm_enough") and len(study.log()) == 2
    report = study.report()
    study.add_deviation(reason="later")
    assert "later" not in report.render() and "later" in study.report().render("markdown")


@pytest.mark.slow
def test_a_notebook_shows_audits_and_tables_with_text_as_text(failed):
    from IPython.core.formatters import DisplayFormatter

    study = prereg.Study(failed.root)
    study.add_deviation(reason="<script>x</script>")
    for shown in (study.audit(diagnostics=True), study.audits(), study.run(), study.table("deviations")):
        views = DisplayFormatter().format(shown)[0]
        assert "&lt;script&gt;" in views["text/html"] and "<script>" not in views["text/html"]
        assert "<script>x</script>" in views["text/plain"] and "Audit(" not in views["text/plain"]
    assert "<script" not in DisplayFormatter().format(study.report())[0]["text/html"]


@pytest.mark.slow
def test_one_line_stops_a_script_until_the_gate_lets_it_go_on(lab):
    def script():
        code = "import prereg; prereg.require_gate('warm_enough', entry=1); print('trained')"
        return subprocess.run([sys.executable, "-c", code], cwd=lab.root, capture_output=True, text=True)

    def refusal(**given):
        with pytest.raises(prereg.PreregError) as raised:
            prereg.require_gate(**{"name": "warm_enough", "study": lab.root, **given})
        return raised.type, str(raised.value)

    assert refusal()[0] is prereg.UsageError
    lab.add()
    assert refusal()[1].endswith("Next: prereg run --entry 1")
    lab.run(expect=3)
    assert (done := script()).returncode and not done.stdout and "GateError" in done.stderr
    assert "lift >= min_lift" in done.stderr
    assert refusal(name="warm")[0] is refusal(study=lab.root.parent)[0] is prereg.UsageError
    lab.override()
    assert script().stdout == "trained\n"


def test_every_public_name_is_at_the_top():
    assert all(getattr(prereg, name) for name in dir(prereg)) and "Study" in prereg.__all__


@pytest.mark.slow
def test_an_open_study_follows_a_pull_and_a_checkout(passed):
    study, colleague = prereg.Study(passed.root), passed.clone()
    assert study.gate("warm_enough")
    colleague("add", "void", "--phase", "scores", "--reason", "a broken meter")
    passed.git("pull", "-q", colleague.root)
    assert not study.gate("warm_enough") and study.add_note("seen").entry == "3"
    passed.git("checkout", "-qb", "earlier", "HEAD~3")
    assert not study.gate("warm_enough") and study.verify().lacking
    assert study.add_note("back").entry == "4" and not study.verify().lacking


@pytest.mark.slow
@pytest.mark.tools
def test_the_manuals_study_runs_in_a_jupyter_kernel(tmp_path):
    from manual import blocks
    from nbclient import NotebookClient
    from nbformat.v4 import new_code_cell, new_notebook

    script = blocks("docs/how-to/python.md", "python")[1]
    cells = [new_code_cell(code) for code in (script, script, "study.audit()", "study.table('score')")]
    NotebookClient(notebook := new_notebook(cells=cells), allow_errors=True).execute(cwd=tmp_path)
    first, again, [audit], [error] = (cell.outputs for cell in notebook.cells)
    assert [output.output_type for output in (*first, *again)] == ["execute_result"] * 2
    assert "warm_enough" in audit.data["text/html"]
    assert error.traceback == ["UsageError: Entry 1 has no table score. Did you mean scores?"]


def test_a_shut_gates_answer_names_its_entry_though_it_is_false(failed):
    study = prereg.Study(failed.root)
    note = study.add_note("It was off scale.", entry=study.gate("warm_enough"))
    assert study.show(note).body["about"] == "1"
