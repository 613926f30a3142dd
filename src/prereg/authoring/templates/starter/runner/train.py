"""Train twelve models for one arm, and measure how often each changes its answer when the cue flips."""

import argparse
import csv
import json
import os
import random
from pathlib import Path

from toy import fit, predict, sample

CUE_AGREES = {"clean": 0.5, "shortcut": 0.95}

parser = argparse.ArgumentParser()
parser.add_argument("--arm", choices=CUE_AGREES, required=True)
arm = parser.parse_args().arm
out = Path(os.environ["PREREG_OUT"])

models = {}
with (out / "reliance.csv").open("w", newline="") as file:
    table = csv.writer(file)
    table.writerow(["model", "flipped"])
    for model in range(12):
        rng = random.Random(f"{os.environ['PREREG_SEED']} train {model}")
        weights = models[model] = fit(sample(rng, 300, CUE_AGREES[arm]))
        probes = [features for features, _ in sample(rng, 200, 0.5)]
        flips = sum(predict(weights, x) != predict(weights, [*x[:-1], -x[-1]]) for x in probes)
        table.writerow([model, flips / len(probes)])
        print(f"model {model}: the cue flips {flips} of {len(probes)} answers")

(out / "weights.json").write_text(json.dumps(models))
