from pathlib import Path

import click

from poe_cvx.commands import options
from poe_cvx.commands.model_loading import embed_directory, load_model_with_media
from poe_cvx.commands.printing import print_json, sanitize_text
from poe_cvx.files.output_paths import MAP_FORMAT


@click.command("map")
@options.model
@click.option(
    "--out",
    type=options.make_output_type(MAP_FORMAT),
    required=True,
    help="The file to write: .html, .png, .svg or .pdf.",
)
@options.new_data
@click.option(
    "--colour",
    "--color",
    metavar="COLUMN",
    help="A column of items.csv, 'top tag' or 'none'.  [default: a stored column with few values, else the top tag]",
)
@click.option(
    "--near",
    metavar="ITEM",
    multiple=True,
    help="Enlarge this item's neighbourhood; may be repeated.  [default: in a picture, two opposite extremes]",
)
@click.option("--columns", metavar="a,b", default="", help="More columns of items.csv, or id, to put in an .html map.")
@click.option("--items", "items_path", type=options.FILE, help="The items.csv with those columns, if it has moved.")
@click.option(
    "--layout",
    type=click.Choice(["plane", "neighbours"]),
    default="plane",
    help="The plane of most variance, or t-SNE, which keeps neighbours together.  [default: plane]",
)
@options.display
@options.jobs
@options.as_json
def command(
    model_path: Path,
    out: Path,
    data: Path | None,
    colour: str | None,
    near: tuple[str, ...],
    columns: str,
    items_path: Path | None,
    layout: str,
    noun: str | None,
    media: Path | None,
    no_media: bool,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Draw the items on a map.

    An .html map is one interactive file that works offline; .png, .svg and .pdf are figures for a paper.
    New items in --data are embedded, and drawn with a different marker.
    """
    from poe_cvx.maps import ItemMap, save_map
    from poe_cvx.parallel import Workers

    model = load_model_with_media(model_path, media, no_media)
    model = model.with_items_file(items_path) if items_path else model
    new_items = embed_directory(model, data, jobs) if data else None
    item_map = ItemMap.of(model, new_items, layout=layout, noun=noun, media=not no_media)
    column_names = [name for name in columns.split(",") if name.strip()]
    save_map(item_map, out, colour=colour, near=near, columns=column_names, workers=Workers(jobs))
    if as_json:
        counts = {
            "n_items": item_map.n_training,
            "n_new": len(item_map) - item_map.n_training,
            "left_out": item_map.n_omitted,
        }
        print_json(
            {"map": str(out), **counts, "variance": item_map.explained_variance_ratio, "synthetic": model.synthetic}
        )
    else:
        click.echo(f"Saved the map to {sanitize_text(str(out))}\n{item_map.caption}")
