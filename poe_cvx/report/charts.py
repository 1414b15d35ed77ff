"""The report's charts. Each function draws on `_create_axes` and returns `_render_chart`."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, ScalarFormatter

from poe_cvx.evaluation.shepard import MAX_VECTOR_POINTS, ShepardDiagram

BLUE, GREY, RED = "#1f5fae", "#5b6472", "#c2410c"
Z_95 = 1.96  # the half-width of a 95% interval, in standard errors
WIDE_SIZE_INCHES, NARROW_SIZE_INCHES = (8.6, 3.4), (3.8, 3.6)
NARROW_LEGEND_CHARACTERS = 34  # per line


@dataclass(frozen=True)
class Chart:
    """A chart as SVG for a wide and for a narrow screen, with the plotted values as a table."""

    wide_svg: bytes
    narrow_svg: bytes
    header: list[str]
    rows: list[tuple[object, ...]]


def plot_dimension_curve(curve: dict[str, Any]) -> Chart:
    axes = _create_axes("Dimensions", "Held-out accuracy")
    band = _plot_accuracy_band(
        axes, curve["dims"], {"accuracy": curve["fitted_accuracy"], "error": curve["fitted_error"]}
    )
    axes.axhline(curve["accuracy_all_axes"], color=GREY, lw=1, ls=":", label="Every axis")
    if dims := curve["recommended"]:
        axes.plot(dims, curve["fitted_accuracy"][dims - 1], "o", ms=12, mfc="none", mec=RED, mew=2, label="Recommended")
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    every_axis = [curve["accuracy_all_axes"]] * len(curve["dims"])
    return _render_chart(axes, {"dimensions": curve["dims"], **band, "accuracy_all_axes": every_axis})


def plot_learning_curve(curve: dict[str, Any]) -> Chart:
    axes = _create_axes("Answers learned from", "Held-out accuracy")
    band = _plot_accuracy_band(axes, curve["answers"], curve)
    sizes = [curve["answers"][-1], curve["n_answers"], 2 * curve["n_answers"]]
    extrapolated = [curve["accuracy"][-1], curve["accuracy_now"], curve["accuracy_doubled"]]
    label = "Extrapolated to all the answers, and to twice as many"
    axes.plot(sizes, extrapolated, "o--", color=RED, mfc="white", lw=1.2, markevery=[1, 2], label=label)
    axes.set_xscale("log")
    ticks = [*curve["answers"][:-1], *sizes[1:]]
    axes.set_xticks(ticks, [f"{size:,}" for size in ticks])
    axes.minorticks_off()
    measured = {"answers": curve["answers"], **band, "extrapolated": [False] * len(curve["answers"])}
    predicted = {"answers": sizes[1:], "accuracy": extrapolated[1:], "extrapolated": [True, True]}
    return _render_chart(axes, {name: [*values, *predicted.get(name, [None] * 2)] for name, values in measured.items()})


def plot_judge_reliability(judges: list[dict[str, Any]]) -> Chart:
    axes = _create_axes("Answers by the judge", "Reliability")
    for flagged, colour, label in [(False, BLUE, "Judge, with 90% interval"), (True, RED, "Flagged")]:
        rows = [[judge[key] for key in ("answers", "reliability", "low", "high")] for judge in judges]
        points = np.array(rows)[[judge["flagged"] == flagged for judge in judges]]
        if len(points):
            style: dict[str, Any] = {"color": colour, "rasterized": len(points) > MAX_VECTOR_POINTS}
            axes.vlines(*points[:, [0, 2, 3]].T, lw=0.7, alpha=0.5 if flagged or len(points) < 100 else 0.12, **style)
            axes.scatter(points[:, 0], points[:, 1], s=14, lw=0, alpha=0.75, label=label, zorder=3, **style)
    axes.axhline(0.5, color=GREY, lw=1, ls=":", label="A coin")
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    # The label replaces the id, which may identify a person.
    keys = ("label", "answers", "agreement", "reliability", "low", "high", "flagged")
    return _render_chart(axes, {key: [judge[key] for judge in judges] for key in keys})


def plot_shepard_diagram(diagram: ShepardDiagram, ids: Sequence[str]) -> Chart:
    axes = _create_axes("", "")
    axes.yaxis.set_major_formatter(ScalarFormatter())
    diagram.plot(axes)
    first_ids, second_ids = ([ids[index] for index in indices] for indices in diagram.pairs.T)
    values = {diagram.scale: diagram.ratings, "distance": diagram.distances, "disparity": diagram.disparities}
    return _render_chart(
        axes, {"a": first_ids, "b": second_ids} | {name: array.tolist() for name, array in values.items()}
    )


def _create_axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(lambda fraction, _: f"{100 * fraction:g}%")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e8ebf0")
    axes.set_axisbelow(True)
    return axes


def _plot_accuracy_band(axes: Axes, x_values: list[int], curve: dict[str, Any]) -> dict[str, list[float]]:
    """Plot the accuracy with its 95% band, and return the plotted values by column name."""
    accuracy, half_width = np.array(curve["accuracy"]), Z_95 * np.array(curve["error"])
    low, high = accuracy - half_width, accuracy + half_width
    axes.fill_between(x_values, low, high, color=BLUE, alpha=0.13, lw=0)
    axes.plot(x_values, accuracy, "o-", color=BLUE, ms=4, label="Measured, with 95% band")
    return {"accuracy": accuracy.tolist(), "low_95": low.tolist(), "high_95": high.tolist()}


def _render_chart(axes: Axes, columns: Mapping[str, Sequence[object]]) -> Chart:
    """Render `axes` at both sizes. `columns` holds the plotted values, for the CSV download."""
    handles, labels = axes.get_legend_handles_labels()
    legend_style: dict[str, Any] = {
        "loc": "lower left",
        "bbox_to_anchor": (0, 1),
        "frameon": False,
        "borderaxespad": 0.2,
    }
    axes.legend(handles, labels, ncols=3, **legend_style)
    wide_svg = _render_svg(axes, WIDE_SIZE_INCHES)
    axes.legend(handles, [textwrap.fill(label, NARROW_LEGEND_CHARACTERS) for label in labels], **legend_style)
    narrow_svg = _render_svg(axes, NARROW_SIZE_INCHES)
    return Chart(wide_svg, narrow_svg, list(columns), list(zip(*columns.values(), strict=True)))


def _render_svg(axes: Axes, size_inches: tuple[float, float]) -> bytes:
    figure, buffer = axes.get_figure(root=True), io.BytesIO()
    assert figure is not None
    figure.set_size_inches(size_inches)
    figure.draw_without_rendering()
    tick_boxes = [label.get_window_extent().padded(2) for label in axes.get_xticklabels()]
    if any(left.overlaps(right) for left, right in pairwise(tick_boxes)):
        axes.tick_params(axis="x", labelrotation=90)
    with matplotlib.rc_context({"svg.hashsalt": "poe-cvx"}):  # for deterministic element ids
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()
