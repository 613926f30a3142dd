"""Pinning all of a plan's files at registration, and reporting those that cannot be pinned."""

import os
import re
import shutil
from collections.abc import Collection, Iterable

from prereg.artifacts.store import Store
from prereg.artifacts.tables.files.patterns import covers
from prereg.registry.format.graph import ESTIMATES, PHASES
from prereg.registry.format.held_out import HELD_OUT
from prereg.registry.format.paths import has_code_suffix
from prereg.registry.format.phase import Phase, Pins
from prereg.registry.format.placeholders import fill, input_variable, split_command
from prereg.registry.format.plan import Plan
from prereg.registry.pins.files import MissingInputError, hash_all, pin_phase
from prereg.registry.pins.held_out import pin_held_out
from prereg.registry.pins.references import References, is_code, is_own
from prereg.registry.planfile.document import Document, Place
from prereg.registry.resolver.amendment import AmendedLineage

_LONGEST_PATH_BYTES = 200
_SOME_OWN_FILES = (
    "ledger/entries/x",
    "artifacts/local/x",
    "artifacts/shared/x",
    "registry/prereg.x",
    ".git/x",
)
"""A made-up file in each of prereg's own places. A `writes` that covers one would replace the real ones."""


class PlanPinner:
    """Pins one plan. A file that one of its `forebears` pinned keeps that pin, unless it has changed."""

    def __init__(self, store: Store, document: Document, forebears: Iterable[Plan]) -> None:
        self._store = store
        self._document = document
        self._references = References(store.root)
        self._earlier_pins: dict[str, list[str]] = {}
        for plan in forebears:
            for path, digest in plan.all_pins().items():
                self._earlier_pins.setdefault(path, []).append(digest)
        self.warnings: list[str] = []

    def pin(
        self, plan: Plan, smoke: dict[str, Phase], own_phases: Collection[str], amended: AmendedLineage | None
    ) -> None:
        """Put pins into the plan and its smoke phases, or raise PlanError with all the problems so far.

        Only `own_phases` are pinned. The others are adopted whole, and nothing of them runs here.
        """
        for name in plan.held_out:
            self._pin_held_out(plan, name, amended)
        self._document.raise_problems()
        for name in plan.phases:
            if name in own_phases:
                plan.phases[name] = self._pin_phase(name, plan.phases[name], amended)
        for name in smoke:
            smoke[name] = self._pin_phase(name, smoke[name], None)
        for name, estimate in plan.estimates.items():
            if estimate.function:
                self._pin_function(plan, name, estimate.function)
        self._document.raise_problems()
        self._check_writes(plan)
        self._document.raise_problems()

    def _pin_held_out(self, plan: Plan, name: str, amended: AmendedLineage | None) -> None:
        earlier = list(amended.plans[-1].held_out.values()) if amended else []
        try:
            plan.held_out[name] = pin_held_out(self._references, self._store, plan.held_out[name], earlier)
        except MissingInputError as error:
            self._document.problem((HELD_OUT, name), str(error))

    def _pin_phase(self, name: str, phase: Phase, amended: AmendedLineage | None) -> Phase:
        try:
            if amended:
                phase = amended.repin(self._references, self._store, name, phase, self._earlier_pins)
            else:
                phase = pin_phase(self._references, self._store, phase, self._earlier_pins)
        except MissingInputError as error:
            self._document.problem((PHASES, name, "inputs"), str(error))
            return phase
        if phase.kind == "run":
            self._check_command((PHASES, name, "run"), phase)
        return phase

    def _pin_function(self, plan: Plan, name: str, function: str) -> None:
        script = os.path.normpath(function.rpartition(":")[0])
        if script in self._references.expand(script):
            files = self._references.reached([script])
            plan.function_pins[name] = hash_all(self._store, files, self._earlier_pins)
        else:
            self._document.problem((ESTIMATES, name, "function"), f"there is no file {script} in the study.")

    def _check_command(self, place: Place, phase: Phase) -> None:
        program = split_command(phase.source)[0]
        is_bare_name = re.fullmatch(r"[\w.-]+", program)
        if is_bare_name and program != "python" and not shutil.which(program):
            self._warn(place, f"there is no command {program} on this machine's PATH.")
        pins = phase.all_pins()
        for path in _possible_paths(phase):
            if os.path.normpath(path) not in pins:
                self._check_unpinned_path(place, path, pins)

    def _check_unpinned_path(self, place: Place, path: str, pins: Pins) -> None:
        """Refuse a script that is not there, since it could be written after the fact. Warn of the rest."""
        file = self._store.root / path
        if not file.exists():
            if is_code(file) and not os.path.isabs(path):
                message = f"there is no file {path} in the study. Paths start at the study's root."
                self._document.problem(place, message)
        elif file.is_dir():
            prefix = f"{os.path.normpath(path)}/"
            if path != "." and not any(pin.startswith(prefix) for pin in pins):
                self._warn(place, f"the folder {path} is not pinned. If it is read, add it to `inputs`.")
        elif has_code_suffix(path) and os.path.relpath(file, self._store.root).startswith("../"):
            self._warn(place, f"{path} is outside the repository, so it is not pinned.")

    def _check_writes(self, plan: Plan) -> None:
        """Check that no file which a phase will replace is prereg's own, or another's pinned input."""
        pinned_for = {}
        for name, phase in plan.phases.items():
            pinned_for.update(dict.fromkeys(phase.all_pins(), name))
        for name, phase in plan.phases.items():
            place = (PHASES, name, "writes")
            for path in phase.written_paths():
                if path == "." or is_own(path) or any(covers(path, own) for own in _SOME_OWN_FILES):
                    self._document.problem(place, f"{path} is among prereg's own files.")
            replaced = phase.replaced_paths()
            for path in pinned_for:
                if path in replaced:
                    self._document.problem(
                        place,
                        f"{path} would be pinned for {pinned_for[path]}. Have it read "
                        f"${input_variable(name)} instead, or list the file under its `unpinned`.",
                    )

    def _warn(self, place: Place, message: str) -> None:
        self.warnings.append(self._document.describe(place, message))


def _possible_paths(phase: Phase) -> list[str]:
    """Return the arguments of a command, in any cell, that could be paths. `--data=x.csv` gives `x.csv`."""
    template = split_command(phase.source)
    words: set[str] = set()
    for cell in phase.cells().values():
        words.update(fill(word, cell) for word in template)
    paths = []
    for word in sorted(words):
        path = word.partition("=")[2] if word.startswith("-") else word
        if 0 < len(os.fsencode(path)) <= _LONGEST_PATH_BYTES and not re.search(r"[\s$:*={]", path):
            paths.append(path)
    return paths
