"""A finished study to explore."""

from pathlib import Path

from prereg.api.given import PathLike
from prereg.api.plans import STARTER
from prereg.api.scaffold import add_files, start, template_files
from prereg.api.study import Study
from prereg.errors import Exit, PhaseError, UsageError
from prereg.ledger.disk import write_whole
from prereg.workspace.watcher import Watcher

_PERSONAS = "analyses/warmth_personas.yaml"


def demo(folder: PathLike, watcher: Watcher | None = None) -> Study:
    """Register and run two plans in a new repository: the starter, and one on published scores."""
    root = Path(folder).resolve()
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise UsageError(f"{folder} is not an empty folder. Give the demo a new one.")
    root.mkdir(parents=True, exist_ok=True)
    start(root, True, template_files("starter"))
    study = Study(root, watcher)
    _run(study, study.add_entry(root / STARTER).entry)

    personas = template_files("personas")
    add_files(
        root,
        study.workspace.ledger.git,
        personas,
        "Add the published cell means of the warmth personas study",
    )
    entry = study.add_entry(root / _PERSONAS).entry
    _run(study, entry)
    study.add_note(
        "These are 12 published cell means from superkaiba/explore-persona-space (eval_results/issue_515). "
        "The study's author argued afterwards that the gate was off scale, and chose no new threshold.",
        entry=entry,
    )
    write_whole(root / _PERSONAS, personas[_PERSONAS].replace(b"value: 0.15", b"value: 0.01"))
    reason = (
        "A hypothetical that the study's author did not take: lower the threshold after seeing the lifts."
    )
    _run(study, study.add_entry(amends=entry, reason=reason).entry)
    return study


def _run(study: Study, entry: str) -> None:
    if study.run(entry).exit_code not in (Exit.OK, Exit.GATE):
        raise PhaseError(
            f"The demo's entry {entry} did not finish. See `prereg show {entry}` in {study.root}."
        )
