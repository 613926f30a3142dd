"""The example studies that ship with prereg. Their files are in the folder `templates`."""

from pathlib import Path

TEMPLATES = Path(__file__).with_name("templates")
STARTER = "analyses/plan.yaml"
"""The path of a new study's first plan."""

TEMPLATE_PARTS = {
    "starter": ["starter"],
    "empty": [],
    "warmth-personas": ["chats", "warmth", "warmth-personas"],
    "warmth-sft": ["chats", "warmth", "warmth-sft"],
    "good-moments": ["chats", "good-moments"],
}
"""The folders that make up each template that `prereg init` offers."""


def files_of_template(template: str) -> dict[str, bytes]:
    """Return the files of all of a template's parts, by their paths in a study."""
    files = {}
    for part in TEMPLATE_PARTS[template]:
        files.update(files_of_part(part))
    return files


def files_of_part(part: str) -> dict[str, bytes]:
    """Return the files in one folder of `templates`, by their paths in a study."""
    folder = TEMPLATES / part
    files = {}
    for file in sorted(folder.rglob("*")):
        # pip compiles the templates' scripts when it installs them.
        if file.is_file() and "__pycache__" not in file.parts:
            files[str(file.relative_to(folder))] = file.read_bytes()
    return files
