"""`tagger annotate` and `tagger search`."""

import os
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poe_cvx.commands import options
from poe_cvx.commands.printing import print_json, sanitize_text
from poe_cvx.commands.progress import track_progress
from poe_cvx.commands.tagger.common import (
    format_count,
    format_skipped_note,
    open_tagger,
    parallel_options,
    tagger_argument,
)
from poe_cvx.common.errors import InputError

if TYPE_CHECKING:
    from poe_cvx.audio.songs import Song
    from poe_cvx.tagger import Tagger
    from poe_cvx.tagger.search import SearchResult

DEFAULT_ANNOTATED_SONG_COUNT = 3


def _print_line(text: str) -> None:
    click.echo(sanitize_text(text))


def _format_song(song: "Song") -> str:
    details = ", ".join(filter(None, (song.album, song.year)))
    return song.title + (f" by {song.artist}" if song.artist else "") + (f" ({details})" if details else "")


def _serialise_song(song: "Song") -> dict[str, Any]:
    return song._asdict() | {"path": str(song.path)}


@click.command("annotate")
@tagger_argument
@click.argument("files", metavar="FILE...", nargs=-1, type=click.Path(path_type=Path))
@click.option("--song", "song_names", multiple=True, help="An indexed song, by id or title; may be repeated.")
@click.option("--words", type=options.POSITIVE_INT, help="Words per song.  [default: 10; fewer for a small vocabulary]")
@parallel_options
@options.as_json
def annotate_songs(
    tagger_path: Path,
    files: tuple[Path, ...],
    song_names: tuple[str, ...],
    words: int | None,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """Describe audio files with words and a short review.

    A FILE may be a directory of audio. With no FILE and no --song, the first few indexed songs are described.
    """
    from poe_cvx.audio.songs import list_audio_files, read_song_tags
    from poe_cvx.parallel import Workers
    from poe_cvx.tagger.review import review_text

    tagger = open_tagger(tagger_path)
    index, vocabulary = tagger.index, tagger.vocabulary
    song_indices = (
        list(map(index.find, song_names))
        if song_names or files
        else list(range(min(DEFAULT_ANNOTATED_SONG_COUNT, len(index))))
    )
    annotated_songs = [(index.song(song_index), index.get_multinomial(song_index)) for song_index in song_indices]
    paths = [path for file in files for path in (list_audio_files(file) if os.path.isdir(file) else [file])]
    if files and not paths:
        raise InputError(f"{files[0]} contains no audio files; pass an audio file, or a directory of them")
    with track_progress() as progress:
        multinomials = tagger.annotate(paths, workers=Workers(jobs, scheduler), progress=progress) if paths else []
    annotated_songs += [
        (read_song_tags(path, str(path)), multinomial)
        for path, multinomial in zip(paths, multinomials, strict=True)
        if multinomial is not None
    ]
    skipped = [str(path) for path, multinomial in zip(paths, multinomials, strict=True) if multinomial is None]

    entries = []
    for song, multinomial in annotated_songs:
        top_words = [
            {
                "word": vocabulary.words[word_index],
                "label": vocabulary.labels[word_index],
                "probability": multinomial[word_index],
            }
            for word_index in vocabulary.top(multinomial, words)
        ]
        review = review_text(vocabulary, multinomial)
        if as_json:
            probabilities = dict(zip(vocabulary.words, multinomial.tolist(), strict=True))
            entries.append(_serialise_song(song) | {"words": top_words, "review": review, "multinomial": probabilities})
            continue
        _print_line(f"{_format_song(song)}  [{song.id}]")
        word_list = ", ".join(f"{word['label']} {word['probability']:.3f}" for word in top_words)
        for line in (*textwrap.wrap(review, 100), *textwrap.wrap(f"Top words: {word_list}", 100), ""):
            _print_line(line and f"  {line}")
    if as_json:
        print_json({"songs": entries, "skipped": skipped, "synthetic": tagger.synthetic})
    elif skipped:
        click.echo(f"Annotated {format_count(len(annotated_songs), 'song')}.{format_skipped_note(len(skipped))}")


@click.command("search")
@tagger_argument
@click.argument("words", metavar="WORD...", nargs=-1)
@click.option(
    "--filter", "metadata", default="", help="Keep songs with all these terms in title, artist, album or year."
)
@click.option(
    "--like", metavar="SONG|FILE", help="Rank by similarity to an audio file, or an indexed song's id or title."
)
@click.option("--more", metavar="SONG|FILE", multiple=True, help="Move songs like this one up; may be repeated.")
@click.option("--less", metavar="SONG|FILE", multiple=True, help="Move songs like this one down; may be repeated.")
@click.option(
    "--ranking",
    type=click.Choice(["every-word", "kl"]),
    default="every-word",
    help="Put the songs that fit every word first, or rank by KL divergence alone.  [default: every-word]",
)
@click.option(
    "--get-synonyms", is_flag=True, help="Download the text encoder (90 MB), so that searches understand synonyms."
)
@click.option("-k", "limit", type=options.POSITIVE_INT, default=10, help="How many songs to show.  [default: 10]")
@click.option("--page", type=options.POSITIVE_INT, default=1, help="Which page of -k songs to show.  [default: 1]")
@options.as_json
def search_songs(
    tagger_path: Path,
    words: tuple[str, ...],
    metadata: str,
    like: str | None,
    more: tuple[str, ...],
    less: tuple[str, ...],
    ranking: str,
    get_synonyms: bool,
    limit: int,
    page: int,
    as_json: bool,
) -> None:
    """Find songs by a description, or by similarity to a song.

    \b
        poe-cvx tagger search my.tagger a calm song with piano, no drums
        poe-cvx tagger search my.tagger exciting guitar by the Beatles from the 60s
        poe-cvx tagger search my.tagger --like new.mp3 --filter "live 1968"
    """
    from poe_cvx.encoders.encoder import Encoder
    from poe_cvx.tagger.search import search

    tagger = open_tagger(tagger_path)
    if get_synonyms:
        Encoder.named("text")
    # If every argument is a vocabulary word, separate them, so that they are not parsed as one multi-word term.
    text = (", " if all(word in tagger.vocabulary for word in words) else " ").join(words)
    example_songs = {name: _resolve_example(tagger, name) for name in (*filter(None, [like]), *more, *less)}
    offset = (page - 1) * limit
    result = search(
        tagger,
        text,
        metadata=metadata,
        like=example_songs[like] if like else None,
        more=[example_songs[name] for name in more],
        less=[example_songs[name] for name in less],
        ranking=ranking,
        offset=offset,
        limit=limit,
    )
    if not (result.understood or metadata.strip() or like or more or less):
        raise click.UsageError("give a WORD, --filter or --like; `poe-cvx tagger words TAGGER` lists the words")
    if as_json:
        summary = {
            "words": [tagger.vocabulary.words[word_index] for word_index in result.word_indices],
            "understood": [term.to_dict(tagger.vocabulary) for term in result.understood],
            "total": result.total,
            "good": result.good,
            "songs": [_serialise_song(hit.song) | {"divergence": hit.divergence} for hit in result.hits],
        }
        print_json(summary | {"synthetic": tagger.synthetic})
        return
    example_labels = {
        name: _format_song(tagger.index.song(song)) if isinstance(song, int) else name
        for name, song in example_songs.items()
    }
    relations = {"likeness to": [like] if like else [], "more like": more, "less like": less}
    examples = [f"{relation} {example_labels[name]}" for relation, names in relations.items() for name in names]
    _print_search_result(result, metadata, examples, page, offset)


def _resolve_example(tagger: "Tagger", name: str) -> Any:
    """Return the multinomial of the audio file `name`, or else the index of the song with that id or title."""
    from poe_cvx.files.directories import AUDIO_SUFFIXES

    if os.path.isfile(name):
        return tagger.annotate([name])[0]
    try:
        return tagger.index.find(name)
    except InputError as error:
        if Path(name).suffix.lower() in AUDIO_SUFFIXES:
            raise InputError(f"{name} is neither a file nor an indexed song; check the path") from error
        raise


def _print_search_result(result: "SearchResult", metadata: str, examples: list[str], page: int, offset: int) -> None:
    for term in result.understood:
        if term.kind == "unknown":
            suggestions = [f"--filter {text}" if text.startswith('"') else text for text in term.suggestions]
            hint = f" Did you mean {' or '.join(suggestions)}?" if suggestions and not term.negated else ""
            _print_line(f"Left out {term.text!r}: the tagger has no word {term.typed!r}.{hint}")
    filters = [term.label for term in result.understood if term.kind in ("artist", "years", "text")]
    filters += [f"matching {metadata!r}"] if metadata.strip() else []
    heading = f"{format_count(result.total, 'song')} {', '.join(filters)}".rstrip()
    if result.total and (
        query := [term.label for term in result.understood if term.kind in ("sound", "like")] + examples
    ):
        heading += f", ranked by {' + '.join(query)}"
        heading += " (KL divergence; less is closer)" * any(hit.divergence is not None for hit in result.hits)
    _print_line(heading + (":" if result.hits else f"; page {page} is empty." if result.total else "."))
    for rank, hit in enumerate(result.hits, offset):
        if result.good is not None and rank == max(result.good, offset):
            cutoff_message = f"Good matches end at {result.good:,}" if result.good else "No song is a good match"
            _print_line(f"      -- {cutoff_message}: the songs below miss at least one word. --")
        divergence = "" if hit.divergence is None else f"{hit.divergence:6.3f}  "
        _print_line(f"{rank + 1:4}. {divergence}{_format_song(hit.song)}  [{hit.song.id}]")
    if result.good is not None and result.hits and result.good >= offset + len(result.hits):
        _print_line(f"Good matches, which fit every word: {result.good:,}.")
