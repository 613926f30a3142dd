"""The two ways to get a new `Study`: one to work in, and a finished one to explore."""

from pathlib import Path

from prereg.api.study import Study
from prereg.authoring.scaffold import commit_files, create_study, start_study
from prereg.authoring.template_files import STARTER, files_of_part
from prereg.errors import Exit, PhaseError, UsageError
from prereg.ledger.disk import write_whole
from prereg.ledger.git.repository import Repository
from prereg.workspace.location import PathLike
from prereg.workspace.watcher import Watcher

_PERSONAS = "analyses/warmth_personas.yaml"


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
    return Study(create_study(folder, template, table, encoding, rows_at).root)


def demo(folder: PathLike, watcher: Watcher | None = None) -> Study:
    """Register and run two plans in a new repository: the starter, and one on published scores."""
    root = Path(folder).resolve()
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise UsageError(f"{folder} is not an empty folder. Give the demo a new one.")
    root.mkdir(parents=True, exist_ok=True)
    start_study(root, Repository.create(root), files_of_part("starter"), is_new_repository=True)
    study = Study(root, watcher)
    _run(study, study.add_entry(root / STARTER).entry)
    _add_personas(study)
    return study


def _add_personas(study: Study) -> None:
    """Run a plan whose gate fails, and then lower its threshold, so that the audit has something to flag."""
    files = files_of_part("personas")
    message = "Add the published cell means of the warmth personas study"
    commit_files(study.root, study.workspace.ledger.git, files, message)
    entry = study.add_entry(study.root / _PERSONAS).entry
    _run(study, entry)
    study.add_note(
        "These are 12 published cell means from superkaiba/explore-persona-space (eval_results/issue_515). "
        "The study's author argued afterwards that the gate was off scale, and chose no new threshold.",
        entry=entry,
    )
    write_whole(study.root / _PERSONAS, files[_PERSONAS].replace(b"value: 0.15", b"value: 0.01"))
    reason = (
        "A hypothetical that the study's author did not take: lower the threshold after seeing the lifts."
    )
    _run(study, study.add_entry(amends=entry, reason=reason).entry)


def _run(study: Study, entry: str) -> None:
    if study.run(entry).exit_code not in (Exit.OK, Exit.GATE):
        raise PhaseError(
            f"The demo's entry {entry} did not finish. See `prereg show {entry}` in {study.root}."
        )
