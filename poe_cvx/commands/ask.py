from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poe_cvx.commands import options
from poe_cvx.commands.printing import print_json, print_note, write_or_print_table
from poe_cvx.commands.study_loading import load_study
from poe_cvx.common.choices import DEFAULT_ENCODERS
from poe_cvx.files.output_paths import TABLE_FORMAT

if TYPE_CHECKING:
    from poe_cvx.data.dataset import Dataset


@click.command("ask")
@options.data
@options.kernels
@click.option(
    "-n", "question_count", type=options.POSITIVE_INT, default=250, help="The number of questions.  [default: 250]"
)
@click.option("--among", type=options.FILE, help="Choose only among these questions, rows of anchor,a,b.")
@click.option("--start", type=options.FILE, metavar="MODEL", help="Warm-start the fit from this model.")
@click.option(
    "--out",
    type=options.make_output_type(TABLE_FORMAT),
    help="Write the questions to this file.  [default: print them]",
)
@options.combine_options(*map(options.make_encoder_option, DEFAULT_ENCODERS))
@options.seed
@options.jobs
@options.as_json
def command(
    data: Path | None,
    question_count: int,
    among: Path | None,
    start: Path | None,
    out: Path | None,
    seed: int,
    jobs: int | None,
    as_json: bool,
    **setting_values: Any,
) -> None:
    """Choose the questions whose answers will be the most informative.

    A row anchor,a,b asks: is the anchor more like a, or more like b? The directory needs items, but no answers yet.
    Add the answers to its triplets.csv, and ask again.
    """
    from poe_cvx.asking import next_questions, read_questions
    from poe_cvx.asking.candidates import QUESTION_COLUMNS
    from poe_cvx.model import Model
    from poe_cvx.parallel import Workers
    from poe_cvx.settings import Settings

    candidates = None

    def read_candidates(dataset: "Dataset") -> None:
        nonlocal candidates
        candidates = read_questions(among, dataset.sources) if among else None

    start_model = Model.load(start) if start else None
    dataset, study = load_study(
        data, Settings(**setting_values), Workers(jobs), require_answers=False, on_load=read_candidates
    )
    questions = next_questions(study, question_count, start=start_model, among=candidates, seed=seed)
    rows = [[dataset.ids[item] for item in row] for row in questions.rows.tolist()]
    if out or not as_json:
        write_or_print_table(out, QUESTION_COLUMNS, rows)
    distinct_count = len({(anchor, frozenset(alternatives)) for anchor, *alternatives in rows})
    if distinct_count < question_count:
        print_note(f"Some questions are repeated, since there are too few different ones: {distinct_count:,}.")
    if as_json:
        summary = {"items": len(study.items), "comparisons": len(study.survey), "kernels": list(study.joins)}
        records = [dict(zip(QUESTION_COLUMNS, row, strict=True)) for row in rows]
        print_json({**summary, "synthetic": dataset.synthetic, "questions": records})
    elif out:
        basis = f"{len(study.survey):,} comparisons and kernels {', '.join(study.joins)}"
        click.echo(f"Wrote {question_count:,} questions to {out}, chosen for {len(study.items):,} items from {basis}.")
