"""No option, order of commands or bad evidence starts a phase behind a gate that has not passed."""

import subprocess
import sys

import duckdb
import pytest
from cases import slow_except
from lab import FILE_PLAN

GOOD = "arm,prompt,score\nbase,a,0\nbase,b,0.1\nwarm,a,1\nwarm,b,1.2\n"
DATABASE = "registry/prereg.duckdb"


def database_verdicts(lab):
    with duckdb.connect(str(lab.root / DATABASE), read_only=True) as connection:
        return connection.execute("select entry, gate, verdict from gates").fetchall()


def test_a_failed_gate_blocks_keeps_its_output_and_is_recorded_twice(failed):
    assert failed.calls == ["scores base", "scores warm"]
    assert failed.states() == {"scores": "done", "probe": "blocked"}
    assert failed.verdicts("H1") == ("untested", "untested", "confirmatory")
    assert database_verdicts(failed) == [("1", "warm_enough", "failed")]
    assert [record["verdict"] for record in failed.records("verdict")] == ["failed"]
    assert len(list((failed.root / "artifacts/local/outputs").rglob("scores.csv"))) == 2
    failed("gate", "warm_enough", expect=3)


def test_a_passed_gate_lets_work_go_on(passed):
    assert passed.calls[-1] == "probe"
    assert passed.verdicts("H1") == ("supported", "supported", "confirmatory")
    passed("gate", "--entry", 1, "warm_enough")
    passed("audit", "--strict")


@pytest.mark.parametrize(
    "rule",
    slow_except(
        ["lift >= min_lift", "not lift < min_lift", "lift != 0", "lift.n < 99"], "not lift < min_lift"
    ),
)
@pytest.mark.parametrize(
    "table",
    [GOOD.replace("1.2", bad) for bad in ("NaN", "inf", "", "#N/A")]
    + ["arm,prompt,score\n", "arm,prompt,score\nwarm,a,1\nwarm,b,1.2\n", GOOD + ",c,5\n"],
    ids=["nan", "inf", "blank", "n/a", "empty", "no arm", "no label"],
)
def test_missing_empty_or_non_finite_evidence_never_passes(lab, table, rule):
    lab.write("plan.yaml", FILE_PLAN.replace("lift >= min_lift", rule))
    lab.write("scores.csv", table)
    lab.add()
    lab.run(expect=3)
    assert (lab.verdicts("warm_enough")[1], lab.calls) == ("undecidable", [])


def test_a_missing_group_leaves_the_gate_shut(lab):
    lab.write(
        "plan.yaml",
        FILE_PLAN.replace("cluster: [prompt]", "by: [prompt]").replace(
            "pass: lift >= min_lift", "pass: all(lift >= min_lift)"
        ),
    )
    lab.write("scores.csv", GOOD)
    assert "does not list" in lab.add(expect=2).err
    lab.plan("  probe:", "    expect: {cells: {prompt: [a, b, c]}}\n  probe:")
    lab.add()
    lab.run(expect=3)
    assert (lab.verdicts("warm_enough")[1], lab.calls) == ("undecidable", [])


def test_a_gate_decided_by_group_lists_its_groups_and_needs_them_all(lab):
    lab.write("plan.yaml", FILE_PLAN.replace("cluster: [prompt]", "by: [prompt]").replace("0.15", "1.05"))
    lab.plan("  probe:", "    expect: {cells: {prompt: [a, b]}}\n  probe:")
    lab.write("scores.csv", GOOD)
    lab.add()
    lab.run(expect=3)
    groups = lab.audit()["gates"]["warm_enough"]["groups"]
    assert [(item["group"], item["current"]) for item in groups] == [
        ({"prompt": "a"}, "failed"),
        ({"prompt": "b"}, "passed"),
    ]


@pytest.mark.parametrize(
    "options", [["--phase", "probe"], ["--rerun", "probe", "--reason", "r", "--phase", "probe"]]
)
def test_starting_from_a_later_phase_skips_no_gate(lab, options):
    lab.add()
    lab.run(*options, expect=3)
    lab("gate", "warm_enough", expect=3)
    assert lab.calls == []
    lab.run(expect=3)
    lab.run(*options, expect=3)
    assert "probe" not in lab.calls


def test_a_gate_is_inherited_by_everything_downstream(lab):
    lab.plan("estimates:", "  later: {requires: [probe], run: python probe.py}\nestimates:")
    lab.add()
    lab.run("--phase", "later", expect=3)
    lab.run(expect=3)
    assert lab.states()["later"] == "blocked"


def test_half_a_matrix_decides_nothing(lab):
    lab.plan("compare: {arm: [warm, base]}, cluster", "where: {arm: warm}, cluster")
    lab.plan("0.15", "0.01")
    lab.add()
    lab.run("--cell", "arm=warm")
    assert (lab.calls, lab.verdicts("warm_enough")[1]) == (["scores warm"], "pending")


@pytest.mark.parametrize("command", [["run"], ["run", "--phase", "probe"], ["gate", "warm_enough"]])
def test_a_hand_edited_database_opens_no_gate_and_is_rebuilt(failed, command):
    with duckdb.connect(str(failed.root / DATABASE)) as connection:
        connection.execute("update gates set verdict = 'passed', open = true")
    failed(*command, expect=3)
    assert "probe" not in failed.calls
    assert database_verdicts(failed) == [("1", "warm_enough", "failed")]


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["edited", "deleted", "garbage", "read", "written"])
def test_a_spoilt_or_locked_database_stops_no_honest_work(lab, fate):
    lab.edit("effects.py", "0.05", "0.3")
    lab.add()
    lab.run("--phase", "scores")
    file, notebook = lab.root / DATABASE, None
    if fate == "edited":
        with duckdb.connect(str(file)) as connection:
            connection.execute("update gates set verdict = 'failed'")
    elif fate == "deleted":
        file.unlink()
    elif fate == "garbage":
        file.write_text("not a database")
    else:
        query = "create table mine as from gates" if fate == "written" else "from gates"
        script = f"import duckdb; c = duckdb.connect({DATABASE!r}, read_only={fate == 'read'})\n"
        script += f"c.execute({query!r}); print(flush=True); input()"
        notebook = subprocess.Popen(
            [sys.executable, "-c", script], cwd=lab.root, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        notebook.stdout.readline()
    lab.run()
    if notebook:
        notebook.communicate(b"\n")
        assert notebook.returncode == 0
    assert lab.calls[-1] == "probe"
    assert database_verdicts(lab) == [("1", "warm_enough", "passed")]


def test_a_failed_gate_exits_3_with_nothing_behind_it_but_a_waiting_phase_wins(lab):
    lab.plan("    requires: [warm_enough]\n", "")
    lab.add()
    lab.run(expect=3)
    assert lab.verdicts("H1")[:2] == ("untested", "untested")
    lab.plan("estimates:", "  late: {file: late.csv, columns: {x: number}}\nestimates:")
    lab.amend()
    lab.run(expect=1)


def test_an_exploratory_gate_goes_on_and_labels_what_follows(lab):
    lab.plan("pass: lift >= min_lift", "pass: lift >= min_lift\n    if_failed: exploratory")
    lab.add()
    lab.run()
    assert lab.verdicts("H1") == ("untested", "supported", "exploratory")
    assert lab.deviations() == []
    lab("gate", "warm_enough")


def test_a_hypothesis_cannot_opt_out_of_the_gate_above_its_own_data(lab):
    lab.plan("    outcomes:", "    requires: []\n    outcomes:")
    lab.add()
    lab.run(expect=3)
    assert lab.verdicts("H1")[:2] == ("untested", "untested")


@pytest.mark.parametrize("label", ["Base", "base.", "ｂａｓｅ"])
def test_rows_with_nearly_an_arms_label_are_not_dropped_in_silence(lab, label):
    lab.write("plan.yaml", FILE_PLAN)
    lab.write("scores.csv", f"{GOOD}{label},c,9\n")
    lab.add()
    assert f"'{label}', which may or may not mean 'base'" in lab.run(expect=3).out
