"""`tagger train` and `tagger index`."""

import time
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from poe_cvx.commands import options
from poe_cvx.commands.printing import print_json, print_note
from poe_cvx.commands.progress import track_progress
from poe_cvx.commands.tagger.common import (
    TAGGER_METHODS,
    data_option,
    format_count,
    format_skipped_note,
    listeners_option,
    open_tagger,
    parallel_options,
    print_corpus_coverage,
    read_corpus,
    sound_model_option,
    sources_option,
    tagger_argument,
)
from poe_cvx.files.atomic_write import lock_file
from poe_cvx.files.output_paths import TAGGER_FORMAT

output_option = click.option(
    "--out",
    type=options.make_output_type(TAGGER_FORMAT),
    required=True,
    metavar="TAGGER",
    help="The tagger file to write.",
)


def _lock_output(path: Path) -> AbstractContextManager[None]:
    return lock_file(path, on_wait=lambda: print_note(f"Waiting for another command to finish writing {path}."))


@click.command("train")
@data_option
@output_option
@click.option(
    "--method",
    type=click.Choice(TAGGER_METHODS),
    default="hierarchies",
    help="How a word's mixture is estimated.  [default: hierarchies]",
)
@click.option(
    "--discriminative/--no-discriminative",
    default=True,
    help="Add the discriminative stage, or use only the word mixtures.  [default: add it]",
)
@sources_option
@sound_model_option
@listeners_option
@options.seed
@parallel_options
@options.as_json
def train_tagger(
    data: Path | None,
    out: Path,
    method: str,
    discriminative: bool,
    sources: tuple[str, ...],
    sound_model: str | None,
    listeners: dict[str, list[str]],
    seed: int,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """Learn words from a directory's annotated songs, and index all its songs."""
    from poe_cvx.parallel import Workers
    from poe_cvx.tagger import Tagger

    start_time, workers = time.perf_counter(), Workers(jobs, scheduler)
    with track_progress() as progress:
        corpus = read_corpus(
            data, seed, workers, progress, sources=sources, sound_model=sound_model, listeners=listeners
        )
        tagger = Tagger.train(
            corpus, method=method, discriminative=discriminative, seed=seed, workers=workers, progress=progress
        )
    with _lock_output(out):
        replace(tagger, synthetic=data is None).save(out)
    summary: dict[str, Any] = {
        "tagger": str(out),
        "method": method,
        "discriminative": discriminative,
        "words": len(tagger.vocabulary),
        "annotated": int(corpus.annotations.labelled.sum()),
        "songs": len(tagger.index),
        "sources": {source.name: int(source.has_data.sum()) for source in corpus.sources},
        "listeners": listeners,
        "skipped": corpus.skipped_file_count,
        "seconds": time.perf_counter() - start_time,
        "synthetic": data is None,
    }
    if as_json:
        print_json(summary)
        return
    click.echo(
        f"Learned {summary['words']:,} words from {summary['annotated']:,} annotated songs in "
        f"{summary['seconds']:.1f} s ({method}{', with the discriminative stage' * discriminative})."
    )
    print_corpus_coverage(corpus)
    click.echo(
        f"Indexed {format_count(summary['songs'], 'song')} in {out}.{format_skipped_note(corpus.skipped_file_count)}"
    )


@click.command("index")
@tagger_argument
@click.argument("data_directory", metavar="DIR", type=options.DIRECTORY)
@output_option
@click.option("--add", is_flag=True, help="Keep the songs that TAGGER has indexed already.")
@parallel_options
@options.as_json
def index_songs(
    tagger_path: Path,
    data_directory: Path,
    out: Path,
    add: bool,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """Make a directory of music searchable with TAGGER's words.

    The songs are those of DIR's songs.csv. Without one they are all the audio files in and below DIR, with titles and
    artists from their tags. They need no annotations. A tagger that was trained with --sources reads those from DIR
    too.
    """
    from poe_cvx.audio.songs import read_songs
    from poe_cvx.parallel import Workers

    with _lock_output(out):  # before TAGGER is read, since --add may update it in place
        tagger, songs = open_tagger(tagger_path), read_songs(data_directory)
        with track_progress() as progress:
            updated_tagger = tagger.with_songs(
                songs, folder=data_directory, workers=Workers(jobs, scheduler), progress=progress
            )
        indexed_count = len(updated_tagger.index)
        if add:
            updated_tagger = replace(updated_tagger, index=tagger.index.merge_index(updated_tagger.index))
        updated_tagger.save(out)
    summary = {
        "tagger": str(out),
        "indexed": indexed_count,
        "skipped": len(songs) - indexed_count,
        "songs": len(updated_tagger.index),
    }
    if as_json:
        print_json(summary)
        return
    total_note = f", which now holds {len(updated_tagger.index):,}" if add else ""
    click.echo(
        f"Indexed {format_count(indexed_count, 'song')} in {out}{total_note}."
        f"{format_skipped_note(len(songs) - indexed_count)}"
    )
