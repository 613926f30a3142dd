"""`prereg init` starts a study, with a starter plan, a template or a draft."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from prereg.cli.options import add_json_option
from prereg.cli.views.next_steps import NextStep, enter_folder, show_next_steps
from prereg.report.terminal.screen import Screen

if TYPE_CHECKING:
    from prereg.authoring.scaffold import CreatedStudy
    from prereg.cli.console import Console

_SMALL_PLAN = "analyses/small.yaml"


def add_options(parser: ArgumentParser) -> None:
    add_json_option(parser)
    parser.add_argument(
        "dir",
        nargs="?",
        default=".",
        metavar="DIR",
        help="the study's folder, by default this one; it becomes a git repository if it is in "
        "none, and nothing in it is overwritten",
    )
    parser.add_argument(
        "--template",
        default="starter",
        metavar="NAME",
        help="what to start with: starter, empty, method-comparison, or one of the fine-tuning studies "
        "warmth-personas, warmth-sft and good-moments",
    )
    parser.add_argument(
        "--from", dest="table", metavar="TABLE", help="draft the plan from this table's columns"
    )
    parser.add_argument(
        "--encoding", metavar="NAME", help="the table's encoding, if not UTF-8, such as cp1252"
    )
    parser.add_argument("--rows-at", metavar="PATH", help="where its rows are: a path in JSON, or a sheet")


def run(options: Namespace, console: Console) -> None:
    from prereg.authoring.scaffold import create_study

    created = create_study(options.dir, options.template, options.table, options.encoding, options.rows_at)
    console.result(created, lambda screen: _show(screen, created, is_draft=bool(options.table)))


def _show(screen: Screen, created: CreatedStudy, *, is_draft: bool) -> None:
    if not created.files:
        screen.line(f"{created.root} is already a study.")
        return
    where = f"{created.root}, in a new git repository" if created.new_repository else created.root
    is_new_study = "PREREG.md" in created.files
    screen.line(f"Started a study in {where}." if is_new_study else f"Added a plan to {where}.")
    show_next_steps(screen, enter_folder(created.root) + _first_steps(created, is_draft))


def _first_steps(created: CreatedStudy, is_draft: bool) -> list[NextStep]:
    plans = [path for path in created.files if path.startswith("analyses/")]
    run_it = NextStep("prereg run", "run it behind its gates")
    if is_draft:
        edit = NextStep(f"$EDITOR {plans[0]}", "a draft: check its comparison, and set its threshold")
        return [edit, NextStep("prereg add entry", "register it"), run_it]
    if _SMALL_PLAN in plans:
        remark = "register the plan that suits a laptop; full.yaml is the whole study"
        return [
            NextStep(f"prereg add entry {_SMALL_PLAN}", remark),
            NextStep("prereg run", "run it, which takes the extra ml and a few minutes"),
        ]
    if plans:
        return [NextStep("prereg add entry", f"register {plans[0]}, a starter that runs as it is"), run_it]
    return [NextStep("prereg add entry", "once you have written plan.yaml"), run_it]
