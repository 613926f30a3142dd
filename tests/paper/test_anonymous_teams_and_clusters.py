"""Reports and archives name no author after a merge, with models from a hub, or on a cluster."""

import zipfile

import pytest
import sample_plugin
from lab import Lab, prereg

from prereg import Study, UsageError
from prereg.report.formats import REPORT_FORMATS

pytestmark = pytest.mark.slow

COMMIT = "c0ffee12" * 5


def reports(lab, **options):
    report = Study(lab.root).report(**options)
    text = " ".join(report.render(format) for format in REPORT_FORMATS)
    return text.replace("\\allowbreak{}", "").replace("\\", "").lower()


def archive(lab, **options):
    file = Study(lab.root).archive(lab.root.parent / "study.zip", **options).file
    assert Study(file).verify(recompute=True)
    with zipfile.ZipFile(file) as opened:
        return b" ".join(map(opened.read, opened.namelist())).decode(errors="replace").lower()


def assert_hidden(view, lab, words):
    plain, anonymous = view(lab), view(lab, anonymous=True)
    assert [word for word in words.split() if word not in plain] == []
    assert [word for word in words.split() if word in anonymous] == []


@pytest.fixture
def study(lab, tmp_path, monkeypatch):
    """A study with a phase type that takes a model."""
    lab.plugin = sample_plugin.install(tmp_path / "site", monkeypatch)
    lab.write("plan.yaml", sample_plugin.PLAN)
    lab.write("replies.csv", sample_plugin.REPLIES)
    yield lab
    sample_plugin.forget()


def test_a_model_that_the_plan_gives_at_a_commit_loses_its_owner(study):
    study.plan("text: reply}", f"text: reply, model: otter-lab/small@{'ab' * 20}}}")
    study.add()
    study.plan(f"otter-lab/small@{'ab' * 20}", f"pika-lab/warm@{COMMIT}")
    study.amend()
    study.run()
    assert_hidden(reports, study, "pika-lab otter-lab c0ffee12")
    with pytest.raises(UsageError, match=r"pika-lab \(in phases.measured"):
        archive(study, anonymous=True)


def test_a_model_that_only_the_smoke_run_uses_loses_its_owner(study):
    study.plan("text: reply}", f"text: reply}}\n    smoke: {{with: {{model: pika-lab/tiny@{COMMIT}}}}}")
    study.add()
    study.run()
    assert_hidden(archive, study, "pika-lab c0ffee12")


@pytest.mark.parametrize("model", ["pika-lab/warm", "ft:gpt-4o-mini:pika-lab::9xKq2"])
def test_a_model_that_a_service_runs_loses_its_owner(study, model):
    settings = "from: replies, text: reply, provider: openai, base_url: 'http://localhost:1/v1'"
    study.plan("estimates:", f"  said: {{uses: generate, with: {{{settings}, model: first}}}}\nestimates:")
    study.add()
    study.plan("model: first", f"model: '{model}'")
    study.amend()
    assert_hidden(reports, study, "pika-lab")


def test_the_folders_of_outside_files_are_hidden_wherever_the_cluster_keeps_them(lab, tmp_path):
    data = tmp_path / "lustre/wexmoor-nlp/lookup.txt"
    model = tmp_path / f"hub/models--pika-lab--warm/snapshots/{COMMIT}/config.json"
    for file in (data, model):
        file.parent.mkdir(parents=True)
        file.write_text("0")
    lab.edit("score.py", "arm = ", "for path in os.environ['FILES'].split():\n    open(path).read()\narm = ")
    lab.add()
    lab.run(expect=3, FILES=f"{data} {model}")
    for view in (reports, archive):
        assert_hidden(view, lab, "wexmoor pika-lab c0ffee12")
    assert "/lookup.txt" in reports(lab, anonymous=True)


def test_a_login_is_hidden_in_a_cells_label_and_below_any_folder_of_homes(lab):
    lab.plan("arm: [base, warm]}\n", "arm: [base, warm], cache: [/scratch/users/zquill/hf]}\n")
    lab.plan("score.py {arm}", "score.py {arm} {cache}")
    lab.add()
    lab.run(expect=3)
    assert_hidden(reports, lab, "zquill")


def test_slurms_names_are_hidden_and_its_ordinary_words_are_not(lab):
    options = (
        "partition: 'wexmoor-a,heron', qos: high, exclude: 'brack[01-04]', wckey: marmot, mail-type: END"
    )
    lab.plan("lift >= min_lift", "lift.high >= min_lift")
    lab.add()
    lab.plan("    table: scores.csv", f"    table: scores.csv\n    resources: {{slurm: {{{options}}}}}")
    lab.amend(reason="heron is free")
    lab.run(expect=3)
    for view in (reports, archive):
        assert_hidden(view, lab, "wexmoor heron brack marmot")
    assert "the upper end of the interval" in reports(lab, anonymous=True)


def test_the_node_among_a_results_facts_is_hidden(study):
    """A phase type notes the fact here, as a Slurm job does."""
    noted = study.plugin.read_text().replace('"ruler", "wooden"', '"node", "egret07.hpc.wexmoor.edu"')
    study.plugin.write_text(noted)
    study.add()
    study.run()
    for view in (reports, archive):
        assert_hidden(view, study, "egret07 wexmoor")


def test_a_merged_ledger_keeps_its_notes_with_their_entries_and_names_neither_side(failed):
    other = failed.clone()
    other.git("config", "user.name", "Ingrid Voskuijlen")
    other.git("config", "user.email", "iv3@brackwater.test")
    other.plan("value: 0.15", "value: 0.01")
    other.amend(reason="lower")
    other.run()
    failed("add", "deviation", "--reason", "We peeked")
    failed.git("pull", "-q", "--no-rebase", "--no-edit", "-X", "ours", str(other.root), "main")
    [name] = [row["entry"] for row in failed("log", "--json").json if row["text"] == "lower"]
    failed("add", "note", "Ingrid was right", "--entry", name)
    for view in (reports, archive):
        assert_hidden(view, failed, f"ingrid voskuijlen iv3@ brackwater {name}")

    prereg(failed.root.parent, "report", "study.zip", "-o", "review.html")
    assert "Other notes" not in Lab(failed.root.parent).read("review.html")
    copy = Study(failed.root.parent / "study.zip")
    assert copy.show(copy.show(3).body["about"]).entry["text"] == "lower"


@pytest.mark.parametrize("name", ["pika-lab-warm-7b", "MyPikaLabLM", "pika_lab2-warm"])
def test_a_model_loses_its_owner_from_its_own_name_too(study, name):
    study.add()
    study.plan("text: reply}", f"text: reply, model: pika-lab/{name}@{COMMIT}}}")
    study.amend()
    assert_hidden(reports, study, "pika")
