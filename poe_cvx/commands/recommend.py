from pathlib import Path
from typing import TYPE_CHECKING

import click

from poe_cvx.commands import options
from poe_cvx.commands.model_loading import embed_directory, load_model, make_truncation
from poe_cvx.commands.paths import CheckedPath
from poe_cvx.commands.printing import print_json, print_note, print_table, sanitize_text, write_or_print_table
from poe_cvx.common.errors import InputError
from poe_cvx.common.text import quote_for_message
from poe_cvx.files.output_paths import TABLE_FORMAT

if TYPE_CHECKING:
    from poe_cvx.inference import Taste
    from poe_cvx.model import Model
    from poe_cvx.model.embedding import Embedding
    from poe_cvx.model.explaining import QueryDiagnostics
    from poe_cvx.results.recommend import NeighbourTable, Recommendation

MAX_LISTED_UNKNOWN_TERMS = 10


@click.command("recommend")
@options.model
@click.argument("item", required=False)
@options.new_data
@click.option("--tags", metavar="a,b", help="Treat ITEM as a new item with these tags.")
@click.option("--text", help="Treat ITEM as a new item with this biography.")
@click.option("--image", type=options.FILE, help="Treat ITEM as a new item with this picture.")
@click.option("--sound", "songs", type=options.FILE, multiple=True, help="Or with this sound; repeat it for several.")
@click.option("-k", type=options.POSITIVE_INT, default=10, help="The number of neighbours.  [default: 10]")
@click.option("--why", "explain", is_flag=True, help="List the tags and words that each neighbour shares with ITEM.")
@click.option(
    "--all", "all_items", is_flag=True, help="Instead of ITEM: every item's list, as id,rank,neighbour,distance."
)
@click.option(
    "--out", type=options.make_output_type(TABLE_FORMAT), help="With --all: a .csv, .tsv or .parquet file to write."
)
@click.option(
    "--candidates", "candidates_path", type=options.FILE, help="Recommend only the items in this table's column id."
)
@click.option("--exclude", metavar="ITEM", multiple=True, help="Never recommend this item; repeat it for several.")
@click.option("--exclude-from", "exclusions_path", type=options.FILE, help="Nor the items in this table's column id.")
@click.option("--judge", help="Weight the axes as this judge of --answers does.")
@click.option("--group", help="Weight the axes as this group of --answers does.")
@click.option(
    "--answers",
    "answers_path",
    type=CheckedPath(),
    metavar="DIR",
    help="The data directory with the answers of all judges.",
)
@options.group_column
@options.dims
@options.jobs
@options.as_json
def command(
    model_path: Path,
    item: str | None,
    data: Path | None,
    tags: str | None,
    text: str | None,
    image: Path | None,
    songs: tuple[Path, ...],
    k: int,
    explain: bool,
    all_items: bool,
    out: Path | None,
    candidates_path: Path | None,
    exclude: tuple[str, ...],
    exclusions_path: Path | None,
    judge: str | None,
    group: str | None,
    answers_path: Path | None,
    group_column: str,
    dims: int | None,
    jobs: int | None,
    as_json: bool,
) -> None:
    """List the model's items that are nearest to ITEM.

    ITEM is a case-insensitive id or name: of one of the model's items or, with --data, of a new one.
    Each neighbour is listed with each kernel's fraction of the squared distance.
    """
    from poe_cvx.results.recommend import ItemDescription, NeighbourTable, recommend_neighbours

    description = None
    if tags is not None or text is not None or image or songs:
        description = ItemDescription((tags or "").split(","), text or "", songs, image)
    if description and data:
        raise click.UsageError("describe a new item either in --data or with --tags, --text, --image and --sound.")
    if all_items == (item is not None) or (all_items and (description or explain)) or (out and not all_items):
        raise click.UsageError("give either ITEM, optionally with a description or --why; or --all, with --out.")
    if (judge is not None) + (group is not None) != (answers_path is not None):
        raise click.UsageError("give --answers together with either --judge or --group; a model stores no judges.")
    candidates = _read_ids(candidates_path) if candidates_path else None
    exclusions = [*exclude, *(_read_ids(exclusions_path) if exclusions_path else ())]
    model = load_model(model_path)
    source_names = {kernel.builder.source for kernel in model.kernels}
    for option, source_name, value in [("image", "images", image), ("sound", "songs", songs)]:
        if value and source_name not in source_names:
            raise click.ClickException(f"no kernel of this model reads --{option}; solve again with --kernels {option}")
    new_items = embed_directory(model, data, jobs) if data else None
    truncate_embedding = make_truncation(model, dims)
    taste = _fit_axis_weights(model, answers_path, judge, group, group_column) if answers_path else None

    def transform_embedding(embedding: "Embedding") -> "Embedding":
        return truncate_embedding(taste(embedding) if taste else embedding)

    if item is None:
        queries = transform_embedding(model.embedding if new_items is None else new_items)
        searched_items = transform_embedding(model.embedding).restrict_candidates(candidates, exclusions)
        _write_neighbour_table(NeighbourTable(queries, searched_items, k), out, as_json)
        return
    recommendation = recommend_neighbours(
        model,
        item,
        k,
        new_items=new_items,
        description=description,
        transform=transform_embedding,
        explain=explain,
        candidates=candidates,
        exclude=exclusions,
    )
    if recommendation.query_check:
        _print_query_warnings(recommendation.query_check)
    if as_json:
        print_json(recommendation.to_dict())
    else:
        _print_recommendation(recommendation)


def _read_ids(path: Path) -> list[str]:
    from poe_cvx.data.id_column import read_item_table

    return read_item_table(path).get_text_column("id")


def _fit_axis_weights(
    model: "Model", answers_path: Path, judge: str | None, group: str | None, group_column: str
) -> "Taste":
    """Return the axis weights of `group`, or of `judge` if that is None, with a note of the answers behind them."""
    from poe_cvx.inference import Tastes, read_groups
    from poe_cvx.loading import load_data

    dataset = load_data(answers_path)
    tastes = Tastes.of(model, dataset)
    if group is None:
        name, tastes_by_name = str(judge), tastes.of_judges()
    else:
        name = next(iter(read_groups(dataset, group_column, [group]).values()))
        tastes_by_name = tastes.of_groups(read_groups(dataset, group_column))
    if name not in tastes_by_name:
        raise InputError(
            f"{answers_path} has no answer by {quote_for_message(name)} about the model's items; check the name"
        )
    taste = tastes_by_name[name]
    weights = ", ".join(f"{weight:.2f}" for weight in taste.weights)
    print_note(
        f"From {taste.answer_count:,} answers, {quote_for_message(name)} weights the leading "
        f"axes {weights}; the pooled weights are 1."
    )
    return taste


def _print_query_warnings(check: "QueryDiagnostics") -> None:
    for noun, terms in [("tags", check.unknown_tags), ("words", check.unknown_words)]:
        if terms:
            listing = sanitize_text(", ".join(terms[:MAX_LISTED_UNKNOWN_TERMS]))
            if len(terms) > MAX_LISTED_UNKNOWN_TERMS:
                listing += f" and {len(terms) - MAX_LISTED_UNKNOWN_TERMS:,} more"
            if noun == "tags" and check.suggested_tags:
                listing += f"; {check.format_suggestions()}"
            print_note(f"Warning: these {noun} are not in the model's vocabulary, so they play no part: {listing}")
    if check.weak:
        print_note("Warning: this text matches almost nothing in the training data, so its neighbours are unreliable")


def _print_recommendation(recommendation: "Recommendation") -> None:
    click.echo(f"Nearest to {sanitize_text(recommendation.item_name)}, with each kernel's share of the distance:")
    header = ["", "Name", "Id", "Distance", *recommendation.source_names]
    rows = [
        [str(rank), neighbour.name, neighbour.id, f"{neighbour.distance:.4g}"]
        + [f"{fraction:.0%}" for fraction in neighbour.shares.values()]
        for rank, neighbour in enumerate(recommendation.neighbours, 1)
    ]
    if recommendation.common_terms is not None:
        header.append("In common")
        for row, terms_by_source in zip(rows, recommendation.common_terms, strict=True):
            row.append("; ".join(f"{name}: {', '.join(terms)}" for name, terms in terms_by_source.items() if terms))
    print_table([header, *rows], "><<" + ">" * (1 + len(recommendation.source_names)) + "<")


def _write_neighbour_table(table: "NeighbourTable", output_path: Path | None, as_json: bool) -> None:
    if table.featureless_count:
        print_note(f"{table.featureless_count:,} items have no usable feature, and so no list.")
    if output_path or not as_json:
        write_or_print_table(output_path, table.HEADER, table.iterate_rows())
    if as_json:
        print_json(table.to_dict(include_rows=not output_path))
