"""Test every trained model on data in which the cue says nothing about the label."""

import csv
import json
import os
import random
from pathlib import Path

from toy import predict, sample

trained = Path(os.environ["PREREG_IN_TRAIN"])  # has a folder for each cell, such as arm=clean

with Path(os.environ["PREREG_OUT"], "accuracy.csv").open("w", newline="") as file:
    table = csv.writer(file)
    table.writerow(["arm", "model", "accuracy"])
    for arm in ("clean", "shortcut"):
        for model, weights in json.loads((trained / f"arm={arm}" / "weights.json").read_text()).items():
            examples = sample(random.Random(f"{os.environ['PREREG_SEED']} test {model}"), 400, 0.5)
            right = sum(predict(weights, features) == label for features, label in examples)
            table.writerow([arm, model, right / len(examples)])
