"""2-D maps of a model's items (Figure 5 of McFee and Lanckriet), as interactive HTML or as a static figure."""

from collections.abc import Sequence
from pathlib import Path

from poe_cvx.common.errors import InputError, Parameter
from poe_cvx.files.atomic_write import write_atomically
from poe_cvx.files.output_paths import MAP_FORMAT, check_output_path
from poe_cvx.maps.layout import ItemMap
from poe_cvx.parallel import Workers

__all__ = ["ItemMap", "save_map"]


def save_map(
    item_map: ItemMap,
    path: str | Path,
    *,
    colour: str | None = None,
    near: Sequence[str] = (),
    columns: Sequence[str] = (),
    workers: Workers | None = None,
) -> None:
    """Write a map atomically, in the format given by the suffix of `path`.

    Parameters
    ----------
    item_map : ItemMap
        The map to write.
    path : str or Path
        The output file, with suffix .html, .png, .svg or .pdf.
    colour : str, optional
        A metadata column, "top tag", "cluster" or "none". The default is `item_map.default_colour`.
    near : sequence of str, optional
        Ids or names of the items whose neighbourhoods a figure enlarges (at most 6), or an HTML map opens on.
    columns : sequence of str, optional
        Metadata columns, or "id", to include in an HTML map in addition to the names and the `colour` column.
    workers : Workers, optional
        The workers that encode an HTML map's audio excerpts.

    Raises
    ------
    InputError
        If `path` is not a valid destination, a column or item is unknown, `near` is too long for a figure, or
        `columns` is given for a format other than HTML.

    Warns
    -----
    DataWarning
        If a media file is unreadable, the media exceed an HTML map's limits, or no font has a required glyph.
    """
    check_output_path(path, MAP_FORMAT)
    if columns and Path(path).suffix.lower() != ".html":
        raise InputError(
            f"{path}: only an .html map can hold columns; omit ", Parameter("columns"), " or use the suffix .html"
        )
    item_map = item_map.with_columns([colour, *columns] if colour else columns)
    with write_atomically(path) as temporary_path:
        if temporary_path.suffix.lower() == ".html":
            from poe_cvx.maps.page import render_map_page

            temporary_path.write_text(
                render_map_page(item_map, colour=colour, near=near, columns=columns, workers=workers), encoding="utf-8"
            )
        else:
            from poe_cvx.maps.figure import save_figure  # matplotlib is slow to import

            save_figure(item_map, temporary_path, colour=colour, near=near)
