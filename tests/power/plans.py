"""The plan that the power tests edit, and ways to read an answer."""

import math

import pytest

PLAN = """\
title: T
phases:
  scores:
    run: python absent.py
    table: t.csv
    columns: {arm: text, g: text, run: text, item: text, x: number, y: number, ok: boolean}
    expect: {cells: {arm: [a, b, c]}, rows_per_cell: 20}
estimates:
  lift: {from: scores, mean: x, compare: {arm: [a, b]}, cluster: [item], interval: t}
  other: {from: scores, mean: x, compare: {arm: [c, b]}, cluster: [item]}
gates:
  gate: {pass: lift.low > 0}
"""
STATED = "--effect lift=0.25 --sd lift=0.5"
GROUPS = ("[a, b, c]}", "[a, b, c], g: [g0, g1, g2, g3, g4, g5]}")
CROSSED = ("cluster: [item], interval", "cluster: [run, item], interval")
RATE = (
    "mean: x, compare: {arm: [a, b]}, cluster: [item], interval: t",
    "rate: ok, compare: {arm: [a, b]}, cluster: [item]",
)


def passes(found, scenario="effect"):
    return found["gates"]["gate"][scenario]["passed"]["share"]


def near(chance, simulations=400):
    return pytest.approx(chance, abs=3 * math.sqrt(chance * (1 - chance) / simulations))


def write_pilot(folder, header, rows):
    (folder / "pilot.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
