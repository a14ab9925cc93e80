"""Summaries and charts of SHAP values, for reports on tables of cases."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sepsi.clinical.arrays import Floats
from sepsi.training.figures.plots import COLOURS, GREY, as_address, styled

MOST_BARS, BINS = 20, 10


def shap_summary(names: Sequence[str], shap: Floats, values: Floats) -> dict[str, dict[str, float]]:
    """Most important first. `trend` is the correlation of a variable with its SHAP values."""
    size = np.abs(shap).mean(axis=0)
    summary = {}
    for at in np.argsort(-size, kind="stable"):
        known = ~np.isnan(values[:, at])
        x, y = values[known, at], shap[known, at]
        varies = len(x) > 1 and np.ptp(x) > 0 and np.ptp(y) > 0
        trend = float(np.corrcoef(x, y)[0, 1]) if varies else np.nan
        summary[names[at]] = {"mean_absolute": float(size[at]), "trend": trend}
    return summary


def bar_chart(sizes: Mapping[str, float], title: str) -> str:
    names = sorted(sizes, key=lambda name: -sizes[name])[:MOST_BARS][::-1]
    with styled():
        figure = Figure(figsize=(4.8, 1 + 0.21 * len(names)), layout="constrained")
        plot = figure.subplots()
        plot.barh(range(len(names)), [sizes[name] for name in names], color=COLOURS[0], zorder=3)
        plot.set_yticks(range(len(names)), [_short(name, 32) for name in names])
        plot.set_xlabel(title)
        plot.xaxis.set_major_locator(MaxNLocator(5))
        plot.yaxis.grid(False)
        return as_address(figure)


def dependence_chart(
    shown: Sequence[str], names: Sequence[str], shap: Floats, values: Floats, title: str
) -> str:
    """Means by decile, so that no dot is one patient's value."""
    rows = -(-len(shown) // 3)
    with styled():
        figure = Figure(figsize=(4.8, 0.4 + 1.2 * rows), layout="constrained")
        plots = figure.subplots(rows, 3, sharey=True, squeeze=False).ravel()
        for name, plot in zip(shown, plots, strict=False):
            at = names.index(name)
            known = ~np.isnan(values[:, at])
            plot.axhline(0, color=GREY, linewidth=0.8)
            points = _by_decile(values[known, at], shap[known, at])
            plot.plot(*points, color=COLOURS[0], marker="o", markersize=2.5, linewidth=1.2)
            plot.set_title(_short(name, 22), fontsize=8)
            plot.tick_params(labelsize=7)
            plot.xaxis.set_major_locator(MaxNLocator(3))
        for plot in plots[len(shown) :]:
            plot.set_visible(False)
        figure.supylabel(title, fontsize=9)
        return as_address(figure)


def _by_decile(values: Floats, shap: Floats) -> tuple[list[float], list[float]]:
    edges = np.unique(values)
    if len(edges) > BINS:
        edges = np.quantile(values, np.arange(1, BINS) / BINS)
    place = np.searchsorted(edges, values)
    bins = [place == each for each in np.unique(place)]
    return [np.median(values[rows]) for rows in bins], [shap[rows].mean() for rows in bins]


def _short(name: str, length: int) -> str:
    """A dollar sign would start a formula."""
    name = name if len(name) <= length else name[: length - 1] + "\N{HORIZONTAL ELLIPSIS}"
    return name.replace("$", r"\$")
