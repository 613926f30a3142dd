"""What the figures share. They show the rows and their means, and leave intervals to the audit."""

import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from matplotlib.axes import Axes
from matplotlib.figure import Figure


def read_rows(folder: Path, table: str) -> list[dict]:
    """Return the rows of a required phase's JSON Lines table."""
    with (folder / table).open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def values_by(rows: list[dict], column: str, *keys: str) -> dict[tuple, list[float]]:
    """Return a column's values for each combination of the keys' labels, without the missing ones."""
    groups = defaultdict(list)
    for row in rows:
        if row[column] is not None:
            groups[tuple(row[key] for key in keys)].append(float(row[column]))
    return dict(sorted(groups.items()))


def means_by(rows: list[dict], column: str, *keys: str) -> dict[tuple, float]:
    """Return a column's mean for each combination of the keys' labels."""
    return {labels: fmean(values) for labels, values in values_by(rows, column, *keys).items()}


def paired_differences(rows: list[dict], column: str, key: str, first: str, second: str) -> list[float]:
    """Return the first arm's mean less the second's, for each prompt that both have."""
    means = means_by(rows, column, key, "id")
    differences = []
    for (arm, prompt), mean in means.items():
        if arm == first and (second, prompt) in means:
            differences.append(mean - means[second, prompt])
    return differences


def new_axes(x: str = "", y: str = "") -> Axes:
    """Return the labelled axes of a new figure."""
    return Figure(figsize=(8, 4.5), layout="constrained").add_subplot(xlabel=x, ylabel=y)


def bars(means: dict[tuple, float], measure: str) -> Axes:
    """Draw a bar for each group."""
    axes = new_axes(x=measure)
    axes.barh([", ".join(labels) for labels in means], list(means.values()))
    return axes


def violins(groups: dict[tuple, list[float]], measure: str) -> Axes:
    """Draw each group's distribution, with its mean."""
    axes = new_axes(y=measure)
    if groups:
        axes.violinplot(list(groups.values()), showmeans=True)
    axes.set_xticks(
        range(1, len(groups) + 1), [", ".join(labels) for labels in groups], rotation=40, ha="right"
    )
    return axes


def save(axes: Axes, path: Path) -> None:
    """Write the figure, with a legend if anything in it has a label."""
    if axes.get_legend_handles_labels()[0]:
        axes.legend()
    axes.figure.savefig(path, dpi=150)
