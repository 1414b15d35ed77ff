"""Rendering of the report as a self-contained HTML page."""

import base64
import io
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2

from poe_cvx import __version__
from poe_cvx.data.media import make_thumbnails
from poe_cvx.evaluation.shepard import ShepardDiagram
from poe_cvx.files.csv_writer import write_rows
from poe_cvx.maps import ItemMap
from poe_cvx.maps.page import ASSETS_DIRECTORY as MAP_ASSETS
from poe_cvx.maps.page import render_map_page
from poe_cvx.parallel import Workers
from poe_cvx.report import charts
from poe_cvx.report.correlations import FAMILYWISE_ALPHA

TEMPLATE_DIRECTORY = Path(__file__).with_name("assets")


def render_report(
    report_data: dict[str, Any],
    item_map: ItemMap | None,
    shepard_diagram: ShepardDiagram | None,
    title: str,
    workers: Workers | None = None,
) -> str:
    """Return the HTML, with all user-supplied text escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([TEMPLATE_DIRECTORY, MAP_ASSETS]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        "percent": _format_percent,
        "number": _format_number,
        "data_uri": _encode_data_uri,
        "csv": _encode_csv,
    }
    return environment.get_template("report.html").render(
        report_data,
        title=title,
        version=__version__,
        charts=charts,
        shepard_chart=charts.plot_shepard_diagram(shepard_diagram, item_map.model.items.ids)
        if shepard_diagram and item_map
        else None,
        familywise_alpha=FAMILYWISE_ALPHA,
        map=item_map and render_map_page(item_map, workers=workers),
        thumbnails=_make_pole_thumbnails(report_data["axes"], item_map) if item_map else {},
    )


def _encode_data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _encode_csv(rows: Iterable[Iterable[object]], header: Sequence[str]) -> bytes:
    buffer = io.StringIO()
    write_rows(buffer, header, rows)
    return buffer.getvalue().encode()


def _format_number(value: float | None, format_spec: str = ",") -> str:
    return "n/a" if value is None or math.isnan(value) else format(value, format_spec)


def _format_percent(fraction: float | None, digits: int = 1) -> str:
    return _format_number(fraction, f".{digits}%")


def _make_pole_thumbnails(axes: list[dict[str, Any]], item_map: ItemMap) -> dict[str, bytes]:
    """Return JPEG thumbnails of the items at the poles of the axes, by id."""
    pole_ids = {item for axis in axes for pole in ("low", "high") for item in axis[pole]["ids"]}
    paths_by_id = {item_map.items.ids[index]: path for index, path in item_map.image_paths.items()}
    return make_thumbnails({item: path for item, path in paths_by_id.items() if item in pole_ids})
