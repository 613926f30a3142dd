"""The plan that the tests of pre-launch checks edit."""

PLAN = """\
title: T
thresholds:
  nat: {value: 0.15, unit: Nat, basis: b}
  normalised: {value: 0.15, unit: normalised units, basis: b}
  bare: {value: 0.15, basis: b}
  half: {fraction: 0.5, anchor: x}
  rho: {value: 0.5, unit: correlation, basis: b}
phases:
  p:
    file: t.csv
    columns: {arm: text, g: text, item: text, s: {type: number, unit: nats}, u: number, ok: boolean}
    expect: {cells: {arm: [a, b], g: [g0, g1, g2]}}
estimates:
  x: {from: p, mean: s, compare: {arm: [a, b]}, cluster: [item]}
  y: {from: p, mean: u, cluster: [item], interval: percentile}
  r: {from: p, rate: ok, cluster: [item]}
  g: {from: p, mean: s, compare: {arm: [a, b]}, by: [g], cluster: [item]}
  h: {from: p, rate: ok, compare: {arm: [a, b]}, by: [g]}
gates:
  gate: {pass: 'RULE'}
hypotheses:
  H: {outcomes: {a: x > 0, z: otherwise}}
"""
