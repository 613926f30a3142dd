"""Help, and commands that only read, import nothing heavy."""

import subprocess
import sys


def test_reading_commands_import_nothing_heavy(failed):
    script = "import sys; from prereg.cli import main\n"
    script += "for c in 'run', 'status', 'verify': main([c])\nprint(*sys.modules)"
    loaded = (
        subprocess.run([sys.executable, "-c", script], cwd=failed.root, capture_output=True, text=True)
        .stdout.splitlines()[-1]
        .split()
    )
    assert "prereg.cli" in loaded
    heavy = {"duckdb", "jinja2", "matplotlib", "numpy", "packaging", "pydantic", "rich", "scipy", "torch"}
    assert not heavy & set(loaded)


def test_the_help_of_every_command_imports_neither_the_api_nor_any_library():
    script = (
        "import sys; from prereg.cli.commands import COMMANDS; from prereg.cli.parser import build_parser\n"
    )
    script += "build_parser(frozenset(COMMANDS)); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert "prereg.cli.commands.add.entry" in loaded
    assert not {"prereg.api", "msgspec", "yaml", "argcomplete"} & set(loaded)


def test_the_api_imports_what_does_a_cells_work_only_when_there_is_some():
    script = "import sys, prereg.api; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert "prereg.api.runs" in loaded
    assert not {"prereg.runner.tasks.task", "prereg.artifacts.tables.reading"} & set(loaded)
