import json
import os
import pty
import signal

import pytest
from lab import FILE_PLAN, wait_until

SLOW = """\
import os, pathlib, sys, time
work, out = (pathlib.Path(os.environ[name]) for name in ("PREREG_WORK", "PREREG_OUT"))
resumed = (work / "checkpoint").exists()
(work / "checkpoint").touch()
(out / "t.csv").write_text("x\\n1\\n2")
print("training hard")
print("slow", os.getpid(), resumed, file=open(os.environ["CALLS"], "a"), flush=True)
while not resumed and not os.path.exists(os.environ["CALLS"] + ".go"):
    time.sleep(0.02)
(out / "t.csv").write_text("x\\n1\\n2.5\\n3\\n")
"""


@pytest.fixture
def slow(lab):
    lab.write("slow.py", SLOW)
    lab.write(
        "plan.yaml",
        "title: t\nphases:\n  first: {run: python probe.py}\n"
        "  slow: {requires: [first], run: python slow.py, table: t.csv, columns: {x: number}}\n"
        "estimates: {m: {from: slow, mean: x}}\ngates: {g: {pass: m > 0}}\n",
    )
    lab.add()
    lab.git("clean", "-fq")
    return lab


def start_slow(lab, **options):
    process = lab.start("run", **options)
    wait_until(lambda: len(lab.calls) == 2 and lab.calls[1].endswith("False"))
    return process, int(lab.calls[1].split()[1])


def release():
    open(os.environ["CALLS"] + ".go", "w").close()


def is_alive(pid):
    return os.popen(f"ps -o stat= -p {pid}").read().strip()[:1] not in ("", "Z")


def test_a_second_run_repeats_nothing_and_records_nothing(passed):
    before = passed.calls, passed.git("rev-parse", "HEAD")
    assert "Nothing to run" in passed.run().err
    assert (passed.calls, passed.git("rev-parse", "HEAD")) == before


def test_a_clone_finishes_what_another_machine_began(lab):
    lab.edit("effects.py", "0.05", "0.3")
    lab.add()
    lab.run("--cell", "arm=warm")
    clone = lab.clone()
    clone.run()
    assert clone.calls == ["scores warm", "scores base", "probe"]
    assert clone.verdicts("H1") == ("supported", "supported", "confirmatory")


def test_dry_run_says_what_would_run_and_why_and_writes_nothing(lab):
    lab.add()

    def steps():
        return [(step["action"], step["cells"], step["why"]) for step in lab.run("--dry-run", "--json").json]

    assert steps() == [
        ("run", ["arm=base", "arm=warm"], "has not run"),
        ("wait", [""], "runs only if warm_enough passes"),
    ]
    assert (lab.calls, lab.files("runs")) == ([], [])
    lab.run(expect=3)
    assert [step[::2] for step in steps()] == [("reuse", "finished"), ("blocked", "warm_enough failed")]
    lab.edit("effects.py", "0.05", "0.06")
    lab.amend()
    assert steps()[0][::2] == ("run", "effects.py changed")


def test_a_crash_publishes_nothing_keeps_its_log_and_spares_the_other_cells(lab):
    lab.edit("score.py", "rng =", "assert arm != os.environ.get('BREAK'), 'out of memory'\nrng =")
    lab.add()
    assert "out of memory" in lab.run(expect=1, BREAK="base").err
    assert lab.states() == {"scores": "failed", "probe": "pending"}
    assert len(list((lab.root / "artifacts/local/outputs").iterdir())) == 1
    lab.run(expect=3)
    assert lab.calls == ["scores base", "scores warm", "scores base"]
    assert "out of memory" in lab.read(lab("show", 1, "--json").json["attempts"][0]["log"])
    assert lab.deviations() == []


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("no-such-program", "Cannot start no-such-program"),
        ("env true", "did not write scores.csv"),
        ("sh -c 'rmdir $PREREG_OUT'", "removed its"),
    ],
)
def test_a_command_that_gives_no_table_fails_clearly(lab, command, message):
    lab.plan("python score.py {arm}", command + " {arm}")
    lab.add()
    assert message in lab.run(expect=1).err


def test_a_bad_table_exits_2_and_mending_the_plan_does_not_redo_the_work(lab):
    lab.plan("{prompt: text, score: number}", "{prompt: text, score: number, replies: text}")
    lab.add()
    assert "no column replies, which the plan declares. Did you mean reply?" in lab.run(expect=2).err
    lab.plan("replies", "reply")
    lab.amend()
    lab.run(expect=3)
    assert lab.calls == ["scores base", "scores warm"]
    assert lab.verdicts("warm_enough") == ("failed", "failed", "confirmatory")


def test_matrix_values_stay_single_arguments_and_each_cell_has_its_seed(lab):
    lab.write(
        "echo.py",
        "import os, sys\nprint(sys.argv[1:2], os.path.isdir(sys.argv[2][6:]), os.environ['PREREG_SEED'], "
        "file=open(os.environ['CALLS'], 'a'))",
    )
    lab.write(
        "plan.yaml",
        "title: t\nphases:\n  a:\n    run: python echo.py {v} --out=$PREREG_OUT\n"
        "    matrix: {v: ['a b; touch x', 1.10, no, org/model], seed: [3]}\n",
    )
    lab.add()
    lab.run("--cell", "v=org/model")
    lab.run()
    assert lab.calls == [f"['{value}'] True 3" for value in ("org/model", "a b; touch x", "1.10", "no")]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "json", "parquet"])
def test_a_later_phase_reads_the_stacked_table_with_its_undeclared_columns(lab, suffix):
    options = {"tsv": "(delimiter '\t')", "json": "(array)"}.get(suffix, "")
    query = f"copy (select 1 as x, 'kept' as extra) to 't.{suffix}' {options}"
    lab.write("make.py", f"import duckdb, os\nos.chdir(os.environ['PREREG_OUT'])\nduckdb.sql({query!r})")
    lab.write(
        "use.py",
        "import duckdb, os\nfolder = os.environ['PREREG_IN_MAKE_IT']\n"
        f"rows = duckdb.sql(f\"select arm, x, extra from '{{folder}}/t.{suffix}'\").fetchall()\n"
        "print(rows, sorted(os.listdir(folder))[:2], file=open(os.environ['CALLS'], 'a'))",
    )
    lab.write(
        "plan.yaml",
        "title: t\nphases:\n  make-it: "
        f"{{run: python make.py, matrix: {{arm: [a, b]}}, table: t.{suffix}, columns: {{x: integer}}}}\n"
        "  use: {requires: [make-it], run: python use.py}\n",
    )
    lab.add()
    lab.run()
    assert lab.calls == ["[('a', 1, 'kept'), ('b', 1, 'kept')] ['arm=a', 'arm=b']"]


def test_a_phase_that_alters_its_input_is_caught_before_the_next_reads_it(lab):
    lab.write("alter.sh", 'chmod u+w "$PREREG_IN_A/answers.csv"; echo x >> "$PREREG_IN_A/answers.csv"')
    lab.write(
        "plan.yaml",
        "title: t\nphases:\n  a: {run: python probe.py}\n  b: {requires: [a], run: sh alter.sh}\n  c: "
        "{requires: [a], run: python probe.py}\n",
    )
    lab.add()
    assert "was changed after it was recorded" in lab.run(expect=4).err
    assert lab.calls == ["probe"]


@pytest.mark.slow
def test_sql_phase_queries_the_tables_that_it_requires(lab):
    query = "select arm, prompt, score * {k}::int as score from scores where prompt != 'p0' -- a comment"
    lab.plan(
        "  probe:", f"  kept:\n    requires: [scores]\n    matrix: {{k: [1, 9]}}\n    sql: {query}\n  probe:"
    )
    lab.plan("from: scores", "from: kept")
    lab.add()
    lab.run()
    [lift] = lab.audit()["estimates"]["lift"]
    assert (lift["n"], lift["value"]) == (19, pytest.approx(0.25, abs=0.04))


@pytest.mark.slow
def test_a_file_waits_is_pinned_when_first_read_and_is_external_data(lab):
    lab.write("plan.yaml", FILE_PLAN)
    lab.add()
    lab.run(expect=1)
    assert lab.states() == {"scores": "waiting", "probe": "pending"}
    lab.write("scores.csv", "arm,prompt,score\nbase,a,0\nwarm,a,oops\nbase,b,0\nwarm,b,0\n")
    assert "scores.csv line 3: score is 'oops'" in lab.run(expect=2).err
    lab.edit("scores.csv", "oops", "0.1")
    lab.run(expect=3)
    lab.plan("title: From", "title: Still from")
    lab.amend()
    assert (lab.verdicts("warm_enough"), lab.deviations()) == (
        ("failed", "failed", "external_data"),
        [("wording", False)],
    )
    lab.edit("scores.csv", "0.1", "0.9")
    assert "scores.csv is not the file" in lab.run(expect=4).err
    lab.amend()
    lab.run()
    assert lab.verdicts("warm_enough") == ("failed", "passed", "deviated")


def test_a_run_records_its_machine_and_other_changed_files(lab):
    lab.write("before.txt", "older than the plan")
    lab.add()
    lab.write("after.txt", "")
    lab.run(expect=3)
    [run] = lab.records("run")
    assert (run["host"], run["commit"]) == (os.uname().nodename, lab.git("rev-parse", "HEAD~").strip())
    assert run["packages"]["prereg"]["pytest"] == pytest.__version__ and run["hardware"]["cores"]
    assert lab.audit()["changed_files"] == {
        "after.txt": "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
    }


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process_and_resumes_unflagged(slow, how):
    process, child = start_slow(slow)
    process.send_signal(how)
    _, errors = process.communicate()
    wait_until(lambda: not is_alive(child))
    if how != signal.SIGKILL:
        assert (process.returncode, slow.git("status", "--porcelain")) == (128 + how, "")
        assert "Interrupted" in errors and "Traceback" not in errors
    slow("verify")
    assert slow.states() == {"first": "done", "slow": "pending"}
    slow.run()
    assert slow.calls[2].endswith("True") and len(slow.calls) == 3
    assert (slow.deviations(), slow.audit()["phases"]["slow"]["attempts"]) == ([], 2)
    assert slow.git("status", "--porcelain") == ""


def test_deleting_the_file_of_a_killed_run_is_noticed_and_loses_no_attempt(slow):
    process, _ = start_slow(slow)
    process.kill()
    process.communicate()
    slow.files("runs")[0].unlink()
    assert "was deleted" in slow("verify", expect=4).out
    assert "Brought back 1 run" in slow("add", "note", "After").err
    assert slow.clone().audit()["phases"]["slow"]["attempts"] == 1


@pytest.mark.slow
def test_status_notes_and_a_second_run_work_during_a_run(slow):
    process, _ = start_slow(slow)
    assert slow("status", "--json").json[0]["phases"]["slow"]["state"] == "running"
    slow("add", "note", "while it runs")
    slow.clone()("verify")
    second = slow.start("run")
    assert "Waiting" in second.stderr.readline()
    release()
    assert [(run.communicate(), run.returncode)[1] for run in (process, second)] == [0, 0]
    assert len(slow.calls) == 2
    assert len(slow.clone("later")("verify", "--json").json["heads"]) == 1


@pytest.mark.slow
def test_an_amendment_during_a_run_is_after_results_and_is_followed(slow):
    process, _ = start_slow(slow)
    slow.plan("m > 0", "m > 100")
    slow.amend()
    release()
    process.communicate()
    assert (process.returncode, slow.verdicts("g")) == (3, ("passed", "failed", "deviated"))


@pytest.mark.slow
def test_on_a_terminal_progress_shows_the_logs_last_line(slow):
    ours, theirs = pty.openpty()
    process, _ = start_slow(slow, stderr=theirs, env={**os.environ, "TERM": "xterm"})
    seen = bytearray()
    wait_until(lambda: seen.extend(os.read(ours, 4096)) or b"training hard" in seen)
    release()
    assert "g passed" in process.communicate()[0]
    os.close(ours), os.close(theirs)


def test_a_study_works_in_a_folder_with_awkward_characters(lab):
    lab.root = lab.root.rename(lab.root.with_name("it's [a] arm=x é*"))
    lab.plan("  probe:", "  kept: {requires: [scores], sql: from scores}\n  probe:")
    lab.add()
    lab.run(expect=3)
    assert json.loads(lab("verify", "--recompute", "--json").out)["recomputed"]["estimates"] == 1


def test_links_in_output_survive_publication_and_the_clearing_of_the_work_folder(lab):
    lab.write(
        "save.sh",
        'cd "$PREREG_OUT"; echo a > step-3; ln -s "$PREREG_OUT/step-3" last\n'
        'mkdir "$PREREG_WORK/best"; echo b > "$PREREG_WORK/best/w"; ln -s "$PREREG_WORK/best" best',
    )
    lab.write("load.sh", 'cat "$PREREG_IN_A/last" "$PREREG_IN_A/best/w" >> "$CALLS"')
    lab.write("plan.yaml", "title: t\nphases:\n  a: {run: sh save.sh}\n  b: {requires: [a], run: sh load.sh}")
    lab.add()
    lab.run()
    assert (lab.calls, lab("verify", "--json").json["notes"]) == (["a", "b"], [])


@pytest.mark.slow
def test_a_custom_statistic_is_pinned_and_a_reader_runs_it_only_on_request(lab):
    lab.write("stats.py", "from scale import K\ndef scaled(x):\n    return K * x.mean()\n")
    lab.write("scale.py", "K = 1\n")
    lab.plan("mean: score,", "custom: [score], function: 'stats.py:scaled',")
    lab.plan(", cluster: [prompt]", "")
    lab.add()
    lab.run(expect=3)
    reader = lab.clone()
    assert "--run-code" in reader("verify", "--recompute").out
    assert reader("verify", "--recompute", "--run-code", "--json").json["recomputed"]["estimates"] == 1
    lab.write("scale.py", "K = 9\n")
    lab.run(expect=4)
    lab.amend()
    lab.run()
    assert lab.verdicts("warm_enough") == ("failed", "passed", "deviated")


@pytest.mark.parametrize(
    ("expected", "is_missing"),
    [("**.png", False), ("fig[1].png", False), ("**/*.png", False), ("*.pdf", True)],
)
def test_an_expected_file_is_found_by_its_name_or_as_a_pattern(lab, expected, is_missing):
    lab.write("draw.sh", 'touch "$PREREG_OUT/fig[1].png"')
    lab.write("plan.yaml", f"title: t\nphases: {{a: {{run: sh draw.sh, expect: {{files: ['{expected}']}}}}}}")
    lab.add()
    lab.run()
    assert [kind for kind, _ in lab.deviations()] == (["shortfall"] if is_missing else [])
