"""Making a study: its folders, its git settings and a first plan."""

import shutil
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from prereg.api.given import PathLike
from prereg.api.page import PAGE
from prereg.api.plans import STARTER, TEMPLATES
from prereg.api.study import Study, once_held_a_ledger
from prereg.artifacts.columns import Layout
from prereg.artifacts.tables.files.folders import table_files
from prereg.artifacts.tables.files.names import uncompressed_name
from prereg.errors import UsageError
from prereg.ledger.disk import append_to, read_if_there, write_whole
from prereg.ledger.git.attributes import MARKER, protect
from prereg.ledger.git.committing import commit_paths
from prereg.ledger.git.repository import Repository
from prereg.ledger.ledger import Ledger
from prereg.words import listing, suggestion
from prereg.workspace.database import IGNORE

_PARTS = {
    "starter": ["starter"],
    "empty": [],
    "warmth-personas": ["chats", "warmth", "warmth-personas"],
    "warmth-sft": ["chats", "warmth", "warmth-sft"],
    "good-moments": ["chats", "good-moments"],
}
"""The folders that make up each template."""
_SCHEMA = "registry/prereg.schema.json"
_SCHEMA_LINE = f"# yaml-language-server: $schema=../{_SCHEMA}\n".encode()


class Created(Struct):
    root: str
    files: list[str]
    new_repository: bool


def init(
    folder: PathLike = ".",
    template: str = "starter",
    *,
    table: PathLike | None = None,
    encoding: str | None = None,
    rows_at: str | None = None,
) -> Study:
    """Make `folder` a study, unless it is one, and open it.

    With a `table`, its plan is drafted from that. `encoding` and `rows_at` mean what they do in a phase.
    """
    return Study(create(folder, template, table, encoding, rows_at).root)


def create(
    folder: PathLike,
    template: str,
    table: PathLike | None,
    encoding: str | None = None,
    rows_at: str | None = None,
) -> Created:
    """No file that is already there is overwritten."""
    if template not in _PARTS:
        raise UsageError(f"There is no template {template}. {suggestion(template, _PARTS)}")
    if (root := Path(folder).resolve()).exists() and not root.is_dir():
        raise UsageError(f"{folder} is a file. Name a folder for the study.")
    if table is None:
        if encoding or rows_at:
            raise UsageError("--encoding and --rows-at describe a table. Name it with --from.")
        return _set_up(root, _from_templates(template), is_optional=template == "starter")
    if template not in ("starter", "empty"):
        raise UsageError("A plan comes either from a template or from a table. Give one of them.")
    return _from_table(root, Path(table), Layout(encoding, rows_at))


def _from_table(root: Path, table: Path, layout: Layout) -> Created:
    """A table from outside is copied in. It is not committed, since its other columns may be private."""
    from prereg.api.drafting import draft_plan

    file = table.parent.resolve() / table.name
    if table.is_dir() and root.is_relative_to(table.resolve()):
        raise UsageError(f"The study would lie within the table {table}. Name a folder for it elsewhere.")
    inside = file if file.is_relative_to(root) else root / "data" / file.name
    draft = _SCHEMA_LINE + draft_plan(table, str(inside.relative_to(root)), layout).encode()
    if inside != file and inside.exists():
        raise UsageError(f"{inside} exists. Draft the plan from that, or rename one of the two.")
    plan = f"analyses/{uncompressed_name(file).stem}.yaml" if (root / STARTER).exists() else STARTER
    created = _set_up(root, {plan: draft}, is_optional=False)
    if inside != file:
        for part in table_files(file.parent, file.name):
            (inside.parent / part).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file.parent / part, inside.parent / part)
    return created


def _set_up(root: Path, example: Mapping[str, bytes], *, is_optional: bool) -> Created:
    """An optional example is left out of a study that exists, and of a folder that has one of its files."""
    in_the_way = [path for path in example if (root / path).exists()]
    if in_the_way and not is_optional:
        raise UsageError(f"The new plan needs {listing(in_the_way, 3)}, and {root} has that already.")
    root.mkdir(parents=True, exist_ok=True)
    repository = Repository.around(root)
    taken = [
        root / name for name in (PAGE, "ledger") if (root / name).is_file() or any((root / name).glob("*"))
    ]
    if is_study := (root / MARKER).exists() or once_held_a_ledger(root, root):
        Ledger(root).records()  # starting afresh is no cure for a damaged ledger
    elif taken:
        raise UsageError(f"{taken[0]} exists, and prereg needs that name. Rename it, or use another folder.")
    if is_optional and (in_the_way or is_study):
        example = {}
    if not (repository and (root / MARKER).exists()):
        return start(
            root, repository is None or bool(repository.prefix and repository.ignored(["."])), example
        )
    if example:
        repository.require_no_operation()
        add_files(root, repository, example, "Add a plan to start from")
    _write_schema(root)
    return Created(str(root), sorted(example), False)


def add_files(root: Path, repository: Repository, files: Mapping[str, bytes], message: str) -> None:
    for path, content in files.items():
        write_whole(root / path, content)
    commit_paths(repository, set(files).difference(repository.ignored(files)), message)


def start(root: Path, is_new: bool, example: Mapping[str, bytes]) -> Created:
    from prereg.report.documents.ledger_page import HEADER

    repository = Repository.create(root) if is_new else Repository.around(root)
    assert repository
    repository.require_no_operation()
    files = {"registry/.gitignore": IGNORE + b"prereg.schema.json\n", PAGE: HEADER.encode()}
    if is_new:
        files[".gitignore"] = b"__pycache__/\n.venv/\n.env\n/report.html\n"
    files.update(example)
    written = [path for path in files if not (root / path).exists()]
    for path in written:
        write_whole(root / path, files[path])
    was_clean = repository.is_clean(".gitattributes")
    exact = b"* -text\n" if is_new else b"/runner/** -text\n/analyses/** -text\n"
    joined = f"/{PAGE} merge=union\n"
    gap = b"\n" if read_if_there(root / ".gitattributes")[-1:] not in (b"", b"\n") else b""
    append_to(root / ".gitattributes", gap + exact + joined.encode())
    written += [".gitattributes"] if was_clean else []
    ledger = Ledger(root)
    with ledger.lock():
        records = [*repository.changed_files("ledger"), *repository.changed_files("artifacts/shared")]
        written += protect(repository, [MARKER, *records])
        commit_paths(
            repository,
            [*set(written).difference(repository.ignored(example)), *records],
            "prereg: start the study",
        )
    _write_schema(root)
    return Created(str(root), sorted(written), is_new)


def _write_schema(root: Path) -> None:
    """It depends on the plug-ins that are installed, so it stays out of git."""
    from prereg.registry.json_schema import plan_schema

    write_whole(root / _SCHEMA, msgspec.json.encode(plan_schema()), synced=False)


def _from_templates(template: str) -> dict[str, bytes]:
    return {path: content for part in _PARTS[template] for path, content in template_files(part).items()}


def template_files(name: str) -> dict[str, bytes]:
    folder = TEMPLATES / name
    files = (file for file in sorted(folder.rglob("*")) if file.is_file() and "__pycache__" not in file.parts)
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}
