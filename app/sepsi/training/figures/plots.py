"""Charts for reports, as SVG data addresses that a page can hold inline."""

import io
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import cycle
from typing import Literal, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

from sepsi.clinical.arrays import Floats

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
GREY = "#7a8591"
MOST_POINTS = 400
_STYLE = {
    "font.size": 9,
    "svg.hashsalt": "sepsi",  # so that the same data give the same file
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "grid.color": "#e8ebef",
    "legend.frameon": False,
}

Line = tuple[ArrayLike, ArrayLike]


class Axis(NamedTuple):
    title: str
    kind: Literal["number", "share", "whole"] = "number"
    limits: tuple[float | None, float | None] = (None, None)
    names: Sequence[str] = ()  # for the positions 0, 1, 2 and so on


def line_chart(
    lines: Mapping[str, Line], x: Axis, y: Axis, references: Mapping[str, Line] | None = None
) -> str:
    """The first line is the subject, and stands out. References are grey and dashed."""
    with styled():
        figure = Figure(figsize=(4.8, 3.8), layout="constrained")
        plot = figure.subplots()
        sparse = all(np.size(line[0]) <= 10 for line in lines.values())
        for (name, line), colour in zip(lines.items(), cycle(COLOURS)):
            leads = not plot.lines
            plot.plot(
                *_thinned(line),
                label=name,
                color=colour,
                marker="o" if sparse else "",
                markersize=3.5,
                linewidth=2.2 if leads else 1.2,
                zorder=4 if leads else 3,
            )
        for name, line in (references or {}).items():
            plot.plot(*_thinned(line), label=name, color=GREY, linestyle="--", linewidth=1.1)
        plot.set(xlabel=x.title, ylabel=y.title, xlim=x.limits, ylim=y.limits)
        for scale, axis in ((plot.xaxis, x), (plot.yaxis, y)):
            if axis.names:
                scale.set_ticks(range(len(axis.names)), axis.names)
            elif axis.kind == "share":
                scale.set_major_formatter(PercentFormatter(1))
            elif axis.kind == "whole":
                scale.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 3, 6]))
        figure.legend(loc="outside lower center", ncols=3)
        return as_address(figure)


def styled() -> AbstractContextManager[None]:
    return rc_context(_STYLE)  # type: ignore[arg-type]


def as_address(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"


def _thinned(line: Line) -> Floats:
    """Points at even steps along a long curve, so that the file stays small."""
    points = np.array(line, dtype=np.float64)
    if points.shape[1] <= MOST_POINTS:
        return points
    along = np.append(0, np.abs(np.diff(points)).sum(axis=0).cumsum())
    return points[:, np.searchsorted(along, np.linspace(0, along[-1], MOST_POINTS))]
