"""Making a study: its folders, its git settings and a first plan. No file of the user's is overwritten."""

import shutil
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from prereg.artifacts.columns import Layout
from prereg.artifacts.tables.files.folders import table_files
from prereg.artifacts.tables.files.names import uncompressed_name
from prereg.authoring.template_files import STARTER, TEMPLATE_PARTS, files_of_template
from prereg.errors import UsageError
from prereg.ledger.disk import append_to, read_if_there, write_whole
from prereg.ledger.git.attributes import MARKER, protect
from prereg.ledger.git.committing import commit_paths
from prereg.ledger.git.repository import Repository
from prereg.ledger.ledger import Ledger
from prereg.words import listing, suggestion
from prereg.workspace.database import IGNORE
from prereg.workspace.location import PathLike, once_held_a_ledger
from prereg.workspace.page import HEADER, PAGE

_SCHEMA = "registry/prereg.schema.json"
_SCHEMA_LINE = f"# yaml-language-server: $schema=../{_SCHEMA}\n".encode()


class CreatedStudy(Struct):
    """Where a study is, and what was written to set it up."""

    root: str
    files: list[str]
    new_repository: bool


def create_study(
    folder: PathLike,
    template: str,
    table: PathLike | None,
    encoding: str | None = None,
    rows_at: str | None = None,
) -> CreatedStudy:
    """Make a folder a study, unless it is one, with a first plan from a template or from a table."""
    if template not in TEMPLATE_PARTS:
        raise UsageError(f"There is no template {template}. {suggestion(template, TEMPLATE_PARTS)}")
    root = Path(folder).resolve()
    if root.exists() and not root.is_dir():
        raise UsageError(f"{folder} is a file. Name a folder for the study.")
    if table is None:
        if encoding or rows_at:
            raise UsageError("--encoding and --rows-at describe a table. Name it with --from.")
        return _set_up(root, files_of_template(template), is_optional=template == "starter")
    if template not in ("starter", "empty"):
        raise UsageError("A plan comes either from a template or from a table. Give one of them.")
    return _set_up_from_table(root, Path(table), Layout(encoding, rows_at))


def _set_up_from_table(root: Path, table: Path, layout: Layout) -> CreatedStudy:
    """Set up a study with a plan that is drafted from a table.

    A table from outside is copied in. It is not committed, since its other columns may be private.
    """
    from prereg.authoring.draft import draft_plan

    if table.is_dir() and root.is_relative_to(table.resolve()):
        raise UsageError(f"The study would lie within the table {table}. Name a folder for it elsewhere.")
    source = table.parent.resolve() / table.name
    is_outside = not source.is_relative_to(root)
    target = root / "data" / source.name if is_outside else source
    draft = _SCHEMA_LINE + draft_plan(table, str(target.relative_to(root)), layout).encode()
    if is_outside and target.exists():
        raise UsageError(f"{target} exists. Draft the plan from that, or rename one of the two.")
    plan_path = f"analyses/{uncompressed_name(source).stem}.yaml" if (root / STARTER).exists() else STARTER
    created = _set_up(root, {plan_path: draft}, is_optional=False)
    if is_outside:
        for part in table_files(source.parent, source.name):
            copy = target.parent / part
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source.parent / part, copy)
    return created


def _set_up(root: Path, example: Mapping[str, bytes], *, is_optional: bool) -> CreatedStudy:
    """Start a study with the example's files, or add them to the study that is there.

    An optional example is left out of a study that exists, and of a folder that has one of its files.
    """
    in_the_way = [path for path in example if (root / path).exists()]
    if in_the_way and not is_optional:
        raise UsageError(f"The new plan needs {listing(in_the_way, 3)}, and {root} has that already.")
    root.mkdir(parents=True, exist_ok=True)
    repository = Repository.around(root)
    has_marker = (root / MARKER).exists()
    is_study = has_marker or once_held_a_ledger(root)
    if is_study:
        Ledger(root).records()  # It raises if the ledger is damaged, which starting afresh must not hide.
    else:
        _check_names_are_free(root)
    if is_optional and (in_the_way or is_study):
        example = {}

    if repository and has_marker:
        return _add_to_study(root, repository, example)
    if repository and not _ignores_folder(repository):
        return start_study(root, repository, example, is_new_repository=False)
    return start_study(root, Repository.create(root), example, is_new_repository=True)


def _check_names_are_free(root: Path) -> None:
    for path in (root / PAGE, root / "ledger"):
        if path.is_file() or any(path.glob("*")):
            raise UsageError(f"{path} exists, and prereg needs that name. Rename it, or use another folder.")


def _ignores_folder(repository: Repository) -> bool:
    """Tell whether the repository around the study ignores the study's whole folder."""
    return bool(repository.prefix and repository.ignored(["."]))


def _add_to_study(root: Path, repository: Repository, example: Mapping[str, bytes]) -> CreatedStudy:
    if example:
        repository.require_no_operation()
        commit_files(root, repository, example, "Add a plan to start from")
    _write_schema(root)
    return CreatedStudy(str(root), sorted(example), new_repository=False)


def commit_files(root: Path, repository: Repository, files: Mapping[str, bytes], message: str) -> None:
    """Write files into a study, and commit those that git does not ignore."""
    for path, content in files.items():
        write_whole(root / path, content)
    commit_paths(repository, set(files).difference(repository.ignored(files)), message)


def start_study(
    root: Path, repository: Repository, example: Mapping[str, bytes], *, is_new_repository: bool
) -> CreatedStudy:
    """Write prereg's own files and the example's, and commit them with any records that are there."""
    repository.require_no_operation()
    files = {"registry/.gitignore": IGNORE + b"prereg.schema.json\n", PAGE: HEADER.encode()}
    if is_new_repository:
        files[".gitignore"] = b"__pycache__/\n.venv/\n.env\n/report.html\n"
    files.update(example)
    written = [path for path in files if not (root / path).exists()]
    for path in written:
        write_whole(root / path, files[path])

    # If the user has uncommitted edits in .gitattributes, committing it is left to them.
    if repository.is_clean(".gitattributes"):
        written.append(".gitattributes")
    _add_git_attributes(root, is_new_repository=is_new_repository)

    with Ledger(root).lock():
        records = [*repository.changed_files("ledger"), *repository.changed_files("artifacts/shared")]
        written += protect(repository, [MARKER, *records])
        not_ignored = set(written).difference(repository.ignored(example))
        commit_paths(repository, [*not_ignored, *records], "prereg: start the study")
    _write_schema(root)
    return CreatedStudy(str(root), sorted(written), is_new_repository)


def _add_git_attributes(root: Path, *, is_new_repository: bool) -> None:
    """Keep git from changing the line ends of pinned files, and from stopping a merge at `PREREG.md`."""
    file = root / ".gitattributes"
    lines = b"* -text\n" if is_new_repository else b"/runner/** -text\n/analyses/** -text\n"
    lines += f"/{PAGE} merge=union\n".encode()
    existing = read_if_there(file)
    if existing and not existing.endswith(b"\n"):
        lines = b"\n" + lines
    append_to(file, lines)


def _write_schema(root: Path) -> None:
    """Write the JSON Schema for editors. It depends on the installed plug-ins, so it stays out of git."""
    from prereg.registry.json_schema import plan_schema

    write_whole(root / _SCHEMA, msgspec.json.encode(plan_schema()), synced=False)
