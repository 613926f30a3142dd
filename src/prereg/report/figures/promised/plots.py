"""Drawing each kind of registered figure.

Bars and distributions run across, one row under another, so that any number of long names has room.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from prereg.analyses.estimate import Value
from prereg.artifacts.columns import TypedLabels, label_text
from prereg.report.figures.canvas import GREY, INK
from prereg.report.figures.promised.contents import PromisedFigure
from prereg.report.figures.promised.sheet import LINE, NAME_WIDTH, Sheet, height_of, wrapped
from prereg.report.wording.definitions import Key, group_key, keys_in_order

# Okabe and Ito's colours, which colour-blind readers can tell apart, with a darker one for their yellow.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c7a00", "#555555")
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
_MOST_SERIES = len(_COLOURS) * len(_MARKERS)
_LEAST_HEIGHT = 170
_MOST_HEIGHT = 300
_BAR = 12
_HISTOGRAM = 30
_ROW_GAP = 7
_MOST_OWN_TICKS = 8
_MOST_MARKED_POINTS = 25


def render_promised(promised: PromisedFigure, file_format: str) -> bytes:
    """Return a figure as a `png`, `svg` or `pdf` file. Call this within `canvas.drawing`."""
    draw = {"bars": _bars, "distribution": _distribution, "curve": _curve, "scatter": _scatter}
    return draw[promised.figure.kind](promised).render(file_format)


class _Place(NamedTuple):
    """Where one group's bar or histogram goes, in points from the top, and its colour."""

    middle: float
    colour: str


class _Style(NamedTuple):
    """How a line or a point is drawn, in matplotlib's words."""

    color: str
    marker: str
    markersize: float = 4.5


def _rows(
    promised: PromisedFigure, groups: list[TypedLabels], thickness: float
) -> tuple[Sheet, list[_Place]]:
    """Return a sheet with a named row for each key, and the place of each group in its row.

    Of several columns, one gives the colours and the rest the rows, unless it has more labels than colours.
    """
    last_of_several = promised.by[-1:] if len(promised.by) > 1 else []
    coloured = [promised.figure.color] if promised.figure.color else last_of_several
    if len(keys_in_order(promised.order, groups, coloured)) > len(_COLOURS):
        coloured = []
    series = keys_in_order(promised.order, groups, coloured)
    named = [column for column in promised.by if column not in coloured] or coloured
    slots = series if named != coloured else series[:1]

    names, middles = [], {}
    top = _ROW_GAP / 2
    for key in keys_in_order(promised.order, groups, named):
        names.append(wrapped(promised.name_of(key), NAME_WIDTH))
        height = max(height_of(names[-1]), thickness * len(slots)) + _ROW_GAP
        middles[key] = top + height / 2
        top += height
    sheet = Sheet(top + _ROW_GAP / 2)
    sheet.axes.set_ylim(sheet.height, 0)
    sheet.axes.set_yticks(list(middles.values()), names)
    sheet.axes.tick_params(axis="y", length=0)
    sheet.axes.spines["left"].set_visible(False)
    sheet.grid("x")
    if named != coloured and coloured:
        patches = [Patch(color=colour) for colour in _COLOURS[: len(series)]]
        sheet.legend(promised.name_of(coloured), patches, [promised.name_of(key) for key in series])

    places = []
    for group in groups:
        number = series.index(group_key(group, coloured))
        offset = (number - (len(slots) - 1) / 2) * thickness if len(slots) > 1 else 0
        places.append(_Place(middles[group_key(group, named)] + offset, _COLOURS[number]))
    return sheet, places


def _bars(promised: PromisedFigure) -> Sheet:
    [measure] = promised.measures
    sheet, places = _rows(promised, [value.group for value in measure.values], _BAR)
    axes = sheet.axes
    has_intervals = any(value.low is not None for value in measure.values)
    axes.axvline(measure.baseline, color=INK, linewidth=0.8)
    for value, (middle, colour) in zip(measure.values, places, strict=True):
        if value.value is None:
            _write_beside(sheet, middle, "unknown")
            continue
        axes.barh(middle, value.value - measure.baseline, _BAR - 1, measure.baseline, color=colour, alpha=0.8)
        if value.low is not None and value.high is not None:
            axes.plot([value.low, value.high], [middle] * 2, color=INK, linewidth=1, marker="|", markersize=5)
        elif has_intervals:
            _write_beside(sheet, middle, "no interval")
    sheet.label_across(promised.title_of(measure))
    return sheet


def _distribution(promised: PromisedFigure) -> Sheet:
    assert promised.histograms
    edges, groups = promised.histograms.edges, promised.histograms.groups
    sheet, places = _rows(promised, [item.group for item in groups], _HISTOGRAM)
    tallest = max(max(item.counts) / (sum(item.counts) or 1) for item in groups)
    for item, (middle, colour) in zip(groups, places, strict=True):
        total = sum(item.counts)
        _write_beside(sheet, middle, f"n = {total:,}")
        if not total:
            continue
        floor = middle + _HISTOGRAM / 2 - 7
        # A bin of one row in a million is still a hairline, so that no outlier goes unseen.
        heights = [count and max(0.6, count / total / tallest * (_HISTOGRAM - 8)) for count in item.counts]
        tops = [floor - height for height in heights]
        sheet.axes.stairs(tops, edges, baseline=floor, fill=True, color=colour, alpha=0.8, linewidth=0)
        lower, median, upper = item.quartiles
        sheet.axes.plot([lower, upper], [floor + 3] * 2, color=INK, linewidth=1.2)
        sheet.axes.plot([median], [floor + 3], "o", color=INK, markersize=3.5)
    sheet.label_across(promised.title_of(promised.measures[0]))
    return sheet


def _write_beside(sheet: Sheet, middle: float, text: str) -> None:
    """Write a remark on one group, to the right of the axes."""
    transform = sheet.axes.get_yaxis_transform()
    sheet.axes.text(1.02, middle, text, transform=transform, color=GREY, va="center", fontsize=8)


def _columns(values: Sequence[Value]) -> tuple[list[float], ...]:
    """Return the values, their lower ends and their upper ends. NaN, for unknown, breaks a line."""
    rows = [(value.value, value.low, value.high) for value in values]
    return tuple(
        [math.nan if number is None else number for number in column] for column in zip(*rows, strict=True)
    )


def _sheet_for(series: int) -> Sheet:
    """Return a sheet for lines or points, which is taller if there are many to tell apart."""
    return Sheet(min(max(_LEAST_HEIGHT, LINE * series), _MOST_HEIGHT))


def _styles(
    promised: PromisedFigure,
    sheet: Sheet,
    groups: list[TypedLabels],
    columns: list[str],
    line: Literal["solid", "none"],
) -> dict[Key, _Style]:
    """Return the colour and the marker of each key of these columns, and name them in a legend.

    Where the labels are few enough, one column gives the colours and the rest the markers.
    Beyond the number of styles, only the colours are named.
    """
    keys = keys_in_order(promised.order, groups, columns)
    coloured = [promised.figure.color] if promised.figure.color else columns[-1:]
    marked = [column for column in columns if column not in coloured]
    colours = {key: number for number, key in enumerate(keys_in_order(promised.order, groups, coloured))}
    markers = {key: number for number, key in enumerate(keys_in_order(promised.order, groups, marked))}
    has_colours = len(colours) <= len(_COLOURS)

    styles = {}
    for number, key in enumerate(keys):
        group = dict(zip(columns, key, strict=True))
        colour, marker = colours[group_key(group, coloured)], markers[group_key(group, marked)]
        if len(keys) > _MOST_SERIES:
            colour, marker = (colour if has_colours else 0), 0
        elif not marked or not has_colours or len(markers) > len(_MARKERS):
            turn, colour = divmod(number, len(_COLOURS))
            marker = (colour + turn) % len(_MARKERS)
        styles[key] = _Style(_COLOURS[colour], _MARKERS[marker])

    if len(keys) > _MOST_SERIES and has_colours:
        patches = [Patch(color=colour) for colour in _COLOURS[: len(colours)]]
        sheet.legend(promised.name_of(coloured), patches, [promised.name_of(key) for key in colours])
    elif columns and len(keys) <= _MOST_SERIES:
        handles = [Line2D([], [], linestyle=line, **style._asdict()) for style in styles.values()]
        sheet.legend(promised.name_of(columns), handles, [promised.name_of(key) for key in keys])
    return styles


def _curve(promised: PromisedFigure) -> Sheet:
    [measure] = promised.measures
    over = promised.figure.over
    columns = [column for column in promised.by if column != over]

    def place_of(value: Value) -> float:
        return float(label_text(value.group[over]))

    lines: dict[Key, list[Value]] = {}
    for value in sorted(measure.values, key=place_of):
        lines.setdefault(group_key(value.group, columns), []).append(value)
    sheet = _sheet_for(len(lines))
    places = sorted({place_of(value) for value in measure.values})
    ticks = _use_log_scale(sheet, places) if promised.figure.log else []
    styles = _styles(promised, sheet, [value.group for value in measure.values], columns, "solid")
    for key, values in lines.items():
        style = styles[key]
        across = [place_of(value) for value in values]
        up, lows, highs = _columns(values)
        step = math.ceil(len(values) / _MOST_MARKED_POINTS)
        sheet.axes.plot(across, up, linewidth=1.3, markevery=step, **style._asdict())
        if step == 1:
            sheet.axes.vlines(across, lows, highs, color=style.color, linewidth=0.8, alpha=0.6)
        if step > 1 or len(lines) <= len(_COLOURS):
            sheet.axes.fill_between(across, lows, highs, color=style.color, alpha=0.15, linewidth=0)
    sheet.grid("y")
    sheet.label_up(promised.title_of(measure))
    sheet.label_across(promised.name_of([over]), places if len(places) <= _MOST_OWN_TICKS else ticks)
    return sheet


def _use_log_scale(sheet: Sheet, places: Sequence[float]) -> list[float]:
    """Make the horizontal axis logarithmic, and return ticks for it. Round a dose of zero, it is linear."""
    least = min((abs(place) for place in places if place), default=1)
    if places[0] > 0:
        sheet.axes.set_xscale("log")
    else:
        sheet.axes.set_xscale("symlog", linthresh=least, linscale=0.5)
    most = max(least, *map(abs, places))
    powers = [10.0**power for power in range(math.ceil(math.log10(least)), math.floor(math.log10(most)) + 1)]
    if len(powers) < 2:
        return list(places)
    return [*(-power for power in reversed(powers)), *([0] if places[0] <= 0 else []), *powers]


def _scatter(promised: PromisedFigure) -> Sheet:
    across, up = promised.measures
    partners = {group_key(value.group, promised.by): value for value in up.values}
    points = []
    for x in across.values:
        y = partners.get(group_key(x.group, promised.by))
        if y and x.value is not None and y.value is not None:
            points.append((x, y))
    sheet = _sheet_for(len(points))
    styles = _styles(promised, sheet, [x.group for x, _ in points], promised.by, "none")
    by_style: dict[_Style, list[tuple[Value, Value]]] = {}
    for x, y in points:
        by_style.setdefault(styles[group_key(x.group, promised.by)], []).append((x, y))
    for style, pairs in by_style.items():
        xs, x_lows, x_highs = _columns([x for x, _ in pairs])
        ys, y_lows, y_highs = _columns([y for _, y in pairs])
        sheet.axes.hlines(ys, x_lows, x_highs, color=style.color, linewidth=0.8, alpha=0.5)
        sheet.axes.vlines(xs, y_lows, y_highs, color=style.color, linewidth=0.8, alpha=0.5)
        sheet.axes.plot(xs, ys, linestyle="none", zorder=3, **style._asdict())
    sheet.grid("both")
    sheet.label_up(promised.title_of(up))
    sheet.label_across(promised.title_of(across))
    return sheet
