"""Options and helpers shared by the `tagger` subcommands and `serve`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poe_cvx.commands import options
from poe_cvx.commands.printing import print_note, print_synthetic_note, sanitize_text

if TYPE_CHECKING:
    from poe_cvx.common.progress import ProgressCallback
    from poe_cvx.parallel import Workers
    from poe_cvx.tagger import Tagger
    from poe_cvx.tagger.corpus import Corpus

# Duplicated from poe_cvx.tagger, since importing it would slow --help.
TAGGER_METHODS = ("direct", "averaging", "hierarchies")
DEFAULT_TAGGER_SYSTEM = "hierarchies+discriminative"

data_option = click.option(
    "--data", type=options.DIRECTORY, metavar="DIR", help="The data directory.  [default: the built-in synthetic demo]"
)
tagger_argument = click.argument("tagger_path", metavar="TAGGER", type=options.FILE)
parallel_options = options.combine_options(options.jobs, options.scheduler)


def _parse_listener_filters(
    ctx: click.Context, param: click.Parameter, conditions: tuple[str, ...]
) -> dict[str, list[str]]:
    values_by_column: dict[str, list[str]] = {}
    for condition in conditions:
        column, separator, values = condition.partition("=")
        if not (column.strip() and separator):
            raise click.BadParameter("expected COLUMN=VALUES, such as listener_mood=4,5.")
        values_by_column.setdefault(column.strip(), []).extend(values.split(","))
    return values_by_column


sources_option = click.option(
    "--sources",
    metavar="a,b",
    default="",
    callback=lambda ctx, param, text: tuple(filter(None, map(str.strip, text.split(",")))),
    help="Additional sources, comma-separated: tags, sound (through a pretrained encoder), or the NAME of "
    "features/NAME.csv.",
)
sound_model_option = options.make_encoder_option("sound")
listeners_option = click.option(
    "--listeners",
    metavar="COLUMN=a,b",
    multiple=True,
    callback=_parse_listener_filters,
    help="Use only the sheets of judgements.csv that have one of these values in COLUMN; may be repeated.",
)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_skipped_note(count: int) -> str:
    return f" Skipped {format_count(count, 'file')} that could not be used." if count else ""


def read_corpus(
    data_directory: Path | None, seed: int, workers: "Workers", progress: "ProgressCallback", **corpus_options: Any
) -> "Corpus":
    """Read the corpus in `data_directory`, or the demo's if it is None."""
    from poe_cvx.demo import get_demo_directory
    from poe_cvx.demo.songs import add_songs
    from poe_cvx.tagger.corpus import Corpus

    print_synthetic_note(data_directory is None)
    if data_directory is None:
        data_directory = add_songs(get_demo_directory(), workers, progress)
    return Corpus.read(data_directory, seed=seed, workers=workers, progress=progress, **corpus_options)


def print_corpus_coverage(corpus: "Corpus") -> None:
    """Print the number of sheets that match --listeners, and of songs that each of --sources covers."""
    if corpus.all_listener_annotations and corpus.sheets:
        click.echo(f"The group of listeners filled in {format_count(len(corpus.sheets.song_indices), 'sheet')}.")
    for source in corpus.sources:
        coverage = f"{source.has_data.sum():,} of {len(source.has_data):,} songs"
        click.echo(sanitize_text(f"The source {source.name} describes {coverage}."))


def open_tagger(path: Path) -> "Tagger":
    from poe_cvx.tagger import Tagger

    tagger = Tagger.load(path)
    if tagger.synthetic:
        print_note("This tagger learned its words from the demo's synthetic songs.")
    return tagger
