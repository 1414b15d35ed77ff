"""`tagger words` and `tagger mine`: list, select and mine a vocabulary."""

import textwrap
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poe_cvx.commands import options
from poe_cvx.commands.printing import print_json, sanitize_text
from poe_cvx.commands.progress import track_progress
from poe_cvx.commands.tagger.common import (
    data_option,
    format_count,
    format_skipped_note,
    open_tagger,
    parallel_options,
    read_corpus,
)
from poe_cvx.files.output_paths import CSV_FORMAT

if TYPE_CHECKING:
    from poe_cvx.tagger.vocabulary import Vocabulary

MAX_PRINTED_WORDS = 20


@click.command("words")
@click.argument("tagger_path", metavar="[TAGGER]", type=options.FILE, required=False)
@data_option
@click.option("--select", type=click.IntRange(min=2), metavar="N", help="Select N of the data directory's words.")
@click.option(
    "--out",
    type=options.make_output_type(CSV_FORMAT, "vocabulary.csv"),
    help="Write the selected words as a vocabulary.csv.",
)
@options.seed
@parallel_options
@options.as_json
def list_words(
    tagger_path: Path | None,
    data: Path | None,
    select: int | None,
    out: Path | None,
    seed: int,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """List a tagger's words, or select the words that the audio best explains.

    \b
        poe-cvx tagger words my.tagger
        poe-cvx tagger words --data DIR --select 30 --out vocabulary.csv
    """
    if tagger_path and not (data or select or out):
        _print_words(open_tagger(tagger_path).vocabulary, as_json, {})
        return
    if tagger_path or not select:
        raise click.UsageError("give either TAGGER alone, or --select N to choose among the words of --data")
    from poe_cvx.parallel import Workers
    from poe_cvx.tagger.selection import select_words

    with track_progress() as progress:
        corpus = read_corpus(data, seed, Workers(jobs, scheduler), progress)
    selection = select_words(corpus, select, seed=seed)
    if out:
        selection.save(out)
    if not as_json:
        click.echo(
            f"The {len(selection.vocabulary):,} of {selection.candidate_count:,} words that the audio best explains, "
            f"the best first{f', are in {out}' if out else ''}.{format_skipped_note(corpus.skipped_file_count)}"
        )
    summary = {"scores": selection.scores.tolist(), "candidates": selection.candidate_count, "out": out and str(out)}
    _print_words(
        selection.vocabulary, as_json, summary | {"skipped": corpus.skipped_file_count, "synthetic": data is None}
    )


@click.command("mine")
@click.option(
    "--data", type=options.DIRECTORY, required=True, metavar="DIR", help="The directory that contains reviews.csv."
)
@click.option(
    "--out",
    type=options.make_output_type(CSV_FORMAT, "annotations.csv"),
    required=True,
    help="The annotations to write.",
)
@click.option(
    "--propose",
    type=options.POSITIVE_INT,
    metavar="N",
    help="Take up to N words from the reviews, instead of vocabulary.csv.  [default: 100 if there is none]",
)
@options.as_json
def mine_reviews(data: Path, out: Path, propose: int | None, as_json: bool) -> None:
    """Turn English reviews into annotations.

    reviews.csv has the columns id,text, and any number of rows for a song. Phrases, word forms and negation ("no piano
    or drums") are understood.
    """
    from poe_cvx.tagger import mining

    with track_progress() as progress:
        mined = mining.mine(data, propose=propose, progress=progress)
    mined.save(out)
    song_counts = Counter(
        word for word_weights in mined.weights.values() for word, weight in word_weights.items() if weight
    )
    summary: dict[str, Any] = {
        "out": str(out),
        "songs": len(mined.weights),
        "annotated": sum(map(bool, mined.weights.values())),
        "affirmed": song_counts.total(),
        "denied": sum(map(len, mined.weights.values())) - song_counts.total(),
        "proposed": mined.is_proposed,
        "words": [{"word": word, "songs": song_counts[word]} for word in mined.vocabulary.words],
    }
    if as_json:
        print_json(summary)
        return
    click.echo(
        f"Annotated {summary['annotated']:,} of {format_count(summary['songs'], 'song')} in {out}: "
        f"{summary['affirmed']:,} words affirmed and {summary['denied']:,} denied.\n"
        f"The reviews affirm {len(song_counts):,} of {len(mined.vocabulary):,} "
        f"{'proposed' if mined.is_proposed else 'listed'} words."
    )
    _print_wrapped(
        "On most songs: " + ", ".join(f"{word} {count:,}" for word, count in song_counts.most_common(MAX_PRINTED_WORDS))
    )


def _print_words(vocabulary: "Vocabulary", as_json: bool, summary: dict[str, Any]) -> None:
    rows = list(zip(vocabulary.words, vocabulary.labels, vocabulary.categories, strict=True))
    if as_json:
        print_json({"words": [dict(zip(("word", "label", "category"), row, strict=True)) for row in rows]} | summary)
        return
    for category in dict.fromkeys(vocabulary.categories):
        label_list = ", ".join(label for _, label, word_category in rows if word_category == category)
        _print_wrapped(f"{category or 'no category'}: {label_list}")


def _print_wrapped(text: str) -> None:
    for line in textwrap.wrap(text, 100, subsequent_indent="    "):
        click.echo(sanitize_text(line))
