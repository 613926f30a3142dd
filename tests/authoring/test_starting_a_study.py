"""`init` makes a study that runs as it is, and overwrites nothing."""

from lab import Lab, prereg


def test_starter_plan_runs_as_it_is_with_no_file_named(tmp_path):
    prereg(tmp_path, "init", "new")
    lab = Lab(tmp_path / "new")
    assert "runner/toy.py" in lab("add", "entry").out
    lab("run")
    assert lab.states() == {"train": "done", "shifted_test": "done"}
    assert lab.verdicts("shortcut_learned") == ("passed", "passed", "confirmatory")
    assert "already entry 1" in lab("add", "entry", expect=2).err
    assert lab.git("status", "--porcelain") == ""


def test_a_new_plan_is_chosen_over_the_untouched_starter_but_two_are_ambiguous(tmp_path):
    prereg(tmp_path, "init")
    lab = Lab(tmp_path)
    for name in ("mine", "other"):
        lab.write(f"analyses/{name}.yaml", f"title: {name}\nphases: {{a: {{run: 'true'}}}}")
    assert "analyses/mine.yaml, analyses/other.yaml" in lab("add", "entry", expect=2).err
    (tmp_path / "analyses/other.yaml").unlink()
    assert lab("add", "entry", "--json").json["title"] == "mine"


def test_init_joins_an_existing_repository_and_overwrites_nothing(tmp_path):
    lab = Lab(tmp_path)
    lab.git("init", "-q")
    lab.write("sub/runner/train.py", "mine")
    lab.write("sub/.gitattributes", "*.bin binary")
    assert lab("init", "sub", "--json").json["new_repository"] is False
    assert lab.read("sub/runner/train.py") == "mine"
    assert lab.read("sub/.gitattributes").startswith("*.bin binary\n")
    assert "already a study" in lab("init", "sub").out
    lab.write("sub/p.yaml", "title: t\nphases: {a: {run: 'true'}}")
    prereg(tmp_path / "sub/runner", "add", "entry", "../p.yaml")
    prereg(tmp_path / "sub/runner", "run")
    assert Lab(lab.clone(f"{tmp_path.name}-clone").root / "sub")("verify", "--json").json["records"] == 4


def test_init_refuses_to_take_over_a_handwritten_page(tmp_path):
    (tmp_path / "PREREG.md").write_text("my own")
    assert "Rename it" in prereg(tmp_path, "init", expect=2).err
    assert (tmp_path / "PREREG.md").read_text() == "my own"


def test_init_inside_an_ignored_folder_makes_its_own_repository(tmp_path):
    outer = Lab(tmp_path)
    outer.git("init", "-q")
    outer.write(".gitignore", "/scratch/\n")
    assert outer("init", "scratch", "--json").json["new_repository"] is True


def test_outside_a_study_the_message_says_how_to_start(tmp_path):
    assert "prereg init" in prereg(tmp_path, "status", expect=2).err


def test_a_draft_that_git_ignores_is_written_and_nothing_is_committed(lab, tmp_path):
    table = tmp_path / "pilot.csv"
    table.write_text("arm,prompt,score\nbase,a,0.2\nbase,b,0.5\nwarm,a,0.4\nwarm,b,0.6\n")
    lab.write(".gitignore", "analyses/\n")
    head = lab.git("rev-parse", "HEAD")
    lab("init", "--from", table)
    assert "data/pilot.csv" in lab.read("analyses/plan.yaml")
    assert lab.read("data/pilot.csv") == table.read_text()
    assert lab.git("rev-parse", "HEAD") == head
