"""The interactive map: its JSON data, and a self-contained HTML file."""

import json
import re
import warnings
from base64 import b64encode
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import DataWarning
from poe_cvx.data.media import make_thumbnails
from poe_cvx.maps.colouring import is_useful_for_colouring
from poe_cvx.maps.layout import CLUSTER_COLUMN, LAYOUTS, PLANE_LAYOUT, ItemMap
from poe_cvx.parallel import Workers

ASSETS_DIRECTORY = Path(__file__).with_name("assets")
HOVER_NEIGHBOUR_COUNT = 6
MAX_INLINE_IMAGES, MAX_INLINE_SOUNDS = 5_000, 500  # per HTML file; about 30 MB for each kind
MAX_ITEMS_FOR_BOTH_LAYOUTS = 1_000  # above this, t-SNE is too slow to run unless requested
# In dependency order. They are concatenated, so their top-level names must be distinct.
_SCRIPTS = (
    "dom.js",
    "autocomplete.js",
    "name-search.js",
    "labels.js",
    "media.js",
    "tiles.js",
    "gestures.js",
    "plot.js",
    "downloads.js",
    "explorer.js",
    "standalone.js",
)


def build_map_data(item_map: ItemMap, colour: str | None = None, columns: Sequence[str] = ()) -> dict[str, Any]:
    """Return the data for explorer.js. Lists have one entry per item; items from index "known" on are new.

    Maps get shared, so the only metadata included are the `colour` column and `columns`.
    """
    items, initial_colour = item_map.items, item_map.make_colouring(colour).name
    metadata = item_map.get_columns([initial_colour, *columns] if initial_colour in items.metadata else columns)
    useful_columns = [name for name, values in metadata.items() if is_useful_for_colouring(name, values)]
    fallback = [CLUSTER_COLUMN] if item_map.default_colour == "none" else []
    colouring_names = dict.fromkeys([initial_colour, *useful_columns, *fallback, "none"])
    return {
        "names": items.names,
        "noun": item_map.noun.singular,
        "labelled": item_map.has_labels,
        **build_layout_data(item_map),
        "unplaced": item_map.omitted_names,
        "omission_cause": item_map.omission_cause,
        "known": item_map.n_training,
        "prominence": item_map.prominence.tolist(),
        "metadata": metadata,
        "colourings": [item_map.make_colouring(name).to_dict() for name in colouring_names],
        "colour": initial_colour,
    }


def build_layout_data(item_map: ItemMap) -> dict[str, Any]:
    """Return the entries of `build_map_data` that depend on the layout."""
    x, y = map(_round_values, item_map.points.T)
    ellipse_rows = () if item_map.ellipses is None else item_map.ellipses
    ellipses = [None if np.isnan(row).any() else _round_values(row) for row in ellipse_rows]
    return {
        "layout": item_map.layout,
        "x": x,
        "y": y,
        "ellipses": ellipses,
        "note": item_map.caption,
        "axes": item_map.axis_labels,
    }


def render_map_page(
    item_map: ItemMap,
    *,
    colour: str | None = None,
    near: Sequence[str] = (),
    columns: Sequence[str] = (),
    workers: Workers | None = None,
) -> str:
    """Return the self-contained HTML map. The parameters are those of `save_map`."""
    data = build_map_data(item_map, colour, columns) | {"near": list(map(item_map.find_index, near))}
    data["neighbours"] = item_map.find_neighbours(HOVER_NEIGHBOUR_COUNT)
    layout_names = (
        LAYOUTS if len(item_map) <= MAX_ITEMS_FOR_BOTH_LAYOUTS else dict.fromkeys([PLANE_LAYOUT, item_map.layout])
    )
    data["layouts"] = {name: build_layout_data(item_map.laid_out(name)) for name in layout_names}
    data["pictures"] = _encode_data_urls(
        make_thumbnails(_limit_media(item_map.image_paths, MAX_INLINE_IMAGES, "pictures")), "image/jpeg"
    )
    if item_map.audio_paths:
        from poe_cvx.maps.excerpts import encode_excerpts  # the decoders are slow to import

        data["sounds"] = _encode_data_urls(
            encode_excerpts(_limit_media(item_map.audio_paths, MAX_INLINE_SOUNDS, "sounds"), workers), "audio/mpeg"
        )
    return Template(_read_assets("map.html")).substitute(
        head=_read_assets("head.html"),
        style=_read_assets("base.css", "map.css"),
        data=json.dumps(data, separators=(",", ":")).replace(
            "<", r"\u003c"
        ),  # so that no name can close the script tag
        script=re.sub(r"(?m)^import .*\n", "", _read_assets(*_SCRIPTS)),
    )


def _limit_media(paths: dict[int, Path], max_count: int, media_name: str) -> dict[int, Path]:
    """Return the first `max_count` of `paths`, with a warning if any are dropped."""
    if len(paths) > max_count:
        message = (
            f"an HTML map includes the {media_name} of only the {max_count:,} most compared items; "
            f"use poe-cvx serve for all {len(paths):,}"
        )
        warnings.warn(message, DataWarning, stacklevel=3)
    return dict(islice(paths.items(), max_count))


def _encode_data_urls(files: Mapping[int, bytes], media_type: str) -> dict[int, str]:
    return {index: f"data:{media_type};base64,{b64encode(content).decode()}" for index, content in files.items()}


def _round_values(values: FloatArray) -> list[float]:
    """Round to 6 significant digits."""
    return [float(f"{value:.6g}") for value in values.tolist()]


def _read_assets(*names: str) -> str:
    return "\n".join((ASSETS_DIRECTORY / name).read_text(encoding="utf-8") for name in names)
