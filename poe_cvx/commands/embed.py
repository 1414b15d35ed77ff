import warnings
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from poe_cvx.commands import options
from poe_cvx.commands.model_loading import embed_directory, load_model, make_truncation
from poe_cvx.commands.printing import print_json, print_note, write_or_print_table
from poe_cvx.common.errors import DataWarning
from poe_cvx.common.text import quote_for_message
from poe_cvx.files.output_paths import ARRAY_FORMAT, VECTORS_FORMAT, check_output_path

if TYPE_CHECKING:
    from poe_cvx.model.embedding import Embedding

MAX_LISTED_IDS = 5


@click.command("embed")
@options.model
@options.new_data
@options.dims
@click.option(
    "--compact/--no-compact",
    default=None,
    help="Write as few columns as keep most of the lists, from 64.  [default: for .npy without --dims]",
)
@click.option(
    "--with-featureless", is_flag=True, help="Also write the items without features, marked in a last column."
)
@click.option(
    "--out",
    type=options.make_output_type(VECTORS_FORMAT),
    help="A .csv, .tsv or .parquet file; or NAME.npy, in float32, with NAME.ids.csv.  [default: standard output]",
)
@options.jobs
@options.as_json
def command(
    model_path: Path,
    data: Path | None,
    dims: int | None,
    compact: bool | None,
    with_featureless: bool,
    out: Path | None,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Write coordinates, whose Euclidean distances are the model's unless they are compact or cut.

    A row for each of the model's items, or for each new item in --data. The columns are id, then KERNEL_AXIS.
    """
    from poe_cvx.model.vectors import as_vectors, compress_vectors, get_ids_path, save_vectors

    if compact and dims:
        raise click.UsageError("--compact selects the number of columns, so it excludes --dims.")
    array_path = out if out and out.suffix.lower() in ARRAY_FORMAT.suffixes else None
    if array_path:
        check_output_path(get_ids_path(array_path), inputs=filter(None, [model_path, data]))
    model = load_model(model_path)
    model_embedding = model.embedding
    embedding = embed_directory(model, data, jobs) if data else model_embedding
    if dims:
        embedding = make_truncation(model, dims)(embedding)
    else:
        convert = compress_vectors if compact or (compact is None and array_path) else as_vectors
        embedding = convert(embedding, model_embedding)
        _print_approximation_note(model_embedding, convert(model_embedding, model_embedding) if data else embedding)

    featureless_ids = list(compress(embedding.items.ids, embedding.featureless))
    if featureless_ids:
        listing = ", ".join(map(quote_for_message, featureless_ids[:MAX_LISTED_IDS]))
        listing += ", ..." * (len(featureless_ids) > MAX_LISTED_IDS)
        handling = "are embedded at the mean" if with_featureless else "are left out (see --with-featureless)"
        message = f"{len(featureless_ids):,} of the items have no usable feature, and {handling}: {listing}"
        warnings.warn(message, DataWarning, stacklevel=1)

    output_mask = ~embedding.featureless | with_featureless
    ids, points = list(compress(embedding.items.ids, output_mask)), embedding.coordinates[output_mask]
    if array_path:
        save_vectors(embedding, array_path, with_featureless=with_featureless)
        print_note(
            f"Saved {len(ids):,} x {points.shape[1]:,} to {array_path}, with the ids in {get_ids_path(array_path)}"
        )
    elif out or not as_json:
        # Shape (items, 1) with --with-featureless, and (items, 0) without.
        flags = embedding.featureless[output_mask, None][:, : int(with_featureless)].astype(int)
        rows = ([item, *point.tolist(), *flag.tolist()] for item, point, flag in zip(ids, points, flags, strict=True))
        write_or_print_table(out, ["id", *embedding.axis_names] + ["featureless"] * with_featureless, rows)
    if as_json:
        axes = embedding.axis_names
        print_json({"ids": ids, "axes": axes, "coordinates": points.tolist(), "featureless": featureless_ids})


def _print_approximation_note(exact: "Embedding", vectors: "Embedding") -> None:
    from poe_cvx.model.vectors import MAX_OFFSET_AXES, OFFSET_AXIS_NAME, compute_neighbour_overlap

    if vectors.kernel_loadings is not exact.kernel_loadings:  # the axes are principal components
        cause = f"The model's {len(exact.axes):,} axes are compressed to {len(vectors.axes)} (see --no-compact)"
    elif (OFFSET_AXIS_NAME, MAX_OFFSET_AXES + 1) in vectors.axes:
        cause = "Items that lack a source share axes"
    else:
        return
    print_note(f"{cause}, so these vectors keep {compute_neighbour_overlap(exact, vectors):.0%} of the ten nearest.")
