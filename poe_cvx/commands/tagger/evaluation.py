"""`tagger evaluate`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poe_cvx.commands import options
from poe_cvx.commands.printing import print_json, print_table
from poe_cvx.commands.progress import track_progress
from poe_cvx.commands.tagger.common import (
    DEFAULT_TAGGER_SYSTEM,
    TAGGER_METHODS,
    data_option,
    format_skipped_note,
    listeners_option,
    parallel_options,
    print_corpus_coverage,
    read_corpus,
    sound_model_option,
    sources_option,
)

if TYPE_CHECKING:
    from poe_cvx.tagger.evaluation import TaggerEvaluation
    from poe_cvx.tagger.human_baseline import HumanComparison


@click.command("evaluate")
@data_option
@click.option(
    "--method",
    "methods",
    type=click.Choice([*TAGGER_METHODS, DEFAULT_TAGGER_SYSTEM]),
    multiple=True,
    help="A method to score; may be repeated.  [default: all]",
)
@click.option("--folds", type=click.IntRange(min=2), default=5, help="Folds, by artist.  [default: 5]")
@click.option(
    "--words", type=options.POSITIVE_INT, help="Words per annotation.  [default: 10; fewer for a small vocabulary]"
)
@click.option("--per-word", is_flag=True, help="Also print each word's scores.")
@sources_option
@sound_model_option
@listeners_option
@options.seed
@parallel_options
@options.as_json
def run_evaluation(
    data: Path | None,
    methods: tuple[str, ...],
    folds: int,
    words: int | None,
    per_word: bool,
    seed: int,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
    **corpus_options: Any,
) -> None:
    """Score annotation and retrieval on unseen artists' songs."""
    from poe_cvx.parallel import Workers
    from poe_cvx.tagger.evaluation import SYSTEM_NAMES, evaluate_tagger

    workers, systems = Workers(jobs, scheduler), [name for name in SYSTEM_NAMES if name in methods or not methods]
    with track_progress() as progress:
        corpus = read_corpus(data, seed, workers, progress, **corpus_options)
        result = evaluate_tagger(
            corpus, systems, folds=folds, length=words, seed=seed, workers=workers, progress=progress
        )
    method, main_score = list(result.systems.items())[-1]
    if as_json:
        summary = asdict(result)
        for score in (*summary["systems"].values(), summary["random"], summary["upper_bound"]):
            score["words"] = [word._asdict() for word in score["words"]]
        main_metrics = {
            "method": method,
            "precision": main_score.precision,
            "recall": main_score.recall,
            "aroc": main_score.aroc,
        }
        print_json(
            main_metrics | summary | {"folds": folds, "skipped": corpus.skipped_file_count, "synthetic": data is None}
        )
        return
    click.echo(
        f"{result.songs:,} {'synthetic ' * (data is None)}songs in {folds} folds by artist, each annotated with "
        f"{result.annotation_length} of {len(main_score.words):,} "
        f"words.{format_skipped_note(corpus.skipped_file_count)}"
    )
    print_corpus_coverage(corpus)
    click.echo()
    _print_system_scores(result)
    if len(main_score.categories) > 1:
        click.echo(f"\nEach category ({method}):")
        rows = [
            (
                name or "no category",
                f"{category_score.words:,}",
                *_format_scores(category_score.precision, category_score.recall, category_score.aroc),
            )
            for name, category_score in main_score.categories.items()
        ]
        print_table([("", "Words", "Precision", "Recall", "AROC"), *rows], "<>")
    if result.human:
        _print_human_comparison(result.human, method)
    if per_word:
        click.echo(f"\nEach word ({method}):")
        rows = [(word, f"{song_count:,}", *_format_scores(*scores)) for word, song_count, *scores in main_score.words]
        print_table([("", "Songs", "Precision", "Recall", "AROC"), *rows], "<>")


def _print_system_scores(result: "TaggerEvaluation") -> None:
    rows = [["", "Precision", "Recall", "AROC 1", "AROC 2", "AROC 3", "Training", "Annotating"]]
    for name, score in {"random": result.random, **result.systems, "upper bound": result.upper_bound}.items():
        times = [
            f"{seconds:.1f} s" if name in result.systems else ""
            for seconds in (score.train_seconds, score.annotate_seconds)
        ]
        rows.append([name, *_format_scores(score.precision, score.recall, *score.aroc.values()), *times])
    print_table(rows, "<>")
    one_word_count, two_word_count, three_word_count = result.queries.values()
    click.echo(
        f"\nPrecision and recall are means over words. AROC is the mean over {one_word_count:,} one-word, "
        f"{two_word_count:,} two-word and {three_word_count:,} three-word\nqueries with five or more examples. "
        f"`tagger train` uses {DEFAULT_TAGGER_SYSTEM} by default."
    )


def _print_human_comparison(human: "HumanComparison", method: str) -> None:
    click.echo(
        f"\nAgainst one listener, on {human.sheets:,} sheets and their {human.words:,} words. The truth is what the "
        "song's other listeners\nmarked, and every row chooses as many words as the listener did.\n"
    )
    scores = {"random": human.random, **human.systems, "human": human.listener}
    rows = [(name, *_format_scores(score.precision, score.recall)) for name, score in scores.items()]
    for category in human.listener.categories if len(human.listener.categories) > 1 else ():
        for name in (method, "human"):
            rows.append(
                (f"{category or 'no category'}: {name}", *_format_scores(*scores[name].categories[category].values()))
            )
    print_table([("", "Precision", "Recall"), *rows], "<>")


def _format_scores(*scores: float | None) -> list[str]:
    return ["-" if score is None else f"{score:.3f}" for score in scores]
