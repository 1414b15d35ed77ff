import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poe_cvx.commands import options, progress
from poe_cvx.commands.evaluate_output import print_evaluation_summary
from poe_cvx.commands.paths import CheckedPath
from poe_cvx.commands.printing import EXIT_UNCERTIFIED, print_image_hint, print_json, print_note
from poe_cvx.commands.study_loading import load_study
from poe_cvx.common.errors import DataWarning

if TYPE_CHECKING:
    from poe_cvx.evaluation import Fold
    from poe_cvx.study import Study


def _parse_positive_floats(ctx: click.Context, param: click.Parameter, text: str | None) -> list[float] | None:
    return None if text is None else [options.POSITIVE_FLOAT.convert(part, param, ctx) for part in text.split(",")]


@click.command("evaluate")
@options.data
@options.learn_from
@click.option(
    "--kernels",
    "kernel_sets",
    type=options.KernelListType(),
    multiple=True,
    help=f"{options.KERNELS_HELP} Repeat the option to compare sets on the same folds.",
)
@click.option(
    "--folds",
    "n_folds",
    type=click.IntRange(min=2),
    help="The number of folds.  [default: 10, or fewer for small data]",
)
@click.option(
    "--split",
    type=click.Choice(["items", "comparisons", "pairs", "judges"]),
    help="What is unseen at test time.  [default: items; without features, comparisons, or pairs for ratings]",
)
@click.option(
    "--test",
    type=CheckedPath(),
    help="Learn from all the data, and score this comparison file or another study's data directory.",
)
@options.settings
@options.tune
@options.metric
@click.option("--sweep", "run_sweep", is_flag=True, help="Also print test accuracy over a grid of beta and gamma.")
@click.option(
    "--betas", metavar="a,b", callback=_parse_positive_floats, help="The grid's values of beta; implies --sweep."
)
@click.option(
    "--gammas", metavar="a,b", callback=_parse_positive_floats, help="The grid's values of gamma; implies --sweep."
)
@click.option(
    "--dims",
    type=options.POSITIVE_INT,
    is_flag=False,
    flag_value=20,
    metavar="[MAX]",
    help="Also print accuracy on 1, 2 and up to MAX (20) dimensions, and recommend a number.",
)
@click.option("--diagnose", is_flag=True, help="Also list each judge's agreement with the held-out predictions.")
@click.option("--plot", type=options.FILE, help="Draw the bar chart: .png, .svg or .pdf.")
@click.option("--folds-out", type=options.FILE, help="Write each fold's scores and settings as CSV.")
@click.option("--predictions", type=options.FILE, help="Write each test comparison's prediction as CSV.")
@options.jobs
@options.scheduler
@options.as_json
def command(
    data: Path | None,
    learn_from: str | None,
    kernel_sets: tuple[tuple[str, ...], ...],
    n_folds: int | None,
    split: str | None,
    test: Path | None,
    tune: bool,
    metric: str | None,
    run_sweep: bool,
    betas: list[float] | None,
    gammas: list[float] | None,
    dims: int | None,
    diagnose: bool,
    plot: Path | None,
    folds_out: Path | None,
    predictions: Path | None,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
    **setting_values: Any,
) -> None:
    """Measure accuracy on unseen items, before and after learning.

    As in the paper, each test comparison has an unseen anchor and two training items, and a tie is wrong. Nothing
    is fitted on test items. Every test answer counts; the paper's figure, without the contradicted ones, is beside it.
    """
    from poe_cvx.evaluation import evaluate, make_folds, outputs
    from poe_cvx.evaluation.external import load_external_test
    from poe_cvx.evaluation.sweep import sweep
    from poe_cvx.parallel import Workers
    from poe_cvx.results.evaluate import EvaluationSummary
    from poe_cvx.settings import Settings

    if test and (n_folds or split):
        raise click.UsageError("--test cannot be combined with --folds or --split; give one or the other.")
    tune = tune or bool(metric)
    settings, workers = Settings(**setting_values), Workers(jobs, scheduler)
    for names in kernel_sets:
        replace(settings, kernels=names)  # raises for a duplicate kernel name
    all_kernels = tuple(dict.fromkeys(name for names in kernel_sets for name in names))
    dataset, full_study = load_study(
        data,
        replace(settings, kernels=all_kernels or None),
        workers,
        learn_from=learn_from,
        on_load=lambda dataset: print_image_hint(dataset, bool(kernel_sets)),
    )
    core_study, external_test = full_study.training_study, None
    if test:
        with progress.track_progress() as on_progress:
            external_test = load_external_test(full_study, dataset, test, workers, on_progress)
        core_study, folds = external_test.study, [external_test.fold]
    else:
        folds = make_folds(core_study, n_folds, split)
    studies = [core_study.with_kernels(names) for names in dict.fromkeys(kernel_sets)] or [core_study]
    _warn_about_limitations(studies, folds, n_folds, diagnose)

    with progress.track_progress() as on_progress, progress.track_solve() as on_solve_progress:
        evaluations = [
            evaluate(
                study,
                folds,
                tune=tune,
                metric=metric or "accuracy",
                dims=dims or 0,
                workers=workers,
                progress=on_progress,
                solver_progress=on_solve_progress,
            )
            for study in studies
        ]
        run_sweep = bool(run_sweep or betas or gammas)
        sweeps = [sweep(study, folds, betas, gammas, workers, on_progress) if run_sweep else None for study in studies]

    summary = EvaluationSummary.from_evaluations(
        core_study, evaluations, sweeps, external_test=external_test, tuned=tune, diagnose=diagnose
    )
    if as_json:
        print_json(summary.to_dict())
    else:
        print_evaluation_summary(summary)
    if folds_out:
        outputs.write_folds(folds_out, evaluations)
    if predictions:
        outputs.write_predictions(predictions, evaluations, core_study.items)
    if plot:
        outputs.plot_accuracies(plot, evaluations, summary.title)
    if not summary.certified:
        print_note("Warning: not certified: some solves stopped before their gap reached the tolerance")
        raise click.exceptions.Exit(EXIT_UNCERTIFIED)


def _warn_about_limitations(
    studies: Sequence["Study"], folds: Sequence["Fold"], requested_fold_count: int | None, diagnose: bool
) -> None:
    messages = []
    if requested_fold_count and len(folds) < requested_fold_count:
        messages.append(f"only {len(folds)} of the {requested_fold_count} folds have a comparison to test")
    if folds[0].train_items is not None and not all(study.settings.has_features for study in studies):
        remedy = "use --split comparisons" if folds[0].split == "items" else "give only training items"
        messages.append(f"a kernel without features cannot embed an unseen item; {remedy} to evaluate it")
    if diagnose and not folds[0].test.judge_names:
        messages.append("--diagnose has no judges to list; add a judge column")
    for message in messages:
        warnings.warn(message, DataWarning, stacklevel=1)
