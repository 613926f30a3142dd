"""Which plan file a command means. It is chosen for the user only if there is exactly one that fits."""

import re
from collections.abc import Mapping
from pathlib import Path

from prereg.authoring.template_files import STARTER, TEMPLATES
from prereg.errors import UsageError
from prereg.words import listing
from prereg.workspace.location import PathLike

_PHASES_IN_FRONT_MATTER = re.compile(rb"(?:\xef\xbb\xbf)?\s*---.*\n(?:(?!---).*\n)*?phases:")


def named_plan(root: Path, name: PathLike) -> Path:
    """Return the file with this name, looking in the working folder first and then in the study's root."""
    absolute = Path(name).absolute()
    # The file itself is not resolved: if it is a link, the study knows it by the link's name.
    file = absolute.parent.resolve() / absolute.name
    if not file.exists() and (root / name).exists():
        return root / name
    return file


def choose_plan(root: Path, registered: Mapping[str, str], *, registered_too: bool) -> Path:
    """Return the study's only plan that is not registered. Raises UsageError if there are none, or several.

    `registered` has the entry of each registered plan file. With `registered_too`, one of those will do if
    there is no other.
    """
    plans = _plan_files(root)
    choices = [path for path in plans if path not in registered]
    if len(plans) > 1 and STARTER in choices and _starter_is_unedited(root):
        choices.remove(STARTER)
    if not choices and registered_too:
        choices = plans
    if len(choices) == 1:
        return root / choices[0]
    if choices:
        raise UsageError(f"Say which plan: {listing(choices)}.")
    registered_plans = [path for path in plans if path in registered]
    if not registered_plans:
        raise UsageError("There is no plan in analyses/. Write one there, or name a file.")
    path = registered_plans[-1]
    entry = registered[path]
    raise UsageError(
        f"{path} is already entry {entry}. Run it with: prereg run --entry {entry}\n"
        f'To register a change to it: prereg add entry --amends {entry} --reason "..."'
    )


def _plan_files(root: Path) -> list[str]:
    """Return the YAML and Markdown files in `analyses/` and in the root that look like plans."""
    from prereg.registry.planfile.document import read_start

    paths = []
    for pattern in ("analyses/**/*.y*ml", "*.y*ml"):
        for file in sorted(root.glob(pattern)):
            if file.is_file() and b"phases" in read_start(file):
                paths.append(str(file.relative_to(root)))
    for pattern in ("analyses/**/*.md", "*.md"):
        for file in sorted(root.glob(pattern)):
            if file.is_file() and _PHASES_IN_FRONT_MATTER.match(read_start(file)):
                paths.append(str(file.relative_to(root)))
    return paths


def _starter_is_unedited(root: Path) -> bool:
    from prereg.registry.planfile.document import read_start

    return read_start(root / STARTER) == (TEMPLATES / "starter" / STARTER).read_bytes()
