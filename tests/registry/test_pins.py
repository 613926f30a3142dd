"""All that a command names or imports is pinned, and a run stops when a pinned file changes."""

import os
import py_compile

import pytest

from prereg.registry.pins.references import References


@pytest.mark.parametrize("path", ["score.py", "effects.py"])
def test_editing_a_script_or_its_helper_stops_the_run(lab, path):
    lab.add()
    lab.write(path, lab.read(path) + "LIFT = 9\n")
    message = lab.run(expect=4).err
    assert f"{path} is not the file that entry 1 registered (1 line differs)" in message
    assert "prereg add entry --amends 1" in message
    assert lab.calls == []


def test_an_input_that_a_cells_own_shell_changes_stops_the_run(lab):
    lab.write("data.txt", "a")
    lab.edit("score.py", "sys.exit", "os.system('echo b >> da' + 'ta.txt')\nsys.exit")
    lab.plan("    table: scores.csv", "    inputs: [data.txt]\n    table: scores.csv")
    lab.add()
    message = lab.run(expect=4).err
    assert "data.txt is not the file" in message
    assert "list it under `unpinned`" in message
    assert (lab.calls, lab.states()["scores"]) == (["scores base"], "failed")


def test_a_pin_that_is_edited_and_put_back_during_a_cell_is_listed(lab):
    lab.edit(
        "score.py",
        "sys.exit",
        "with open('effects.py'): os.utime('effects.py', (1, random.random()))\nsys.exit",
    )
    lab.add()
    lab.run(expect=3)
    assert lab.audit()["touched_pins"] == ["effects.py"]


def test_bytecode_of_other_source_is_not_run(lab):
    lab.add()
    lab.edit("effects.py", "0.05", "0.95")
    py_compile.compile(
        lab.root / "effects.py", invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH
    )
    lab.edit("effects.py", "0.95", "0.05")
    lab.run(expect=3)


@pytest.mark.parametrize("newcomer", ["random.py", "data/more.txt"])
def test_code_or_input_that_appears_after_registration_stops_the_run(lab, newcomer):
    lab.write("data/prompts.txt", "a")
    lab.plan("    table: scores.csv", "    inputs: [data]\n    table: scores.csv")
    lab.add()
    lab.write(newcomer, "")
    message = lab.run(expect=4).err
    assert newcomer in message
    assert "was not there when entry 1 was registered" in message


def test_a_file_that_the_script_makes_for_itself_is_no_change_of_method(lab):
    lab.edit("score.py", "rng =", "def save(name): os.system(f'date +%N > {name}')\nsave('cache.txt')\nrng =")
    lab.add()
    lab.run(expect=3)
    lab.plan("title: Warmth", "title: Warmer")
    lab.amend()
    assert (lab.deviations(), lab.states()["scores"]) == ([("wording", False)], "done")


def test_unpinned_files_may_change_and_are_shown(lab):
    lab.plan("    table: scores.csv", "    unpinned: [effects.py]\n    table: scores.csv")
    lab.add()
    lab.edit("effects.py", "0.05", "0.06")
    lab.run(expect=3)
    assert "not pinned: effects.py" in lab.read("PREREG.md")
    assert list(lab.audit()["changed_files"]) == ["effects.py"]


FILES = ["a.py", "lib/__init__.py", "lib/b.py", "lib/c.py", "lib/__main__.py", "src/pkg/d.py", "tools/e.py"]
FILES += ["conf.yaml", "data/x.csv", "data/y.csv", "bin/near.json", "step.sh", "README.md", "log.txt"]


@pytest.mark.parametrize(
    ("code", "pinned"),
    [
        ("import a", "a.py"),
        ("def f():\n    from lib import b", "lib/__init__.py lib/b.py lib/c.py"),
        ("import pkg.d", "src/pkg/d.py"),
        ("importlib.import_module('a')", "a.py"),
        ("sys.path.insert(0, 'tools')\nimport e", "tools/e.py"),
        ("sys.path.append(str(Path(__file__).parent.parent / 'tools'))\nimport e", "tools/e.py"),
        ("open('conf.yaml')", "conf.yaml data/y.csv"),
        ("Path('data') / 'x.csv'", "data/x.csv"),
        ("os.path.join(ROOT, 'data', 'x.csv')", "data/x.csv"),
        ("open(f'data/{name}.csv')", "data/x.csv data/y.csv"),
        ("Path(__file__).with_name('near.json')", "bin/near.json"),
        ("os.system('sh step.sh --fast')", "step.sh a.py"),
        ("import a\nprint 'a syntax error'", "a.py"),
        ("'See README.md.'\n# README.md\nimport json", ""),
        ("open('log.txt', 'a')", ""),
        ("p.add_argument('--summary', default='data/x.csv')\ndf.to_csv(args.summary)", ""),
        ("save_json(load('data/y.csv'), 'data/x.csv')", "data/y.csv"),
        ("log = Path('log.txt')\nlog.write_text(log.read_text())", ""),
        ("open('../outside.py'); open('PREREG.md')", ""),
    ],
)
def test_what_a_script_imports_or_names_is_found(tmp_path, code, pinned):
    contents = {
        "lib/b.py": "from . import c",
        "conf.yaml": "table: data/y.csv",
        "step.sh": 'python "$HERE/a.py" > log.txt',
    }
    for path, text in {
        **dict.fromkeys([*FILES, "../outside.py", "PREREG.md"], ""),
        **contents,
        "bin/main.py": code,
    }.items():
        os.makedirs((tmp_path / "s" / path).parent, exist_ok=True)
        (tmp_path / "s" / path).write_text(text)
    assert References(tmp_path / "s").reached(["python", "bin/main.py"]) == {"bin/main.py", *pinned.split()}


@pytest.mark.parametrize(
    "words",
    [
        ["python", "-m", "lib.b"],
        ["python", "-c", "import lib.b"],
        ["sh", "-c", "cd . && python -m lib.b"],
        ["tool", "--code=./lib/b.py"],
    ],
)
def test_what_a_command_names_is_found(tmp_path, words):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/b.py").touch()
    assert References(tmp_path).reached(words) == {"lib/b.py"}
