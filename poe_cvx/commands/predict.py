from pathlib import Path

import click

from poe_cvx.commands import options
from poe_cvx.commands.model_loading import embed_directory, load_model
from poe_cvx.commands.printing import print_json, write_or_print_table
from poe_cvx.files.output_paths import TABLE_FORMAT


@click.command("predict")
@options.model
@click.argument("file", type=options.FILE)
@options.new_data
@click.option(
    "--out",
    type=options.make_output_type(TABLE_FORMAT),
    help="A .csv, .tsv or .parquet file.  [default: standard output]",
)
@options.jobs
@options.as_json
def command(model_path: Path, file: Path, data: Path | None, out: Path | None, jobs: int | None, as_json: bool) -> None:
    """Give the probability of each comparison in FILE.

    It is the probability that a new judge answers as the row says, calibrated on answers held out from learning.
    FILE has comparisons in any layout, or questions under the header anchor,a,b; there, it is that a is picked.
    Its items are the model's or, with --data, new ones.
    """
    from poe_cvx.evaluation.prediction import predict

    model = load_model(model_path)
    table = predict(model, file, embed_directory(model, data, jobs) if data else None)
    if out or not as_json:
        write_or_print_table(out, table.header, table.rows)
    if as_json:
        records = [dict(zip(table.header, row, strict=True)) for row in table.rows]
        print_json({"predictions": records, "calibration": model.calibration.to_dict(), "synthetic": model.synthetic})
