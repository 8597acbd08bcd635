"""Drawing a Chart with matplotlib, for the colour-blind too: each series has its own marker."""

import io
import warnings
from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from unstick.tracking.findings import FIGURES, Chart

# Okabe and Ito's palette, less its yellow.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
MARKERS = "os^DvPX*<>"
MOST_CELLS_WRITTEN = 150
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
    with mpl.rc_context(STYLE), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(6.4, 5.4 if chart.kind == "map" else 4.4), layout="constrained")
        axes = figure.subplots()
        axes.set(xlabel=FIGURES.get(chart.x, chart.x), ylabel=FIGURES.get(chart.y, chart.y))
        axes.set_title(chart.title, loc="left", fontweight="bold")
        (_map if chart.kind == "map" else _series)(axes, chart)
        images = {}
        for kind in "svg", "png":
            figure.savefig(file := io.BytesIO(), format=kind, dpi=200)
            images[kind] = file.getvalue()
    return images


def _series(axes: Any, chart: Chart) -> None:
    data = chart.data.dropna(subset=[chart.x, chart.y])
    groups = data.groupby(chart.series, sort=False) if chart.series else [("", data)]
    for (name, rows), colour, marker in zip(groups, cycle(COLOURS), cycle(MARKERS)):
        line = "-" if chart.kind == "lines" else ""
        axes.plot(
            rows[chart.x],
            rows[chart.y],
            marker + line,
            color=colour,
            label=f"{name} ",
            ms=5,
            lw=1.2,
        )
        if f"{chart.y}_low" in rows:
            axes.vlines(
                rows[chart.x], rows[f"{chart.y}_low"], rows[f"{chart.y}_high"], colour, alpha=0.3
            )
    axes.margins(0.08)
    if chart.slope is not None:
        axes.autoscale_view()
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
        axes.axline((0, 0), slope=chart.slope, color="0.45", ls="--", lw=1, label=chart.slope_name)
    if not pd.api.types.is_numeric_dtype(data[chart.x]):
        axes.tick_params("x", labelrotation=30, labelrotation_mode="xtick")
    if chart.series and len(data):
        axes.figure.legend(
            loc="outside lower center", ncols=min(4, data[chart.series].nunique() + 1)
        )
    if chart.names:
        _name_points(axes, data, chart)


def _name_points(axes: Any, data: pd.DataFrame, chart: Chart) -> None:
    """Each name goes in the nearest place that is free of points and earlier names."""
    axes.figure.draw_without_rendering()
    points = axes.transData.transform(data[[chart.x, chart.y]].to_numpy(float))
    offsets = [
        (side * 7, lift) for lift in (0, 9, -9, 18, -18, 27, -27, 36, -36, 45) for side in (1, -1)
    ]
    taken: list[Any] = []
    for name, x, y in zip(data[chart.names], data[chart.x], data[chart.y], strict=True):
        for offset in offsets:
            side = "left" if offset[0] > 0 else "right"
            text = axes.annotate(
                name, (x, y), offset, textcoords="offset points", ha=side, va="center", size=7
            )
            box = text.get_window_extent()
            text.remove()
            inside = axes.bbox.x0 <= box.x0 and box.x1 <= axes.bbox.x1 and box.y0 >= axes.bbox.y0
            if (
                inside
                and not box.count_overlaps(taken)
                and not box.padded(2).count_contains(points)
            ):
                break
        taken.append(box)
        leader = {
            "arrowstyle": "-",
            "color": "0.7",
            "lw": 0.5,
            "shrinkA": 0,
            "relpos": (side == "right", 0.5),
        }
        axes.annotate(
            name,
            (x, y),
            offset,
            textcoords="offset points",
            ha=side,
            va="center",
            size=7,
            arrowprops=leader,
            in_layout=False,
        )


def _map(axes: Any, chart: Chart) -> None:
    values = chart.data.to_numpy(float)
    image = axes.imshow(values, cmap="Blues", aspect="auto", vmin=0)
    axes.figure.colorbar(image, shrink=0.8)
    axes.set_xticks(range(values.shape[1]), chart.data.columns, rotation=40, rotation_mode="xtick")
    axes.set_yticks(range(values.shape[0]), chart.data.index)
    axes.tick_params(labelsize=min(9, 250 / max(values.shape)))
    for (row, column), value in np.ndenumerate(values) if values.size <= MOST_CELLS_WRITTEN else ():
        colour = "white" if value > 0.6 * np.nanmax(values) else "black"
        shown = (
            "" if np.isnan(value) else f"{value:.0f}" if np.nanmax(values) > 1 else f"{value:.2f}"
        )
        axes.text(
            column,
            row,
            shown,
            ha="center",
            va="center",
            color=colour,
            size=7 if values.size > 25 else 11,
        )
