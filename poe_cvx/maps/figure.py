"""The map as a matplotlib figure: an overview of all items, and detail panels of a few neighbourhoods."""

import textwrap
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import matplotlib
import numpy as np
import textalloc
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.offsetbox import AnnotationBbox, OffsetImage
from matplotlib.patches import Ellipse, Rectangle
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from poe_cvx.common import limits
from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.common.errors import DataWarning
from poe_cvx.data.media import open_images
from poe_cvx.maps.colouring import Colouring
from poe_cvx.maps.fonts import register_fallback_fonts
from poe_cvx.maps.layout import ItemMap

FIGURE_WIDTH_INCHES = 7.2  # the width of a two-column page
MAX_ITEMS_WITHOUT_PANELS = 60  # above this, detail panels are added by default
DENSE_POINT_COUNT = 600  # above this, labels may cover points; also the maximum number of ellipses
PANEL_ITEM_COUNT = 20
MAX_LABEL_CANDIDATES = 90
MAX_DETAIL_PANELS = 6
MAX_VECTOR_POINTS = 5_000
MAX_LABEL_CHARACTERS = 28
TILE_SIDE_RANGE_POINTS = 20, 40  # the minimum and maximum side of a thumbnail
MAX_TILE_PIXELS = 168  # the maximum side at 300 dpi
CAPTION_CHARACTER_WIDTH_PIXELS = 5
TEXT_COLOUR, LINE_COLOUR = "#1c2330", "#8a92a0"
_OVERLAY_LABEL_STYLE: Any = {"bbox": {"fc": "white", "ec": "none", "alpha": 0.75, "pad": 0.5}, "zorder": 4}
# Keep text as text, and make the output byte-for-byte reproducible.
_SAVE_RC_PARAMS: Any = {"svg.fonttype": "none", "pdf.fonttype": 42, "svg.hashsalt": "poe-cvx"}
_METADATA_WITHOUT_DATE: dict[str, Any] = {".svg": {"Date": None}, ".pdf": {"CreationDate": None}}


def map_figure(item_map: ItemMap, *, colour: str | None = None, near: Sequence[str] = ()) -> Figure:
    """Draw the map as an overview above detail panels of some neighbourhoods.

    Parameters
    ----------
    item_map : ItemMap
        The map to draw.
    colour : str, optional
        A metadata column, "top tag", "cluster" or "none". The default is `item_map.default_colour`.
    near : sequence of str, optional
        Ids or names of at most 6 items, each of which gets a detail panel. By default a map of more than 60 items
        gets two panels, at opposite ends of the first axis.

    Returns
    -------
    matplotlib.figure.Figure

    Raises
    ------
    InputError
        If `colour` or an item of `near` is unknown, or `near` has more than 6 items.
    """
    limits.check_limit(
        len(near), MAX_DETAIL_PANELS, "neighbourhoods", "list fewer items in near, or draw several figures"
    )
    colouring = item_map.make_colouring(colour)
    centre_indices = list(map(item_map.find_index, near)) or (
        _select_extreme_items(item_map) if len(item_map) > MAX_ITEMS_WITHOUT_PANELS else []
    )
    fallback_families = register_fallback_fonts([*item_map.items.names, *colouring.labels, colouring.name])
    with matplotlib.rc_context({"font.family": [*matplotlib.rcParams["font.family"], *fallback_families]}):
        return _build_figure(item_map, colouring, centre_indices)


def _build_figure(item_map: ItemMap, colouring: Colouring, centre_indices: Sequence[int]) -> Figure:
    panel_row_count = (len(centre_indices) + 1) // 2
    heights = [4.7, *[3.0] * panel_row_count]
    figure = Figure(figsize=(FIGURE_WIDTH_INCHES, sum(heights) + 0.8), dpi=150, layout="constrained")
    FigureCanvasAgg(figure)
    grid = figure.add_gridspec(len(heights), 2, height_ratios=heights)
    overview = figure.add_subplot(grid[0, :])
    overview.set_xlabel(item_map.axis_labels[0], size=8)
    overview.set_ylabel(item_map.axis_labels[1], size=8)
    _add_legend(overview, item_map, colouring)
    figure.supxlabel(textwrap.fill(item_map.caption, 130), size=7, color="#555d6b")
    panels = []
    for panel_index, centre_index in enumerate(centre_indices):
        is_full_width = panel_index == len(centre_indices) - 1 and panel_index % 2 == 0
        panels.append(figure.add_subplot(grid[1 + panel_index // 2, slice(None) if is_full_width else panel_index % 2]))
        title = f"({ascii_lowercase[panel_index]}) Around {_format_label(item_map.items.names[centre_index])}"
        panels[-1].set_title(title, size=8, loc="left", parse_math=False)
    for axes in (overview, *panels):
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set(color=LINE_COLOUR, linewidth=0.6)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # labels are positioned in pixels, so the layout must be frozen

    points = item_map.points
    _fit_view(overview, points)
    outlines = []
    for letter, axes, centre_index in zip(ascii_lowercase, panels, centre_indices, strict=False):
        nearest = np.argsort(np.square(points - points[centre_index]).sum(axis=1), kind="stable")
        _fit_view(axes, points[nearest[:PANEL_ITEM_COUNT]], min_span=float(np.ptp(points)) / 200)
        _draw_items(
            axes,
            item_map,
            colouring,
            np.concatenate([[centre_index], nearest[nearest != centre_index]]),
            20,
            max_label_distance=0.16,
        )
        outlines += _draw_panel_outline(overview, axes, letter)
    marker_size = float(np.clip(6500 / len(item_map), 1, 24))
    _draw_items(
        overview,
        item_map,
        colouring,
        item_map.prominence,
        marker_size,
        0.04 if len(item_map) > MAX_ITEMS_WITHOUT_PANELS else 0.12,
        outlines,
    )
    return figure


def save_figure(item_map: ItemMap, path: Path, *, colour: str | None = None, near: Sequence[str] = ()) -> None:
    suffix = path.suffix.lower()
    with matplotlib.rc_context(_SAVE_RC_PARAMS), warnings.catch_warnings(record=True) as caught_warnings:
        warnings.filterwarnings("always", "Glyph")
        figure = map_figure(item_map, colour=colour, near=near)
        if len(figure.axes[0].xaxis.label.get_fontfamily()) > 1:
            matplotlib.rcParams["pdf.fonttype"] = 3  # Type 42 cannot embed the outlines of most CJK fonts
        figure.savefig(path, dpi=300, metadata=_METADATA_WITHOUT_DATE.get(suffix))
    if suffix != ".svg" and any("Glyph" in str(warning.message) for warning in caught_warnings):
        message = "no installed font has glyphs for some names; install one, such as Noto, or save as .svg or .html"
        warnings.warn(message, DataWarning, 2)


def _select_extreme_items(item_map: ItemMap) -> list[int]:
    """Return the item nearest the median of each tail of the first axis; an outlier would have no neighbourhood."""
    order = np.argsort(item_map.points[:, 0], kind="stable")
    tails = order[:PANEL_ITEM_COUNT], order[-PANEL_ITEM_COUNT:]
    offsets = (item_map.points[tail] - np.median(item_map.points[tail], axis=0) for tail in tails)
    return [int(tail[np.square(offset).sum(axis=1).argmin()]) for tail, offset in zip(tails, offsets, strict=True)]


def _fit_view(axes: Axes, points: FloatArray, min_span: float = 1e-9) -> None:
    """Set the axis limits to contain `points`, with an equal aspect ratio."""
    low, high, size = points.min(axis=0), points.max(axis=0), np.array(axes.bbox.size)
    half_extent = 0.58 * size * (np.maximum(high - low, min_span) / size).max()
    xlim, ylim = np.transpose([(low + high) / 2 - half_extent, (low + high) / 2 + half_extent])
    axes.set(xlim=xlim, ylim=ylim)


def _get_view_limits(axes: Axes) -> FloatArray:
    """Return the lower left and upper right corners, as the rows of a (2, 2) array."""
    return np.transpose([axes.get_xlim(), axes.get_ylim()])


def _draw_panel_outline(overview: Axes, panel: Axes, letter: str) -> list[FloatArray]:
    """Draw the panel's extent and letter on the overview. Return both as polylines for labels to avoid."""
    box = Bbox(np.clip(_get_view_limits(panel), *_get_view_limits(overview)))
    overview.add_patch(Rectangle((box.x0, box.y0), box.width, box.height, fill=False, color=TEXT_COLOUR, lw=0.6))
    side = "bottom" if box.y1 < overview.get_ylim()[1] - 0.05 * np.ptp(overview.get_ylim()) else "top"
    text = overview.text(box.x0, box.y1, f"({letter})", va=side, size=8, weight="bold")
    return [_get_box_polyline(box), _get_box_polyline(_get_text_box(overview, text))]


def _draw_items(
    axes: Axes,
    item_map: ItemMap,
    colouring: Colouring,
    order: IntArray,
    marker_size: float,
    max_label_distance: float,
    obstacles: Sequence[FloatArray] = (),
) -> None:
    """Draw the visible items, and label them by priority `order` where a label fits within `max_label_distance`."""
    low, high = _get_view_limits(axes)
    visible_indices = order[((item_map.points[order] >= low) & (item_map.points[order] <= high)).all(axis=1)]
    training_indices, new_indices = (
        visible_indices[visible_indices < item_map.n_training],
        visible_indices[visible_indices >= item_map.n_training],
    )
    colours = np.array(colouring.colours)[colouring.groups]
    if item_map.ellipses is not None:
        for index in visible_indices[np.isfinite(item_map.ellipses[visible_indices, 0])][:DENSE_POINT_COUNT]:
            x, y, first_semi_axis, second_semi_axis, angle = item_map.ellipses[index]
            ellipse_style = {"color": colours[index], "alpha": 0.15, "lw": 0.4, "zorder": 0}
            axes.add_artist(Ellipse((x, y), 2 * first_semi_axis, 2 * second_semi_axis, angle=angle, **ellipse_style))
    draw_scatter: Any = partial(axes.scatter, rasterized=len(visible_indices) > MAX_VECTOR_POINTS)
    draw_scatter(
        *item_map.points[training_indices].T,
        c=colours[training_indices],
        s=marker_size,
        ec="white",
        lw=marker_size / 60,
    )
    draw_scatter(
        *item_map.points[new_indices].T,
        c=colours[new_indices],
        s=max(1.5 * marker_size, 12),
        ec=TEXT_COLOUR,
        lw=0.8,
        marker="D",
    )
    tiles = _draw_tiles(axes, item_map, visible_indices, colours)
    if not item_map.has_labels:
        return
    obstacles = [*obstacles, *(line for box in tiles.values() for line in (_get_box_polyline(box), box.corners().T))]
    for index, box in tiles.items():  # caption each thumbnail with the item's name
        line_width = int(box.transformed(axes.transData).width / CAPTION_CHARACTER_WIDTH_PIXELS)
        name = textwrap.fill(_format_label(item_map.items.names[index]), line_width, max_lines=2, placeholder="…")
        axes.text(
            box.intervalx.mean(),
            box.y0,
            name,
            size=4,
            ha="center",
            va="bottom",
            parse_math=False,
            **_OVERLAY_LABEL_STYLE,
        )
        # Do not label items under a thumbnail: the label would read as its caption.
        is_outside = np.logical_or.reduce((item_map.points < box.min) | (item_map.points > box.max), axis=1)
        training_indices, new_indices = (
            training_indices[is_outside[training_indices]],
            new_indices[is_outside[new_indices]],
        )
    # Labels may cover points only for new items, or in a dense plot.
    label_outlines = _draw_labels(
        axes,
        item_map,
        new_indices,
        new_indices,
        2 * max_label_distance,
        obstacles,
        fontweight="bold",
        **_OVERLAY_LABEL_STYLE,
    )
    if len(visible_indices) > DENSE_POINT_COUNT:
        _draw_labels(
            axes,
            item_map,
            training_indices,
            visible_indices[:MAX_LABEL_CANDIDATES],
            max_label_distance,
            [*obstacles, *label_outlines],
            **_OVERLAY_LABEL_STYLE,
        )
    else:
        _draw_labels(
            axes, item_map, training_indices, visible_indices, max_label_distance, [*obstacles, *label_outlines]
        )


def _draw_tiles(axes: Axes, item_map: ItemMap, order: IntArray, colours: np.ndarray) -> dict[int, Bbox]:
    """Draw each thumbnail, in `order`, that fits the axes without overlap. Return their boxes in data coordinates."""
    image_indices = [index for index in order.tolist() if index in item_map.image_paths][:MAX_VECTOR_POINTS]
    pixels_per_point = axes.figure.dpi / 72
    side = float(
        np.clip(
            0.5 * np.sqrt(np.prod(axes.bbox.size) / max(len(image_indices), 1)) / pixels_per_point,
            *TILE_SIDE_RANGE_POINTS,
        )
    )
    min_spacing, allowed_box = (side + 3) * pixels_per_point, axes.bbox.padded(-side * pixels_per_point / 2)
    centres: dict[int, FloatArray] = {}
    for index, centre in zip(image_indices, axes.transData.transform(item_map.points[image_indices]), strict=True):
        if (
            not allowed_box.contains(*centre)
            or (np.abs(np.reshape([*centres.values()], (-1, 2)) - centre) < min_spacing).all(1).any()
        ):
            continue
        if picture := next(open_images([item_map.image_paths[index]], MAX_TILE_PIXELS)):
            centres[index] = centre
            image = OffsetImage(np.asarray(picture), zoom=side / max(picture.size))
            border_style = {"ec": TEXT_COLOUR if index >= item_map.n_training else colours[index], "lw": 0.6}
            axes.add_artist(AnnotationBbox(image, tuple(item_map.points[index]), pad=0.05, bboxprops=border_style))
    half_extent, pixels_to_data = side * pixels_per_point / 2, axes.transData.inverted()
    return {
        index: Bbox([centre - half_extent, centre + half_extent]).transformed(pixels_to_data)
        for index, centre in centres.items()
    }


def _draw_labels(
    axes: Axes,
    item_map: ItemMap,
    indices: IntArray,
    obstacle_indices: IntArray,
    max_label_distance: float,
    obstacles: Sequence[FloatArray],
    **style: Any,
) -> list[FloatArray]:
    """Label the items `indices`, avoiding the points `obstacle_indices` and the polylines `obstacles`.

    Labels that do not fit are dropped. Returns the outlines of the drawn labels.
    """
    if not len(indices):
        return []
    (x, y), (obstacle_x, obstacle_y) = (
        item_map.points[indices[:MAX_LABEL_CANDIDATES]].T,
        item_map.points[obstacle_indices].T,
    )
    if obstacles:
        style |= {"x_lines": [line[0] for line in obstacles], "y_lines": [line[1] for line in obstacles]}
    with redirect_stdout(None):  # textalloc prints when no label fits
        texts: list[Any] = textalloc.allocate(
            axes,
            x,
            y,
            [_format_label(item_map.items.names[index]) for index in indices[:MAX_LABEL_CANDIDATES]],
            x_scatter=obstacle_x,
            y_scatter=obstacle_y,
            textsize=6.5,
            textcolor=TEXT_COLOUR,
            linecolor=LINE_COLOUR,
            linewidth=0.4,
            margin=0.007,
            min_distance=0.012,
            max_distance=max_label_distance,
            draw_all=False,
            avoid_label_lines_overlap=True,
            parse_math=False,
            **style,
        )[2]
    return [_get_box_polyline(_get_text_box(axes, text)) for text in texts if text]


def _get_text_box(axes: Axes, text: Text) -> Bbox:
    return text.get_window_extent().transformed(axes.transData.inverted())


def _get_box_polyline(box: Bbox) -> FloatArray:
    """Return the closed outline of `box`, of shape (2, 5)."""
    return box.corners()[[0, 1, 3, 2, 0]].T


def _add_legend(axes: Axes, item_map: ItemMap, colouring: Colouring) -> None:
    groups = zip(colouring.labels, colouring.colours, strict=True)
    entries: list[tuple[str, dict[str, Any]]] = [(label, {"marker": "o", "color": c}) for label, c in groups if label]
    title = _format_label(colouring.name) if entries else None
    if len(item_map) > item_map.n_training:
        entries.append((f"new {item_map.noun.singular}", {"marker": "D", "mfc": "white", "mec": TEXT_COLOUR}))
    if entries:
        legend = axes.legend(
            [Line2D([], [], linestyle="", markersize=4.5, **style) for _, style in entries],
            [_format_label(label) for label, _ in entries],
            title=title,
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            ncols=6 if max(len(label) for label, _ in entries) <= 16 else 3,
            fontsize=7,
            title_fontsize=8,
            handletextpad=0.1,
            columnspacing=1.0,
            frameon=False,
        )
        for text in (*legend.get_texts(), legend.get_title()):
            text.set_parse_math(False)


def _format_label(name: str) -> str:
    name = "".join(filter(str.isprintable, " ".join(name.split())))
    return name if len(name) <= MAX_LABEL_CHARACTERS else f"{name[: MAX_LABEL_CHARACTERS - 1]}…"
