"""prereg's variables are filled in anywhere in an argument, and nothing that is filled in is read again."""

import subprocess

import pytest

from prereg.registry.format.placeholders import command_arguments

VARIABLES = {"PREREG_OUT": "/my {arm} $(x)/out", "PREREG_IN_TRAIN": "/in"}
OUT = VARIABLES["PREREG_OUT"]


@pytest.mark.parametrize(
    ("written", "filled"),
    [
        ("hydra.run.dir=$PREREG_OUT", f"hydra.run.dir={OUT}"),
        ("+dir=${PREREG_OUT}_{arm}", f"+dir={OUT}_warm"),
        ("base=x,peft=$PREREG_IN_TRAIN,to=$PREREG_OUT/a", f"base=x,peft=/in,to={OUT}/a"),
        ("""'{"from": "$PREREG_IN_TRAIN"}'""", '{"from": "/in"}'),
        ("--smoke=$PREREG_SMOKE", "--smoke="),
        ("${hydra:job}/$HOME", "${hydra:job}/$HOME"),
        ("bash job.sh -c dir=$PREREG_IN_TRAIN", "dir=/in"),
    ],
)
def test_a_variable_is_filled_in_wherever_it_stands(written, filled):
    assert command_arguments(f"env {written}", {"arm": "warm"}, VARIABLES)[-1] == filled


def test_a_matrix_value_that_looks_like_a_variable_stays_text():
    cell = {"a": "$PREREG_OUT {b}", "b": "$", "c": "_X"}
    filled = command_arguments("say {a} {b}PREREG_OUT $PREREG_IN_TRAIN{c}", cell, VARIABLES)
    assert filled == ["say", "$PREREG_OUT {b}", "$PREREG_OUT", "/in_X"]


@pytest.mark.parametrize("shell", ["sh -c", "env A=1 /bin/sh -ec", "bash -o pipefail -c -e"])
def test_a_shell_script_expands_its_own_variables_so_that_a_path_is_not_run(shell):
    command = command_arguments(f"""{shell} 'echo "$PREREG_OUT" "$0"' $PREREG_IN_TRAIN""", {}, VARIABLES)
    assert subprocess.check_output(command, env=VARIABLES, text=True) == f"{OUT} /in\n"


def test_a_variable_that_the_phase_is_not_given_is_refused_at_registration(lab):
    lab.plan("python probe.py", "python probe.py peft=$PREREG_IN_SCORES")
    assert "is given no $PREREG_IN_SCORES" in lab.add(expect=2).err
    lab.plan("requires: [warm_enough]", "requires: [warm_enough, scores]")
    lab.add()
