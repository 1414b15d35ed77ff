"""Helpers for the commands that use a saved model."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import click

from poe_cvx.commands import progress
from poe_cvx.commands.printing import print_note
from poe_cvx.common.errors import DataWarning

if TYPE_CHECKING:
    from poe_cvx.model import Model
    from poe_cvx.model.embedding import Embedding
    from poe_cvx.results.recommend import EmbeddingTransform


def load_model(path: Path) -> "Model":
    """Load a model, with a note if it is synthetic and a warning if it is not certified."""
    from poe_cvx.model import Model

    model = Model.load(path)
    if model.synthetic:
        print_note("This model was learned from the built-in demo: synthetic data about invented artists.")
    if not model.solution.is_finished:
        message = f"{path} is not certified: its solve stopped at a gap of {model.solution.certificate.gap:.1e}"
        warnings.warn(message, DataWarning, stacklevel=2)
    return model


def embed_directory(model: "Model", data_directory: Path, jobs: int | None) -> "Embedding":
    """Embed the items in `data_directory`, with a note of how many lack each source."""
    from poe_cvx.parallel import Workers

    with progress.track_progress() as on_progress:
        embedding = model.place_folder(data_directory, Workers(jobs), on_progress)
    missing = [f"{(~mask).sum():,} lack {name}" for name, mask in embedding.has_source.items() if not mask.all()]
    if missing:
        print_note(f"Of the {len(embedding.items):,} items in {data_directory}, {', '.join(missing)}.")
    return embedding


def make_truncation(model: "Model", dims: int | None) -> "EmbeddingTransform":
    """Return a projection onto the model's `dims` principal components, with a note of what it retains."""
    from poe_cvx.model.vectors import compute_neighbour_overlap

    full = model.embedding
    if dims is None:
        return lambda embedding: embedding
    truncated = full.project(model.principal_axes, dims)
    if dims >= len(full.axes):
        print_note(f"The model has {len(full.axes)} axes, so --dims {dims} keeps every axis.")
    else:
        variance_fraction = model.principal_axes.variances[:dims].sum() / model.principal_axes.variances.sum()
        truncated_accuracy = model.answers.compute_accuracy(truncated.coordinates, truncated.offsets)
        full_accuracy = model.answers.compute_accuracy(full.coordinates, full.offsets)
        print_note(
            f"{dims} principal components of {len(full.axes)} axes keep {variance_fraction:.1%} of the variance "
            f"and {compute_neighbour_overlap(full, truncated):.0%} of the ten nearest. Accuracy on "
            "the training constraints is "
            f"{truncated_accuracy:.1%}, against {full_accuracy:.1%} with every axis. "
            "The certificate does not cover this truncation."
        )
    return lambda embedding: embedding.project(model.principal_axes, dims)


def load_model_with_media(path: Path, media_directory: Path | None, no_media: bool) -> "Model":
    """Load a model and apply the values of `options.display`."""
    if media_directory and no_media:
        raise click.UsageError("--media and --no-media are mutually exclusive")
    model = load_model(path)
    return model.with_media(media_directory) if media_directory or no_media else model
