# yaml-language-server: $schema=../registry/prereg.schema.json
# A plan that runs as it is: `prereg add entry`, then `prereg run --entry 1`.
# Replace its parts with your own. Paths start at the study's root.
title: A classifier that learns a shortcut fails when the shortcut breaks
seed: 7 # commands get it as $PREREG_SEED

# Name the numbers that decide things, and say where each comes from.
# Moving one after any attempt at its data is flagged, even after a crash or a smoke run.
thresholds:
  min_reliance:
    value: 0.2
    unit: share
    basis: a model that changes one answer in five for the cue is plainly using it
  min_harm:
    value: 0.05
    unit: share
    basis: the smallest loss of accuracy that would make us retrain

phases:
  # A phase is any command. Registering pins its script, and every study file that the script imports.
  train:
    run: python runner/train.py --arm {arm}
    matrix: {arm: [clean, shortcut]} # one job for each arm; their tables are stacked
    table: reliance.csv # the script writes it into $PREREG_OUT
    columns:
      model: text
      flipped: {type: number, unit: share}
    expect: {rows_per_cell: 12} # anything else is logged as a shortfall

  # This one cannot start until the gate has passed. It finds the trained models in $PREREG_IN_TRAIN.
  shifted_test:
    requires: [train, shortcut_learned]
    run: python runner/shifted_test.py
    table: accuracy.csv
    columns:
      arm: text
      model: text
      accuracy: {type: number, unit: share}

# prereg computes these from the rows. `cluster` names the independent units; both arms have the
# same twelve labels, so they are paired.
estimates:
  reliance: {from: train, mean: flipped, compare: {arm: [shortcut, clean]}, cluster: [model]}
  harm: {from: shifted_test, mean: accuracy, compare: {arm: [clean, shortcut]}, cluster: [model]}

# The manipulation check: did the treatment take? If not, H1 is untested rather than refuted.
gates:
  shortcut_learned:
    pass: reliance >= min_reliance and reliance.low > 0

hypotheses:
  H1:
    claim: Training with a spurious cue costs accuracy once the cue stops predicting the label.
    outcomes: # the first that holds
      supported: harm >= min_harm and harm.low > 0
      refuted: harm.high < min_harm
      inconclusive: otherwise
