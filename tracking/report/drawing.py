"""Drawing a Chart with matplotlib, for the colour-blind too: each series has its own marker."""

import io
import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from unstick.evaluation.keys import MAJORITY, REFERENCE
from unstick.tracking.findings import FIGURES, Chart, Plot

# Okabe and Ito's palette and some of Tol's, less those that are lost on white or on black.
COLOURS = ["#8A8A8A", "#56B4E9", "#44AA99", "#2B83C6", "#E69F00", "#CC79A7", "#D55E00", "#999933"]
COLOURS += ["#009E73", "#9467BD", "#CC6677", "#A6761D", "#6699CC", "#AA4499"]
INK, PAPER, DARK_INK, DARK_PAPER = "#1b1b1b", "#fffffe", "#e8e8e8", "#16181c"
# In points. A figure is never shown smaller, and this fits a phone.
WIDTH, CELL = 340, 17
MARKERS = "os^DvPX*<>"
MOST_CELLS_WRITTEN, LONGEST_TICK = 64, 26
# Where a point's name may go, nearest first, and the line that leads to it.
OFFSETS = [(side, lift) for lift in sorted(range(-84, 85, 12), key=abs) for side in (7, -7)]
LEADER = {"arrowstyle": "-", "color": "0.7", "lw": 0.5, "shrinkA": 0}
STYLE: Any = {
    "font.size": 11,
    "font.family": ["DejaVu Sans", "sans-serif"],
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor"], INK),
    **dict.fromkeys(["xtick.color", "ytick.color"], INK),
    **dict.fromkeys(["figure.facecolor", "axes.facecolor"], PAPER),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    # A label is a user's text, and a dollar sign in it is no mathematics.
    "text.parse_math": False,
    # Text stays text, so that a browser supplies the letters that our font lacks.
    "svg.fonttype": "none",
}


def draw(chart: Chart, colours: Mapping[str, str]) -> dict[str, bytes]:
    """The image, by file type. `colours` has that of each Condition."""
    plot, width = chart.plot, width_of(chart.plot)
    with mpl.rc_context(STYLE), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(width / 72, 0.85 * width / 72), layout="constrained")
        axes = figure.subplots()
        axes.set(xlabel=FIGURES.get(plot.x, plot.x), ylabel=FIGURES.get(plot.y, plot.y))
        figure.suptitle(chart.title, x=0.01, ha="left", size=12, weight="bold", wrap=True)
        {"heatmap": _heatmap, "bars": _bars}.get(plot.kind, _series)(axes, plot, colours)
        images = {}
        for kind in "svg", "png":
            figure.savefig(file := io.BytesIO(), format=kind, dpi=200)
            images[kind] = file.getvalue()
    return images


def condition_colours(names: Iterable[str]) -> dict[str, str]:
    """A colour for each Condition, in the order that they ran. The two references are grey."""
    grey = dict.fromkeys([REFERENCE, MAJORITY], COLOURS[0])
    others = (name for name in dict.fromkeys(names) if name not in grey)
    return grey | dict(zip(others, cycle(COLOURS[1:])))


def width_of(plot: Plot) -> float:
    return max(WIDTH, 220 + CELL * len(plot.data)) if plot.kind == "heatmap" else WIDTH


def for_dark_pages(svg: bytes) -> bytes:
    for light, dark in (INK, DARK_INK), (PAPER, DARK_PAPER):
        svg = svg.replace(f": {light}".encode(), f": {dark}".encode())
    return svg


def _bars(axes: Any, plot: Plot, colours: Mapping[str, str]) -> None:
    names = plot.data[plot.series]
    for side, sign, alpha in (plot.x, -1, 0.45), (plot.y, 1, 1):
        bars = axes.barh(names, sign * plot.data[side], color=names.map(colours), alpha=alpha)
        axes.bar_label(bars, plot.data[side], padding=2)
    axes.set(xlabel=f"\u2190 {plot.x}      {plot.y} \u2192", ylabel="", xticks=[], xmargin=0.2)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


def _series(axes: Any, plot: Plot, colours: Mapping[str, str]) -> None:
    x, y = plot.x, plot.y
    data, line = plot.data.dropna(subset=[x, y]), "-" if plot.kind == "lines" else ""
    # A category keeps its colour and marker from figure to figure.
    series = data[plot.series]
    names = series.cat.categories if series.dtype == "category" else series.unique()
    for name, spare, marker in zip(names, cycle(COLOURS[3:]), cycle(MARKERS)):
        if (rows := data[series == name]).empty:
            continue
        colour = colours.get(name, spare)
        axes.plot(rows[x], rows[y], marker + line, color=colour, label=f"{name} ", ms=5, lw=1.2)
        if f"{y}_low" in rows:
            axes.vlines(rows[x], rows[f"{y}_low"], rows[f"{y}_high"], colour, alpha=0.3)
    axes.margins(0.08)
    if plot.guide:
        name, slope = plot.guide
        axes.autoscale_view()
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
        axes.axline((0, 0), slope=slope, color="0.45", ls="--", lw=1, label=name)
    if plot.kind == "lines" and pd.api.types.is_integer_dtype(data[x]):
        axes.set_xticks(data[x].unique())
    if not pd.api.types.is_numeric_dtype(data[x]):
        axes.tick_params("x", labelrotation=30, labelrotation_mode="xtick")
    if plot.names:
        _name_points(axes, data[plot.names], data[[x, y]].to_numpy(float))
    elif labels := axes.get_legend_handles_labels()[1]:
        columns = 1 if max(map(len, labels)) > 20 else 2
        axes.figure.legend(loc="outside lower center", ncols=columns, fontsize=10.5)
        axes.figure.set_figheight(axes.figure.get_figheight() + 0.22 * len(labels) / columns)


def _name_points(axes: Any, names: pd.Series, points: np.ndarray) -> None:
    """Each name goes in the nearest place that is free of points and earlier names."""
    axes.figure.draw_without_rendering()
    pixels, frame = axes.transData.transform(points), axes.bbox
    write = partial(axes.annotate, textcoords="offset points", va="center", size=10.5)
    taken: list[Any] = []
    for name, point in zip(names, points, strict=True):
        for offset in OFFSETS:
            side = "left" if offset[0] > 0 else "right"
            text = write(name, point, offset, ha=side)
            box = text.get_window_extent()
            text.remove()
            inside = frame.x0 <= box.x0 and box.x1 <= frame.x1 and frame.y0 <= box.y0 <= frame.y1
            if inside and not (box.count_overlaps(taken) or box.padded(2).count_contains(pixels)):
                break
        taken.append(box)
        leader = LEADER | {"relpos": (side == "right", 0.5)}
        write(name, point, offset, ha=side, arrowprops=leader, in_layout=False)


def _heatmap(axes: Any, plot: Plot, colours: Mapping[str, str]) -> None:
    values = plot.data.to_numpy(float)
    image = axes.imshow(values, cmap="Blues", aspect="auto", vmin=0)
    axes.figure.colorbar(image, shrink=0.8)
    across, down = ([_short(name) for name in own] for own in (plot.data.columns, plot.data.index))
    axes.set_xticks(range(len(across)), across, rotation=40, rotation_mode="xtick")
    axes.set_yticks(range(len(down)), down)
    highest = np.nanmax(values)
    for (row, column), value in np.ndenumerate(values) if values.size <= MOST_CELLS_WRITTEN else ():
        colour = "white" if value > 0.6 * highest else "black"
        shown = "" if np.isnan(value) else f"{value:.0f}" if highest > 1 else f"{value:.2f}"
        axes.text(column, row, shown, ha="center", va="center", color=colour, size=10.5)


def _short(name: str) -> str:
    return name if len(name) <= LONGEST_TICK else f"{name[: LONGEST_TICK - 1]}\u2026"
