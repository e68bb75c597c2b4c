"""The recipe's figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from egs.masc.local.lists import Rankings
from egs.masc.local.measures import Estimate, compute_percentage
from egs.masc.local.text import DISTANCES

from semlat.errors import SemlatError
from semlat.files import open_output

try:
    from matplotlib.figure import Figure
except ImportError:
    raise SemlatError("the plots need `pip install 'semlat[plot]'`") from None

_PANEL_INCHES = (5.0, 3.6)
_DOTS_PER_INCH = 80
_MARKERS = "os^vD"


def plot_distance(curves: Mapping[str, Sequence[Estimate]], path: Path) -> None:
    figure, (axes,) = _create_panels(1)
    for marker, (name, estimates) in zip(_MARKERS, curves.items(), strict=False):
        _plot_curve(axes, DISTANCES, estimates, name, marker)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="Words apart", ylabel="Association / that across documents")
    _save_figure(figure, path)


def plot_error_reduction(rankings: Rankings, path: Path) -> None:
    figure, (points, relative) = _create_panels(2)
    accuracy = np.array([compute_percentage(counts) for counts in rankings.baseline])
    for marker, name in zip(_MARKERS, rankings.best_counts, strict=False):
        gains = np.array(rankings.compute_gains(name))
        _plot_curve(points, accuracy, gains, name, marker)
        _plot_curve(relative, accuracy, 100 * gains / (100 - accuracy[:, None]), name, marker)
    for axes, label in ((points, "Error reduction, points"), (relative, "Error reduction, %")):
        axes.axhline(0, color="black", linewidth=0.8)
        axes.set(xlabel="Words right unguided, %", ylabel=label)
    _save_figure(figure, path)


def plot_accuracy_and_length(rankings: Rankings, path: Path) -> None:
    figure, (by_accuracy, by_length) = _create_panels(2)
    for marker, name in zip(_MARKERS, rankings.best_counts, strict=False):
        if name in ("Activity", "Shuffled"):  # the other scores are in other units
            by_accuracy.plot(
                *rankings.compute_score_by_accuracy(name),
                marker,
                markersize=3,
                color=f"C{_MARKERS.index(marker)}",
            )
        by_length.plot(
            *rankings.compute_reduction_by_length(name), f"{marker}-", label=name, markersize=4
        )
    by_length.axhline(0, color="black", linewidth=0.8)
    by_accuracy.set(xlabel="Words right, %", ylabel="Mean activity")
    by_length.set(xlabel="Words in the sentence", ylabel="Error reduction, %")
    _save_figure(figure, path)


def plot_inclusion(rankings: Rankings, path: Path) -> None:
    figure, (axes,) = _create_panels(1)
    top = np.linspace(0, 100, 101)
    for name, above in rankings.fraction_above.items():
        axes.plot(top, 100 * (100 * above.ravel() <= top[:, None]).mean(axis=1), label=name)
    axes.plot((25, 42.5, 53.2), (80, 90, 95), "k*", label="The paper")
    axes.plot((0, 100), (0, 100), "k:", linewidth=0.8, label="Chance")
    axes.set(xlabel="Top N%", ylabel="Lists with the right hypothesis there, %")
    _save_figure(figure, path)


def _create_panels(count: int) -> tuple[Figure, Any]:
    figure = Figure((_PANEL_INCHES[0] * count + 2, _PANEL_INCHES[1]), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False)[0]


def _plot_curve(axes: Any, x: Any, estimates: Any, name: str, marker: str) -> None:
    value, low, high = np.transpose(estimates)
    axes.plot(x, value, f"{marker}-", label=name, markersize=4)
    axes.fill_between(x, low, high, alpha=0.15)


def _save_figure(figure: Figure, path: Path) -> None:
    figure.legend(
        *figure.axes[-1].get_legend_handles_labels(),
        loc="outside right center",
        frameon=False,
        fontsize=9,
    )
    with open_output(path) as stream:
        figure.savefig(stream, format="png", dpi=_DOTS_PER_INCH)
