"""Drawing a Chart with matplotlib, for the colour-blind too: each series has its own marker."""

import io
import warnings
from functools import partial
from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from unstick.tracking.findings import FIGURES, Chart, Plot

# Okabe and Ito's palette, less its yellow.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
MARKERS = "os^DvPX*<>"
MOST_CELLS_WRITTEN = 150
# Where a point's name may go, nearest first, and the line that leads to it.
OFFSETS = [(side, lift) for lift in (0, 9, -9, 18, -18, 27, -27, 36, -36, 45) for side in (7, -7)]
LEADER = {"arrowstyle": "-", "color": "0.7", "lw": 0.5, "shrinkA": 0}
STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    # A label is a user's text, and a dollar sign in it is no mathematics.
    "text.parse_math": False,
    # Text stays text, so that a browser supplies the letters that our font lacks.
    "svg.fonttype": "none",
}


def draw(chart: Chart) -> dict[str, bytes]:
    """The image, by file type."""
    plot, heatmap = chart.plot, chart.plot.kind == "heatmap"
    with mpl.rc_context(STYLE), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(6.4, 5.4 if heatmap else 4.4), layout="constrained")
        axes = figure.subplots()
        axes.set(xlabel=FIGURES.get(plot.x, plot.x), ylabel=FIGURES.get(plot.y, plot.y))
        axes.set_title(chart.title, loc="left", fontweight="bold")
        (_heatmap if heatmap else _series)(axes, plot)
        images = {}
        for kind in "svg", "png":
            figure.savefig(file := io.BytesIO(), format=kind, dpi=200)
            images[kind] = file.getvalue()
    return images


def _series(axes: Any, plot: Plot) -> None:
    x, y = plot.x, plot.y
    data, line = plot.data.dropna(subset=[x, y]), "-" if plot.kind == "lines" else ""
    groups = data.groupby(plot.series, sort=False)
    for (name, rows), colour, marker in zip(groups, cycle(COLOURS), cycle(MARKERS)):
        axes.plot(rows[x], rows[y], marker + line, color=colour, label=f"{name} ", ms=5, lw=1.2)
        if f"{y}_low" in rows:
            axes.vlines(rows[x], rows[f"{y}_low"], rows[f"{y}_high"], colour, alpha=0.3)
    axes.margins(0.08)
    if plot.guide:
        name, slope = plot.guide
        axes.autoscale_view()
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
        axes.axline((0, 0), slope=slope, color="0.45", ls="--", lw=1, label=name)
    if not pd.api.types.is_numeric_dtype(data[x]):
        axes.tick_params("x", labelrotation=30, labelrotation_mode="xtick")
    if len(data):
        axes.figure.legend(loc="outside lower center", ncols=min(4, len(groups) + 1))
    if plot.names:
        _name_points(axes, data[plot.names], data[[x, y]].to_numpy(float))


def _name_points(axes: Any, names: pd.Series, points: np.ndarray) -> None:
    """Each name goes in the nearest place that is free of points and earlier names."""
    axes.figure.draw_without_rendering()
    pixels, frame = axes.transData.transform(points), axes.bbox
    write = partial(axes.annotate, textcoords="offset points", va="center", size=7)
    taken: list[Any] = []
    for name, point in zip(names, points, strict=True):
        for offset in OFFSETS:
            side = "left" if offset[0] > 0 else "right"
            text = write(name, point, offset, ha=side)
            box = text.get_window_extent()
            text.remove()
            inside = frame.x0 <= box.x0 and box.x1 <= frame.x1 and box.y0 >= frame.y0
            if inside and not (box.count_overlaps(taken) or box.padded(2).count_contains(pixels)):
                break
        taken.append(box)
        leader = LEADER | {"relpos": (side == "right", 0.5)}
        write(name, point, offset, ha=side, arrowprops=leader, in_layout=False)


def _heatmap(axes: Any, plot: Plot) -> None:
    values = plot.data.to_numpy(float)
    image = axes.imshow(values, cmap="Blues", aspect="auto", vmin=0)
    axes.figure.colorbar(image, shrink=0.8)
    axes.set_xticks(range(values.shape[1]), plot.data.columns, rotation=40, rotation_mode="xtick")
    axes.set_yticks(range(values.shape[0]), plot.data.index)
    axes.tick_params(labelsize=min(9, 250 / max(values.shape)))
    highest, size = np.nanmax(values), 7 if values.size > 25 else 11
    for (row, column), value in np.ndenumerate(values) if values.size <= MOST_CELLS_WRITTEN else ():
        colour = "white" if value > 0.6 * highest else "black"
        shown = "" if np.isnan(value) else f"{value:.0f}" if highest > 1 else f"{value:.2f}"
        axes.text(column, row, shown, ha="center", va="center", color=colour, size=size)
