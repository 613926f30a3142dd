"""How often each interval misses the truth, in each tail, and how wide it is.

    python benchmarks/calibration.py [--simulations N] [--scores CSV] [--only TEXT]

Prints Markdown tables. Exits with 1 if `auto` misses more than 3.5% in a tail on a target design.
"""

import argparse
import sys
import zlib
from pathlib import Path

import designs
import hard_designs
import numpy as np

from prereg.analyses.estimate import AUTO_VERSION, Estimate
from prereg.analyses.estimation.from_arrays import infer
from prereg.analyses.inference.design import Design

LIMIT = 0.035
METHODS = {
    "`auto`": {},
    "version 1": {"auto_version": 1, "folds": 0, "score_range": []},
    "`t`": {"interval": "t"},
    "`percentile`": {"interval": "percentile"},
}
SECTIONS = (
    ("Target designs", designs.targets, ("`auto`", "version 1", "`t`", "`percentile`")),
    ("Edges and unequal arms", hard_designs.tuned_on, ("`auto`", "version 1")),
    ("Designs that nothing was tuned to", hard_designs.held_out, ("`auto`", "version 1")),
    ("Other means and rates", designs.harder_means, ("`auto`", "version 1", "`t`")),
    ("Tiny yes/no samples", designs.tiny_answers, ("`auto`",)),
    ("Other statistics", designs.other_statistics, ("`auto`",)),
)
TARGET_SECTIONS = 2
SLOWER = (hard_designs.tuned_on, hard_designs.held_out)


def simulated(case, method, simulations):
    """Every method sees the same studies, since the case's name is the seed."""
    rng = np.random.default_rng(zlib.crc32(case.name.encode()))
    settings = {"resamples": 2000, "auto_version": AUTO_VERSION, **case.settings, **METHODS[method]}
    settings.pop("is_new", None)
    estimate = Estimate(source="", columns=[], seed=0, **settings)
    design = case.design
    if estimate.is_version_1:  # Its units counted equally.
        design = Design(design.arm, [level.codes for level in design.levels])
    return (infer(estimate, design, [x.ravel() for x in case.draw(rng)]) for _ in range(simulations))


def measure(case, method, simulations):
    """The shares of intervals wholly above the truth, wholly below it and absent, and their median width."""
    found = simulated(case, method, simulations)
    low, high = np.array([(value.low, value.high) for value in found], dtype=float).T
    width = high - low
    return (low > case.truth).mean(), (high < case.truth).mean(), np.isnan(width).mean(), np.nanmedian(width)


def table(title, cases, methods, simulations):
    """Prints one table, and returns the worst tail of `auto`."""
    print(f"\n## {title}\n\n| Design |", " | ".join(f"{name} misses | width" for name in methods), "|")
    print("|---|" + "--:|--:|" * len(methods))
    worst = 0.0
    for one in cases:
        cells = []
        for method in methods:
            if method == "version 1" and one.settings.get("is_new"):
                cells += ["none", ""]
                continue
            above, below, absent, width = measure(one, method, simulations)
            cells += [
                f"{above:.1%} / {below:.1%}" + (f" ({absent:.1%} none)" if absent else ""),
                f"{width:.3g}",
            ]
            if method == "`auto`":
                worst = max(worst, above, below)
        print(f"| {one.name} | {' | '.join(cells)} |", flush=True)
    return worst


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--simulations", type=int, help="by default 5,000, or 2,000 for the slower sections")
    default = Path(__file__).parents[2] / "shared/studies/data/warmth_sft_scores.csv"
    parser.add_argument("--scores", type=Path, default=default, help="real scores: arm, prompt, sociot")
    parser.add_argument("--only", default="", help="run the designs or sections whose names hold this text")
    arguments = parser.parse_args()
    if not arguments.scores.exists():
        print(f"{arguments.scores} is absent, so the real differences are left out.", file=sys.stderr)
    print("Misses are the shares of 95% intervals above / below the truth; the width is the median.")

    worst = []
    for title, cases, methods in SECTIONS:
        chosen = [one for one in cases(arguments.scores) if arguments.only in f"{title}: {one.name}"]
        simulations = arguments.simulations or (2000 if cases in SLOWER else 5000)
        worst.append(table(title, chosen, methods, simulations) if chosen else 0.0)
    print("\n## Ties\n\n| Design, with no effect | p < 0.05 |\n|---|--:|")
    for one in designs.tied_ratings():
        if arguments.only in f"Ties: {one.name}":
            rejected = [value.p < 0.05 for value in simulated(one, "`auto`", arguments.simulations or 5000)]
            print(f"| {one.name} | {np.mean(rejected):.1%} |")
    return int(max(worst[:TARGET_SECTIONS]) > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
