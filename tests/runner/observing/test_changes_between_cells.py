"""What no entry could register, and what changes once the first arm is known, makes a pass `revised`."""

import sys

import pytest
from observed import TwoArms, register

pytestmark = pytest.mark.slow

IGNORED = {".gitignore": "lo*"}


@pytest.mark.parametrize(
    "work",
    [
        "if arm == 'warm': os.environ.get('BOOST')",
        "settings = dict(os.environ); settings.get('BOOST')",
        "os.path.expandvars('$BO' + 'OST')",
        "import click; click.Command('c', params=[click.Option(['-b'], envvar='BOOST')])([], None, None, 0)",
    ],
)
def test_a_variable_counts_however_it_is_asked_for(lab, work):
    assert TwoArms(lab, work).finish(BOOST=1) == "revised"


@pytest.mark.parametrize(
    ("name", "first", "second"), [("TEMP", 0.7, 0.1), ("URL", "http://a:1", "http://b:1")]
)
def test_a_setting_that_only_looks_incidental_counts(lab, name, first, second):
    assert TwoArms(lab, f"os.environ['{name}']", **{name: first}).finish(**{name: second}) == "revised"


def test_a_variable_that_leads_to_another_folder_of_inputs_counts(lab, tmp_path):
    for name in ("strict", "lenient"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "judge.txt").write_text(name)
    work = "folder = os.environ['JUDGE']; open(folder + '/judge.txt').read(); open(folder + '/log', 'w')"
    assert TwoArms(lab, work, JUDGE=tmp_path / "strict").finish(JUDGE=tmp_path / "lenient") == "revised"


def test_an_ignored_file_of_the_second_arm_alone_counts_if_it_is_edited_after_the_first(lab):
    files = {**IGNORED, "local/base.json": "0", "local/warm.json": "0"}
    study = TwoArms(lab, "open(f'LOCAL/{arm}.JSON'.lower()).read()", files)
    lab.write("local/warm.json", "1")
    assert study.finish() == "revised"


@pytest.mark.parametrize("files", [{}, {"local.json": "0"}], ids=["comes", "goes"])
def test_an_ignored_file_that_a_script_can_do_without_counts_if_it_comes_or_goes(lab, files):
    work = "path = 'LOCAL.JSON'.lower()\nif os.path.exists(path): open(path).read()"
    study = TwoArms(lab, work, {**IGNORED, **files})
    if files:
        (lab.root / "local.json").unlink()
    else:
        lab.write("local.json", "1")
    assert study.finish() == "revised"


def test_a_file_that_each_cell_rewrites_counts_if_a_person_edits_it_between_them(lab):
    work = "path = 'LOCAL.JSON'.lower()\ntext = open(path).read(); open(path, 'w').write(text)"
    study = TwoArms(lab, work, {**IGNORED, "local.json": "0"})
    lab.write("local.json", "1")
    assert study.finish() == "revised"


def test_a_module_that_is_put_in_front_of_an_installed_one_counts(lab, tmp_path):
    study = TwoArms(lab, "import pluggy")
    (tmp_path / "front").mkdir()
    (tmp_path / "front/pluggy.py").write_text("")
    assert study.finish(PYTHONPATH=tmp_path / "front") == "revised"


@pytest.mark.parametrize(("text", "standing"), [("X = 2", "revised"), ("X = 1", "confirmatory")])
def test_an_installed_package_counts_if_it_is_edited_in_place(lab, tmp_path, text, standing):
    site = tmp_path / "site-packages"
    (site / "meter-1.0.dist-info").mkdir(parents=True)
    # The digest of "X = 1", from `openssl dgst -sha256 -binary | basenc --base64url`.
    (site / "meter-1.0.dist-info/RECORD").write_text(
        "meter.py,sha256=AFQye23YTmkEn8jb4FtI52mCnc_3mIqTi4aWUJRyQgE,5\n"
    )
    (site / "meter.py").write_text("X = 1")
    study = TwoArms(lab, "import meter", PYTHONPATH=site)
    (site / "meter.py").write_text(text)
    assert study.finish(PYTHONPATH=site) == standing


@pytest.mark.parametrize("line", ['. "$HOME/judge.sh"', '"$HOME/judge.sh"', "cat ${HOME}/judge.sh"])
def test_an_outside_file_that_a_shell_script_names_counts(lab, tmp_path, line):
    judge = tmp_path / "judge.sh"
    judge.write_text("#!/bin/sh\nA=1\n")
    judge.chmod(0o755)
    files = {"work.sh": f'{line}\npython work.py "$1"'}
    study = TwoArms(lab, "", files, command="sh work.sh {arm}", HOME=tmp_path)
    judge.write_text("#!/bin/sh\nA=2\n")
    assert study.finish(HOME=tmp_path) == "revised"


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere only code and settings are assumed to be read")
@pytest.mark.parametrize(
    ("script", "path"),
    [
        ('cat prompts/"$1".md', "prompts/warm.md"),
        ("cat $1.md", "warm.md"),
        ("cat $(cat list.txt)", "rubric.md"),
        ("cat *", "scale.csv"),
        ("python work.py; python -I sub/main.py", "sub/helper.py"),
    ],
)
def test_a_changed_file_that_a_shell_finds_its_way_to_stops_the_run(lab, script, path):
    main = "exec(open('sub/%s.py' % 'helper').read())"
    files = {"work.sh": script, "list.txt": "rubric.md", "work.py": "", "sub/main.py": main, path: "1"}
    register(lab, "sh work.sh warm", files)
    lab.write(path, "2")
    assert f"{path} is not the file" in lab.run(expect=4).err
