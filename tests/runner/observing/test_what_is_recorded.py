"""A result says what its cell read, and how much of the reading could not be seen."""

import hashlib
from importlib.metadata import version

from observed import SAY, reads, register

WORK = """\
import subprocess, yaml_free
os.environ.get('JUDGE'), dict(os.environ), os.environ.copy()
import tempfile; tempfile.gettempdir()
open('ignored.txt').read(), open(sys.argv[1]).read(), open('/etc/passwd').read()
open('scratch.txt', 'w').write('x'); open('scratch.txt').read()
subprocess.run(['git', 'status']); os.system('uname -a | head -1 2>/dev/null')
import pluggy
os._exit(0)
"""


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def test_an_ordinary_script_is_observed_in_full(lab, tmp_path):
    outside = tmp_path / "outside.txt"
    outside.write_text("far")
    files = {"work.py": SAY + WORK, "yaml_free.py": "", ".gitignore": "ignored.txt", "ignored.txt": "near"}
    register(lab, f"python work.py {outside}", files, unpinned=["ignored.txt"])
    lab.run()
    recorded = reads(lab)
    assert list(recorded["files"]) == ["work.py", "yaml_free.py"]
    assert recorded["other_files"] == {"ignored.txt": sha256("near"), str(outside): sha256("far")}
    # The script copies its environment, so each variable that it names may have been looked up in the copy.
    assert list(recorded["variables"]) == ["CALLS", "JUDGE"]
    assert recorded["variables"]["JUDGE"] == "unset"
    assert recorded["packages"] == {"pluggy": version("pluggy")}
    assert not {"assumed", "unobserved", "native_code"} & recorded.keys()


def test_a_shell_is_named_as_unobserved_and_taken_to_read_all_settings(lab):
    files = {"work.sh": 'echo "${JUDGE:-strict}"; python work.py', "work.py": "", "c.yaml": "", "a.csv": ""}
    register(lab, "sh work.sh", files)
    lab.run()
    recorded = reads(lab)
    assert (recorded["unobserved"], recorded["assumed"]) == (["sh"], ["c.yaml"])
    assert (list(recorded["files"]), list(recorded["variables"])) == (
        ["c.yaml", "work.py", "work.sh"],
        ["JUDGE"],
    )


def test_neither_a_secret_nor_its_hash_is_stored(lab):
    key = "q8Zr7Tn4Vb1Kd9Ws5Hy3Pj6"
    settings = f"JUDGE=strict\nLAB_API_KEY={key}\n"
    work = "import os\nopen('.ENV'.lower()).read()\nos.system('printf %.0s ' + os.environ['LAB_API_KEY'])"
    register(lab, "python work.py", {"work.py": work, ".gitignore": ".env", ".env": settings})
    lab.run(LAB_API_KEY=key)
    assert (reads(lab)["variables"], list(reads(lab)["other_files"])) == ({"LAB_API_KEY": "secret"}, [".env"])
    stored = lab.everything_in_git()
    for file in lab.root.rglob("*"):
        if file.is_file() and file.name != ".env":
            stored += file.name + file.read_text(errors="replace")
    for secret in (key, sha256(key), sha256(f"LAB_API_KEY={key}"), sha256(settings)):
        assert secret not in stored


def test_thousands_of_files_are_recorded_as_their_folder_and_an_edit_to_one_shows(lab):
    for number in range(1100):
        lab.write(f"data/{number}", "a")
    work = "import os\nfor n in range(1100): open(os.path.join('data', str(n))).read()"
    register(lab, "python work.py {n}", {"work.py": work, ".gitignore": "data"}, matrix={"n": [1, 2]})
    lab.run("--cell", "n=1")
    before = reads(lab)["other_files"]
    lab.write("data/1099", "b")
    lab.run()
    after = reads(lab)["other_files"]
    assert list(before) == list(after) == ["data/"]
    assert before != after


def test_a_plan_with_only_an_estimate_by_group_has_a_standing(lab):
    plan = lab.read("plan.yaml").partition("  probe:")[0]
    lab.write("plan.yaml", plan + "estimates:\n  level: {from: scores, mean: score, by: [arm]}\n")
    lab.add()
    lab.run()
    assert lab.audit()["standing"] == "confirmatory"
