"""An Inspect task whose answers are scripted, so that its scores are known."""

import sys

import rich.traceback
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import Score, accuracy, match, scorer
from inspect_ai.solver import solver

# A log holds each error's traceback in two forms, and with them the machine's paths.
sys.tracebacklimit = 0
rich.traceback.walk_tb = lambda _: ()


@solver
def scripted(right, broken):
    async def solve(state, generate):
        number = state.metadata["number"]
        if number == broken:
            raise RuntimeError("the model is down")
        is_right = number + state.epoch <= right + 1
        state.output = ModelOutput.from_content("mockllm/model", str(2 * number if is_right else 99))
        return state

    return solve


@scorer(metrics=[accuracy()])
def graded():
    async def score(state, target):
        return Score(value="CPNI"[(state.metadata["number"] - 1) % 4])

    return score


@scorer(metrics=[accuracy()])
def shy():
    async def score(state, target):
        return Score.unscored() if state.metadata["number"] == 2 else Score(value=state.epoch == 1)

    return score


@task
def sums(count=4, right=3, broken=0):
    samples = [
        Sample(id=f"1.{n}", input=f"{n} + {n}?", target=str(2 * n), metadata={"number": n})
        for n in range(1, count + 1)
    ]
    return Task(dataset=samples, solver=scripted(right, broken), scorer=[match(), graded(), shy()])
