# yaml-language-server: $schema=../registry/prereg.schema.json
title: A hidden layer beats a linear model on three small data sets

# Only a phase that opens these files can read them, and the study gets one look.
held_out:
  test_sets: data/*/test.csv

thresholds:
  min_gain: {value: 0.01, basis: one point of accuracy is the least that would justify the larger model}

phases:
  # Each learning rate is scored on the validation set.
  sweep:
    run: >-
      python runner/fit.py --method {method} --lr {lr} --seed 0
      --train data/{dataset}/train.csv --score data/{dataset}/validation.csv
    matrix:
      dataset: &datasets [wine, breast_cancer, digits]
      method: &methods [linear, mlp]
      lr: [0.001, 0.01, 0.1]
    table: predictions.csv
    columns: {item: text, correct: boolean, loss: number}

  # Both methods are tuned alike, on each data set. The winner is {best.lr}.
  best: {requires: [sweep], choose: lr, lowest: loss, by: [dataset, method]}

  test:
    opens: [test_sets]
    run: >-
      python runner/fit.py --method {method} --lr {best.lr} --seed {seed}
      --train data/{dataset}/train.csv --score data/{dataset}/test.csv
    matrix: {dataset: *datasets, method: *methods, seed: [1, 2, 3]}
    table: predictions.csv
    columns: {item: text, correct: boolean}

estimates:
  # The intervals allow for both the seeds and the test items.
  accuracy: {from: test, rate: correct, by: [dataset, method], cluster: [seed, item]}
  gain:
    from: test
    rate: correct
    compare: {method: [mlp, linear]}
    by: [dataset]
    cluster: [seed, item]
    adjust: holm

hypotheses:
  H1:
    claim: A hidden layer raises test accuracy.
    outcomes:
      better: gain >= min_gain and gain.low > 0
      no_better: gain.high < min_gain
      inconclusive: otherwise

figures:
  accuracy: {bars: accuracy}
