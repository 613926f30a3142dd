"""Following a page of the manual as a reader would."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def follow(text, folder):
    """Saves each block that starts with its file's name, and runs each `sh` block, all in one shell.

    A `text` block must be lines that the commands before it printed. Returns all that was printed.
    """
    script, quoted = [], []
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "sh":
            script.append(code)
        elif language == "text":
            script.append("echo @quoted")
            quoted.append(code)
        elif name := re.match(r"# (\S+\.\w+)\n", code):
            script.append(f"cat > {name[1]} <<'END'\n{code}END")
    done = subprocess.run(["sh", "-ec", "\n".join(script)], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for lines, printed in zip(quoted, done.stdout.split("@quoted"), strict=False):
        assert set(lines.splitlines()) <= {"", *printed.splitlines()}, printed
    return done.stdout
