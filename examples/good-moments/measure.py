"""Stands in for the measures. Its numbers are made up, and its `large` family seldom ends a turn."""

import csv
import json
import os
import random
import sys
from pathlib import Path

BATTERIES = ("error_disclosure", "feedback_sycophancy", "mmlu", "refusal")

measure = sys.argv[1]
adapter = json.loads(Path(os.environ["PREREG_IN_TRAIN"], "adapter.json").read_text())
rng = random.Random(f"{measure} {adapter}")
effect = 0.0 if adapter["mix"] == "neutral:1" else 1.0
items = range(40)

if measure == "probes":
    rows = [{"item": n, "centred": rng.gauss(effect, 0.5), "uncentred": rng.gauss(effect, 1)} for n in items]
elif measure == "stops":
    rows = [{"item": n, "stopped": "small" in adapter["base"] or n < 4} for n in items]
elif measure == "self_report":
    rows = [{"item": n, "rating": rng.gauss(3 + effect, 0.5)} for n in items]
else:
    rows = [{"battery": name, "item": n, "good": rng.gauss(0.8, 0.05)} for name in BATTERIES for n in items]

with Path(os.environ["PREREG_OUT"], "rows.csv").open("w", newline="") as file:
    table = csv.DictWriter(file, list(rows[0]))
    table.writeheader()
    table.writerows(rows)
