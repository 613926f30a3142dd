"""Observing a program changes nothing that it can see."""

import subprocess
import sys

from observed import SAY, register

WORK = """\
import inspect, io, multiprocessing, pickle, shutil, sitecustomize, pathlib
class Holder:
    opener = open
def main():
    with Holder().opener('rows.txt') as rows:
        say(rows.name, rows.read(), type(rows).__name__)
    say(pickle.loads(pickle.dumps(open)) is open is io.open, open.__name__, inspect.signature(os.stat))
    say(sitecustomize.OWN, sys.path, sys.argv, os.getcwd(), __file__, shutil.rmtree.avoids_symlink_attacks)
    with multiprocessing.get_context('spawn').Pool(1) as pool:
        say(pool.map(pathlib.Path.read_text, [pathlib.Path('rows.txt')]))
if __name__ == '__main__':
    main()
"""


def test_a_script_with_its_own_sitecustomize_sees_the_same_as_outside(lab, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(lab.root / "site"))
    files = {"work.py": SAY + WORK, "rows.txt": "a", "site/sitecustomize.py": "OWN = 1"}
    register(lab, "python work.py x", files)
    subprocess.run([sys.executable, "work.py", "x"], cwd=lab.root, check=True)
    outside = lab.calls
    lab.run()
    assert lab.calls == outside * 2
    assert "site/sitecustomize.py" in lab.records("result")[0]["reads"]["files"]
