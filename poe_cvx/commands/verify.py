from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from poe_cvx.commands import options, progress
from poe_cvx.commands.model_loading import load_model
from poe_cvx.commands.printing import EXIT_UNCERTIFIED, print_json, print_paragraph, print_synthetic_note, print_table
from poe_cvx.commands.study_loading import load_study

if TYPE_CHECKING:
    from poe_cvx.verification import CertificateCheck, CrossCheck, Verdict

EXIT_CODES = {"agree": 0, "disagree": 1, "inconclusive": EXIT_UNCERTIFIED}


def _parse_subset_size(text: str) -> int | None:
    if text.lower() == "all":
        return None
    if not text.isdecimal() or int(text) < 3:
        raise ValueError(f"{text!r} is neither 'all' nor an integer of at least 3")
    return int(text)


@click.command("verify")
@click.argument("model_path", metavar="[MODEL]", type=options.FILE, required=False)
@click.option(
    "--candidate",
    type=options.DIRECTORY,
    metavar="DIR",
    help="Score the W_NAME.npy files in DIR against MODEL's bound.",
)
@options.data
@options.kernels
@click.option(
    "--subset", type=_parse_subset_size, metavar="N|all", default="15", help="Items in each trial.  [default: 15]"
)
@click.option("--trials", type=options.POSITIVE_INT, default=3, help="Subsets to check.  [default: 3]")
@options.settings
@options.tune
@options.metric
@options.jobs
@options.as_json
@click.pass_context
def command(
    context: click.Context, model_path: Path | None, candidate: Path | None, as_json: bool, **option_values: Any
) -> None:
    """Check one solver against the other, or recheck a saved model's proof.

    With MODEL, both bounds are computed again, with every rounding error bounded. Their gap must be within
    --tol, which defaults to the model's own tolerance, but at most 0.01. It also tests whether the optimal distances
    are unique.

    With MODEL and --candidate, another solver's W is evaluated in the model's program. That exits with 0 whenever
    the files are valid, and reports the feasibility and the gap.

    Without MODEL, the selected solver and the verbatim CVXPY program both solve small, well-connected subsets of the
    items. They agree if both are certified and their intervals overlap. Each solve gets 60 s, or --max-seconds.
    With --subset all, the reference solves the whole problem's nearly active constraints, with no time limit. It is
    SDPA if the extra sdpa is installed and the loss is the hinge, and otherwise CVXPY with Clarabel.

    Exits with 0 if they agree, 1 if they disagree, and 3 if the check is inconclusive.
    """
    if candidate and not model_path:
        raise click.UsageError("--candidate needs the MODEL whose program it is scored in")
    if model_path:
        tol = None if candidate else option_values.pop("tol")
        for name in option_values:
            if context.get_parameter_source(name) != ParameterSource.DEFAULT:
                raise click.UsageError(f"a MODEL stores its data and settings; leave out --{name.replace('_', '-')}")
        if candidate:
            _score_candidate(model_path, candidate, as_json)
            return
        verdict = _verify_model(model_path, tol, as_json)
    else:
        verdict = _verify_solvers(as_json, **option_values)
    context.exit(EXIT_CODES[verdict])


def _score_candidate(model_path: Path, candidate_directory: Path, as_json: bool) -> None:
    from poe_cvx.verification import score_candidate

    model = load_model(model_path)
    score = score_candidate(model, candidate_directory)
    if as_json:
        print_json(score.to_dict())
        return
    stored = model.solution.certificate
    rows = [
        ("Candidate", f"{score.candidate_objective:.12g}", f"{score.candidate_gap:.1e}"),
        (f"Feasible, times {score.best_scale:.6g}", f"{score.rescaled_objective:.12g}", f"{score.rescaled_gap:.1e}"),
        ("Model", f"{stored.objective:.12g}", f"{stored.gap:.1e}"),
        ("Upper bound", f"{score.bound:.12g}", ""),
    ]
    print_table([("", "Objective", "Gap"), *rows], "<>")
    print_paragraph(f"Its terms: variance {score.variance:.8g} - slack {score.slack:.8g} - trace {score.trace:.8g}.")
    details = [(f"Least eigenvalue of W, {name}", f"{value:.3g}") for name, value in score.least_eigenvalues.items()]
    details += [(f"Weight of the prior, {name}", f"{weight:.6g}") for name, weight in score.prior_weights.items()]
    if model.problem.delta:
        details.append(("Largest distance / Delta", f"{score.max_distance / model.problem.delta:.6g}"))
    print_table(details, "<>")
    if score.feasible:
        print_paragraph(f"The candidate is feasible, and within a gap of {score.candidate_gap:.1e} of the optimum.")
    else:
        print_paragraph("THE CANDIDATE IS INFEASIBLE, so only the second row bounds the optimum:")
        print_table([(f"- {text}",) for text in score.violations], "<")


def _verify_model(path: Path, tol: float | None, as_json: bool) -> "Verdict":
    from poe_cvx.model import Model
    from poe_cvx.verification import Uniqueness, check_model, check_uniqueness

    model = Model.load(path)
    print_synthetic_note(model.synthetic)
    check, stored = check_model(model, tol), model.solution.certificate
    uniqueness = (
        Uniqueness(None, "the model failed its checks") if check.verdict == "disagree" else check_uniqueness(model)
    )
    if as_json:
        record = {
            **_serialize_recheck(check.certificate_check),
            "stored_objective": stored.objective,
            "stored_bound": stored.bound,
            "rigorous_objective": check.rigorous_bounds.objective,
            "rigorous_bound": check.rigorous_bounds.bound,
            "rigorous_gap": check.rigorous_bounds.gap,
        }
        diameter = check.diameter and {
            "longest_path": check.diameter.longest_path,
            "delta": check.diameter.delta,
            "holds": check.diameter.holds,
        }
        details = {
            "tol": check.tol,
            "stored_tol": check.certificate_check.tol,
            "map_errors": check.map_errors,
            "misplacing": check.misplacing,
            "diameter": diameter,
            "rank_holds": check.rank_holds,
            "calibration_holds": check.calibration_holds,
            "unique": uniqueness.unique,
            "unique_reason": uniqueness.reason,
            "not_checked": list(check.not_checked),
        }
        print_json({"agree": check.verdict == "agree", "verdict": check.verdict, "trials": [record], **details})
        return check.verdict
    bounds_by_label: dict[str, Any] = {
        "Stored": stored,
        "Recomputed": check.certificate_check.certificate,
        "Rounding bounded": check.rigorous_bounds,
    }
    rows = [
        (label, f"{bounds.objective:.12g}", f"{bounds.bound:.12g}", f"{bounds.gap:.1e}")
        for label, bounds in bounds_by_label.items()
    ]
    print_table([("", "Objective", "Upper bound", "Gap"), *rows], "<>")
    conclusions = {
        "agree": "The certificate holds, whatever the rounding: "
        f"the stored factors are optimal to within {check.tol:g}.",
        "disagree": "THE CERTIFICATE DOES NOT HOLD: the file's arrays do not prove what it states. Solve again.",
        "inconclusive": f"The stored figures are right, but they do not prove a gap of {check.tol:g}"
        + (" once rounding errors are counted." if check.certificate_check.certificate.gap <= check.tol else "."),
    }
    if model.solution.stopped == "rank":
        conclusions["agree"] = "The objective and the convex bound hold, whatever the rounding. No optimum is claimed."
    print_paragraph(conclusions[check.certificate_verdict])
    if check.rank:
        click.echo(f"Its rank is at most {check.rank}." if check.rank_holds else f"THE RANK EXCEEDS {check.rank}.")
    if tol is None and check.tol < check.certificate_check.tol:
        click.echo(f"The file's own tolerance, {check.certificate_check.tol:g}, is too loose; --tol sets another.")
    if check.diameter:
        path_length, delta = check.diameter.longest_path, check.diameter.delta
        result_text = f"networkx finds a longest path of {path_length:g}, so Delta_C is {delta:,.10g}"
        if check.diameter.holds:
            click.echo(f"{result_text}, as stored.")
        else:
            click.echo(f"THE DIAMETER BOUND IS WRONG: {result_text}, which is not what the file states. Solve again.")
    unchecked_kernels = [name for name, error in check.map_errors.items() if error is None]
    if check.misplacing:
        click.echo(f"THE MAP FOR NEW ITEMS IS WRONG in {', '.join(check.misplacing)}: it moves the training items.")
    elif len(unchecked_kernels) < len(check.map_errors):
        click.echo("The map for new items puts the training items on their coordinates.")
    if unchecked_kernels:
        click.echo(f"This file keeps no features with which to check the map of {', '.join(unchecked_kernels)}.")
    if check.calibration_holds:
        click.echo("The answers held out for calibration are among the model's comparisons.")
    elif check.calibration_holds is False:
        click.echo("THE CALIBRATION ANSWERS ARE WRONG: they are not among the model's comparisons. Solve again.")
    statements = {True: "are unique", False: "are not unique", None: "may or may not be unique"}
    print_paragraph(f"The optimal distances {statements[uniqueness.unique]}: {uniqueness.reason}.")
    print_paragraph("Not checked, since the model does not hold your files:")
    print_table([(f"- {text}",) for text in check.not_checked.values()], "<")
    return check.verdict


def _verify_solvers(
    as_json: bool,
    data: Path | None,
    subset: int | None,
    trials: int,
    tune: bool,
    metric: str | None,
    jobs: int | None,
    **setting_values: Any,
) -> "Verdict":
    from poe_cvx.evaluation.tuning import tuned_settings
    from poe_cvx.parallel import Workers
    from poe_cvx.settings import Settings
    from poe_cvx.verification import combine_verdicts, cross_checks, full_check

    settings, workers = Settings(**setting_values), Workers(jobs)
    # Here the backend is the reference solver's, so it is valid with any solver under test.
    _, study = load_study(data, replace(settings, backend=Settings.backend), workers)
    study = replace(study, settings=replace(study.settings, backend=settings.backend))
    tuner = partial(tuned_settings, workers=workers, metric=metric or "accuracy") if tune or metric else None
    checks = []
    with progress.track_progress() as on_progress:
        for check in cross_checks(study, subset, trials, tuner) if subset else []:
            checks.append(check)
            on_progress("Verifying, trials", len(checks), trials)
    if not subset:
        prepared_problem = study.pose(tuner(study) if tuner else None)
        check = full_check(prepared_problem.problem, prepared_problem.settings, _print_time_estimate)
        checks = [] if check.is_trivial else [check]
    verdict = combine_verdicts([check.verdict for check in checks])
    if as_json:
        records = [_serialize_cross_check(check) for check in checks]
        print_json({"agree": verdict == "agree", "verdict": verdict, "trials": records, "synthetic": study.synthetic})
    elif checks:
        _print_cross_checks(
            checks, verdict, trials if subset else 1, "try --backend CLARABEL" if subset else "allow it more time"
        )
    elif not subset:
        click.echo("Inconclusive: the optimum puts every item at one point, and so verifies nothing. Lower --gamma.")
    else:
        click.echo(
            "Inconclusive: every subset had no comparisons or a zero optimum, and so verified nothing. "
            "Raise --subset, or lower --gamma."
        )
    return verdict


def _print_time_estimate(constraint_count: int, seconds: float) -> None:
    duration = "under a minute" if seconds < 60 else f"about {seconds / 60:.0f} min"
    click.echo(f"SDPA is solving with {constraint_count:,} constraints, which should take {duration}.", err=True)


def _serialize_recheck(check: "CertificateCheck") -> dict[str, Any]:
    return {
        "method": check.solution.method,
        "objective": check.certificate.objective,
        "bound": check.certificate.bound,
        "gap": check.certificate.gap,
        "certified": check.certified,
    }


def _serialize_cross_check(check: "CrossCheck") -> dict[str, Any]:
    return {
        "verdict": check.verdict,
        "n_items": check.problem.n,
        "n_constraints": len(check.problem.comparisons),
        "beta": check.problem.beta,
        "gamma": check.problem.gamma,
        **_serialize_recheck(check.tested),
        "seconds": check.tested.solution.seconds,
        **{f"reference_{name}": value for name, value in _serialize_recheck(check.reference).items()},
        "reference_seconds": check.reference.solution.seconds,
        "distance_difference": check.distance_difference,
    }


def _print_cross_checks(
    checks: list["CrossCheck"], verdict: "Verdict", requested_count: int, reference_remedy: str
) -> None:
    for index, check in enumerate(checks, 1):
        size = f"{check.problem.n} items, {len(check.problem.comparisons):,} constraints"
        click.echo(f"Trial {index}, {size}: {check.verdict}; distances differ by up to {check.distance_difference:.2%}")
        rows = [
            (
                recheck.solution.method,
                f"[{recheck.certificate.objective:.8g}, {recheck.certificate.bound:.8g}]",
                f"gap {recheck.certificate.gap:.1e}",
                f"{recheck.solution.seconds:.2f} s",
            )
            for recheck in (check.tested, check.reference)
        ]
        print_table(rows, "<<<>")
    if all(check.reference.certified for check in checks):
        failed_solver, remedy = checks[0].tested.solution.method, "loosen --tol, or raise --max-seconds"
    else:
        failed_solver, remedy = "reference", f"{reference_remedy}, or loosen --tol"
    conclusions = {
        "agree": "The solvers agree: in every trial both are certified, and their intervals overlap.",
        "disagree": "THE SOLVERS DISAGREE. That is a fault in poe-cvx; please report it with this command and data.",
        "inconclusive": f"Inconclusive: the {failed_solver} did not prove a gap of {checks[0].tested.tol:g}; {remedy}.",
    }
    print_paragraph(conclusions[verdict])
    if len(checks) < requested_count:
        click.echo(
            f"Only {len(checks)} of the {requested_count} requested subsets were distinct and had something to verify."
        )
