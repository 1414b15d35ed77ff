from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poe_cvx.commands import options, progress
from poe_cvx.commands.printing import EXIT_UNCERTIFIED, print_image_hint, print_json, print_note, print_paragraph
from poe_cvx.commands.solve_output import print_diagnosis, print_solve_summary
from poe_cvx.commands.study_loading import load_study
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.files.output_paths import CHART_FORMAT, MODEL_FORMAT

if TYPE_CHECKING:
    from poe_cvx.data.dataset import Dataset
    from poe_cvx.model import Model
    from poe_cvx.parallel import Workers
    from poe_cvx.study import Study


@click.command("solve")
@options.data
@options.learn_from
@options.kernels
@click.option(
    "--out", type=options.make_output_type(MODEL_FORMAT), metavar="MODEL", help="Save the model to this file."
)
@click.option(
    "--keep-columns",
    "--keep-column",
    metavar="a,b",
    multiple=True,
    callback=lambda _context, _parameter, values: tuple(filter(str.strip, ",".join(values).split(","))),
    help="Store these columns of items.csv in the model.  [default: only ids and names]",
)
@click.option("--start", type=options.FILE, metavar="MODEL", help="Warm-start from this model, and keep its axes.")
@click.option(
    "--judges",
    "judge_mode",
    type=click.Choice(["all", "unflagged", "weighted"]),
    default="all",
    help="Exclude the judges no better than chance, or also weight the rest by reliability.  [default: all]",
)
@click.option(
    "--without-judge", "excluded_judges", metavar="JUDGE", multiple=True, help="Exclude this judge; may be repeated."
)
@options.settings
@options.tune
@options.metric
@click.option("--diagnose", is_flag=True, help="Also list the most violated comparisons, and each judge's agreement.")
@click.option(
    "--shepard",
    type=options.make_output_type(CHART_FORMAT),
    help="For ratings, draw the Shepard plot: .png, .svg or .pdf.",
)
@options.jobs
@options.scheduler
@options.as_json
def command(
    data: Path | None,
    learn_from: str | None,
    out: Path | None,
    keep_columns: tuple[str, ...],
    start: Path | None,
    judge_mode: str,
    excluded_judges: tuple[str, ...],
    tune: bool,
    metric: str | None,
    diagnose: bool,
    shepard: Path | None,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
    **setting_values: Any,
) -> None:
    """Learn the embedding, and prove it optimal.

    \b
    The only file that --data requires is triplets.csv:
        anchor,closer,farther
        blur,oasis,metallica
    which says that blur is more like oasis (the closer item) than like metallica.

    Ctrl-C, --max-seconds and --max-iter keep the best solution so far, marked as uncertified, and exit with 3.
    It never replaces a certified model: with --out m.poe, it then goes to m.unfinished.poe.
    """
    from poe_cvx.evaluation.shepard import get_ratings
    from poe_cvx.model import Model
    from poe_cvx.parallel import Workers
    from poe_cvx.results.solve import SolveSummary
    from poe_cvx.settings import Settings

    settings, workers = Settings(**setting_values), Workers(jobs, scheduler)
    start_model = Model.load(start) if start else None

    def check_dataset(dataset: "Dataset") -> None:
        dataset.items.select_columns(keep_columns)  # raises for an unknown column
        if shepard:
            get_ratings(dataset)  # raises if there are none
        print_image_hint(dataset, bool(settings.kernels))

    dataset, study = load_study(data, settings, workers, learn_from=learn_from, on_load=check_dataset)
    with progress.track_progress() as on_progress:
        if judge_mode != "all" or excluded_judges:
            study = _filter_judges(study, judge_mode, excluded_judges, workers, on_progress)
        if tune := tune or bool(metric):
            from poe_cvx.evaluation.tuning import tuned_settings

            settings = tuned_settings(study, workers=workers, progress=on_progress, metric=metric or "accuracy")
    with progress.track_solve() as on_solve_progress:
        model = study.learn(settings, on_solve_progress, start=start_model)
    if out:
        model = replace(model, keep_columns=keep_columns)
        out = model.save(out)
        _print_omitted_columns(model)

    summary = SolveSummary.from_model(model, study.survey, data=dataset, tuned=tune, diagnose=diagnose)
    if shepard and summary.shepard_diagram:
        summary.shepard_diagram.save(shepard)
    if as_json:
        print_json(summary.to_dict() | ({"model": str(out)} if out else {}))
    else:
        print_solve_summary(summary)
        if summary.diagnosis:
            print_diagnosis(summary.diagnosis, model.items)
        if out:
            print_paragraph(f"Saved the model to {out}")
    if not model.solution.is_finished:
        raise click.exceptions.Exit(EXIT_UNCERTIFIED)


def _filter_judges(
    study: "Study", mode: str, excluded_judges: tuple[str, ...], workers: "Workers", on_progress: ProgressCallback
) -> "Study":
    """Apply --judges and --without-judge, with a note of how many judges and comparisons are removed."""
    from poe_cvx.inference import screened

    def count_judges(study: "Study") -> int:
        return len(set(study.survey.judges.tolist()) - {-1})

    filtered_study = screened(study, mode, excluded_judges, workers, on_progress)
    judge_count, removed_count = count_judges(study), len(study.survey) - len(filtered_study.survey)
    excluded_count = judge_count - count_judges(filtered_study)
    print_note(f"Excluded {excluded_count:,} of {judge_count:,} judges, and their {removed_count:,} comparisons.")
    return filtered_study


def _print_omitted_columns(model: "Model") -> None:
    from poe_cvx.data.media import AUDIO_MEDIA, IMAGE_MEDIA

    columns = model.items.metadata
    media_columns = [
        medium.column
        for medium in (IMAGE_MEDIA, AUDIO_MEDIA)
        if any(map(medium.is_media_path, columns.get(medium.column, ())))
    ]
    saved_columns = (*model.named_columns, *media_columns)
    if omitted := ", ".join(repr(name) for name in columns if name not in saved_columns):
        print_note(f"The saved model leaves out {omitted} of items.csv; --keep-columns a,b stores columns.")
