"""Plain vectors for a vector index: exact ones, whose Euclidean distances are the model's, and compact ones."""

from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from poe_cvx.common.principal_axes import PrincipalAxes
from poe_cvx.files.array_writer import write_array
from poe_cvx.files.atomic_write import stage_files
from poe_cvx.files.csv_writer import write_rows
from poe_cvx.files.output_paths import ARRAY_FORMAT, check_suffix
from poe_cvx.model.embedding import Embedding

OFFSET_AXIS_NAME = "own"  # the name of the axes that represent offsets
MAX_OFFSET_AXES = 512
OVERLAP_SAMPLE_SIZE = 500
COMPACT_DIMENSIONS = (64, 128, 256, 512)
MIN_COMPACT_OVERLAP = 0.7  # of the ten nearest; later ranks are nearly tied, so any approximation reorders them


def as_vectors(embedding: Embedding, known: Embedding) -> Embedding:
    """Represent the offsets of `embedding` as extra axes.

    Each of the model's items with an offset gets its own axis, up to 512; beyond that, axes are reused. New items
    use one further axis.

    Parameters
    ----------
    embedding : Embedding
        The items to convert.
    known : Embedding
        The model's items, which determine the extra axes.

    Returns
    -------
    Embedding
        With coordinates of shape (n_items, n_axes + n_offset_axes), and zero offsets.
    """
    offset_items = np.flatnonzero((known.offsets > 0) & ~known.featureless)
    axis_count = min(len(offset_items), MAX_OFFSET_AXES)
    axis_of = {known.items.ids[item]: index % axis_count for index, item in enumerate(offset_items.tolist())}
    extra = np.zeros((len(embedding.items), axis_count + known.has_priors), dtype=embedding.coordinates.dtype)
    for item in np.flatnonzero(embedding.offsets).tolist():
        extra[item, axis_of.get(embedding.items.ids[item], axis_count)] = np.sqrt(embedding.offsets[item])
    return replace(
        embedding,
        coordinates=np.hstack([embedding.coordinates, extra]),
        kernel_offsets=np.zeros_like(embedding.kernel_offsets),
        axes=(*embedding.axes, *((OFFSET_AXIS_NAME, axis + 1) for axis in range(extra.shape[1]))),
    )


def compress_vectors(embedding: Embedding, known: Embedding) -> Embedding:
    """Return short vectors that approximately preserve the lists of nearest neighbours.

    The width is the first of 64, 128, 256 and 512 that keeps 70% of the ten nearest among the model's items. If none
    does, or the exact vectors are no wider, the result is that of `as_vectors`.

    Parameters
    ----------
    embedding : Embedding
        The items to convert.
    known : Embedding
        The model's items, which determine the axes and the width.

    Returns
    -------
    Embedding
        With zero offsets.
    """
    exact_width = len(known.axes) + min(int(np.count_nonzero(known.offsets[~known.featureless])), MAX_OFFSET_AXES)
    if widths := [width for width in COMPACT_DIMENSIONS if width < exact_width]:
        principal_axes = known.compute_principal_axes()
        for width in widths:
            if (
                compute_neighbour_overlap(known, _project_with_norms(known, principal_axes, width))
                >= MIN_COMPACT_OVERLAP
            ):
                return _project_with_norms(embedding, principal_axes, width)
    return as_vectors(embedding, known)


def _project_with_norms(embedding: Embedding, principal_axes: PrincipalAxes, dims: int) -> Embedding:
    """Project on principal components, and restore each item's distance from the centre.

    Otherwise the items that the projection shortens most would become hubs.
    """
    projected = embedding.project(principal_axes, dims)
    squared_norms = np.square(embedding.coordinates - principal_axes.center).sum(axis=1) + embedding.offsets
    projected_norms = np.linalg.norm(projected.coordinates, axis=1)
    scales = np.sqrt(squared_norms) / np.where(projected_norms > 0, projected_norms, np.inf)
    return replace(projected, coordinates=projected.coordinates * scales[:, None])


def get_ids_path(path: str | Path) -> Path:
    """Return the path of the table that lists the rows of the array at `path`."""
    return Path(path).with_suffix(".ids.csv")


def save_vectors(vectors: Embedding, path: str | Path, *, with_featureless: bool = False) -> None:
    """Write a float32 array to NAME.npy, and the id and name of each row to NAME.ids.csv; both or neither.

    Parameters
    ----------
    vectors : Embedding
        The result of `as_vectors`, `compress_vectors` or `Embedding.project`.
    path : str or Path
    with_featureless : bool
        Also write the items without features, and mark them in a column `featureless` of the ids.

    Raises
    ------
    InputError
        If `path` does not end in .npy, or cannot be written.
    """
    check_suffix(path, ARRAY_FORMAT)
    is_written = ~vectors.featureless | with_featureless
    columns = {"id": vectors.items.ids, "name": vectors.items.names} | (
        {"featureless": tuple(np.where(vectors.featureless, "1", "0"))} if with_featureless else {}
    )
    with stage_files() as stage_file:
        write_array(stage_file(Path(path)), vectors.coordinates[is_written].astype(np.float32))
        with stage_file(get_ids_path(path)).open("w", encoding="utf-8", newline="") as file:
            write_rows(file, list(columns), compress(zip(*columns.values(), strict=True), is_written))


def compute_neighbour_overlap(exact: Embedding, approximate: Embedding, k: int = 10) -> float:
    """Return the mean fraction of the `k` nearest neighbours common to both, over evenly spaced items."""
    indices = np.flatnonzero(~exact.featureless)
    sample = indices[:: 1 + len(indices) // OVERLAP_SAMPLE_SIZE]
    lists = zip(exact.find_nearest(k, indices=sample), approximate.find_nearest(k, indices=sample), strict=True)
    return float(np.mean([np.isin(first, second).mean() for (_, first, _), (_, second, _) in lists]))
