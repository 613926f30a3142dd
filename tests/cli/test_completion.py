"""Shell completion offers the commands and the study's own names."""

import os

import pytest


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("prereg ru", "run"),
        ("prereg run --phase sc", "scores"),
        ("prereg gate w", "warm_enough"),
        ("prereg show ", "1"),
    ],
)
def test_completion_offers_commands_and_the_studys_own_names(failed, tmp_path, line, offered):
    answer = tmp_path / "completions"
    variables = {
        "_ARGCOMPLETE": "1",
        "COMP_LINE": line,
        "COMP_POINT": str(len(line)),
        "_ARGCOMPLETE_STDOUT_FILENAME": str(answer),
    }
    failed.start(env={**os.environ, **variables}).communicate()
    assert offered in answer.read_text().split()
    assert "complete " in failed("completion", "bash").out
