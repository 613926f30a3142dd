"""Real tools find their files in their own ways, and each is held to the registered ones."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from observed import SAY, reads, register

pytestmark = pytest.mark.tools

HYDRA_APP = """\
import hydra
@hydra.main(config_path='conf', config_name='main', version_base=None)
def main(settings):
    say(hydra.utils.instantiate(settings.net), settings.judge)
main()
"""
INSPECT_TASK = """\
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
@task
def easy():
    say(TARGET)
    return Task(dataset=[Sample(input='1 + 1', target=TARGET)], scorer=includes())
"""


def python_beside(tool):
    """Return the Python of a tool's own environment, which lacks prereg."""
    return str(Path(shutil.which(tool)).with_name("python"))


def stops_and_then_runs_as_registered(lab, path, text):
    lab.write(path, text)
    assert f"{path} is not the file" in lab.run(expect=4).err
    lab.run("--as-registered")


@pytest.mark.parametrize(
    ("path", "text"),
    [("conf/net/small.yaml", "{_target_: zoo.build, width: 9}"), ("zoo.py", "def build(width): return 9")],
)
def test_hydra_is_held_to_its_settings_and_its_target(lab, path, text):
    files = {
        "app.py": SAY + HYDRA_APP,
        "conf/main.yaml": "defaults: [{net: small}, _self_]\njudge: ${oc.env:JUDGE,strict}",
        "conf/net/small.yaml": "{_target_: zoo.build, width: 1}",
        "zoo.py": "def build(width): return width",
    }
    register(lab, f"{python_beside('dvc')} app.py hydra.run.dir=$PREREG_OUT", files)
    stops_and_then_runs_as_registered(lab, path, text)
    assert lab.calls == ["1 strict"]
    assert "JUDGE" in reads(lab)["variables"]
    assert "hydra-core" in reads(lab)["packages"]
    assert "unobserved" not in reads(lab)


def test_make_is_held_to_its_makefile_and_to_the_script_behind_it(lab):
    register(lab, "make", {"Makefile": "all:\n\tpython work.py\n", "work.py": SAY + "say(1)"})
    lab.edit("Makefile", "work.py", "work.py 2")
    assert "Makefile is not the file" in lab.run(expect=4).err
    lab.git("checkout", "Makefile")
    stops_and_then_runs_as_registered(lab, "work.py", SAY + "say(9)")
    assert (lab.calls, reads(lab)["unobserved"]) == (["1"], ["make"])


def test_inspect_is_held_to_a_task_that_is_named_with_a_suffix(lab):
    command = "inspect eval sums.py@easy --model mockllm/model --display none --log-dir $PREREG_OUT"
    register(lab, command, {"sums.py": f"{SAY}TARGET = '2'\n{INSPECT_TASK}"})
    stops_and_then_runs_as_registered(lab, "sums.py", f"{SAY}TARGET = '9'\n{INSPECT_TASK}")
    assert set(lab.calls) == {"2"}
    assert "inspect-ai" in reads(lab)["packages"]


def test_dotenv_settings_are_compared_and_its_keys_are_not(lab):
    work = "import dotenv, os\ndotenv.load_dotenv()\nos.environ['JUDGE'], os.environ['LAB_API_KEY']"
    command = python_beside("inspect") + " work.py {n}"
    register(lab, command, {"work.py": work, ".gitignore": ".env"}, matrix={"n": [1, 2, 3]})
    hashes = []
    for number, (judge, key) in enumerate([("a", "q8Zr"), ("a", "x2Lm"), ("b", "x2Lm")], 1):
        lab.write(".env", f"JUDGE={judge}\nLAB_API_KEY={key}7Tn4Vb1Kd9Ws5Hy3Pj6\n")
        lab.run("--cell", f"n={number}")
        hashes.append(reads(lab)["other_files"][".env"])
    assert hashes[0] == hashes[1] != hashes[2]
    assert reads(lab)["variables"]["LAB_API_KEY"] == "secret"


def test_an_editable_install_in_a_virtual_environment_of_the_study_is_recorded(lab, tmp_path):
    package = tmp_path / "lablib"
    package.mkdir()
    (package / "pyproject.toml").write_text('[project]\nname = "lablib"\nversion = "1.5"\n')
    (package / "lablib.py").write_text("OFFSET = 0\n")
    subprocess.run([sys.executable, "-m", "venv", lab.root / ".venv"], check=True)
    subprocess.run([lab.root / ".venv/bin/pip", "install", "-qe", package], check=True)
    register(lab, ".venv/bin/python work.py", {"work.py": "import lablib", ".gitignore": ".venv"})
    lab.run()
    assert reads(lab)["packages"]["lablib"] == "1.5"
    assert list(reads(lab)["other_files"]) == [str(package / "lablib.py")]


@pytest.mark.parametrize(
    "reading",
    [
        "import pandas; pandas.read_parquet(path)",
        "import pyarrow.parquet; pyarrow.parquet.read_table(path)",
        "import duckdb; duckdb.read_parquet(path).fetchall()",
    ],
)
def test_native_readers_are_held_to_the_parquet_that_they_read_and_no_other(lab, reading):
    import pandas

    def save(name, score):
        pandas.DataFrame({"score": [score]}).to_parquet(lab.root / f"{name}.parquet")

    save("used", 1)
    save("unused", 1)
    register(lab, "python work.py", {"work.py": f"path = 'us' + 'ed.parquet'\n{reading}"})
    save("used", 2)
    assert "used.parquet is not the file" in lab.run(expect=4).err
    lab.git("checkout", "used.parquet")
    save("unused", 2)
    lab.run()
    assert "used.parquet" in reads(lab)["files"]
    assert reads(lab)["native_code"]
