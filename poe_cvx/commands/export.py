from pathlib import Path

import click

from poe_cvx.commands import options
from poe_cvx.commands.model_loading import load_model
from poe_cvx.commands.printing import print_json, print_table
from poe_cvx.files.output_paths import check_output_path


@click.command("export")
@options.model
@click.argument("output_directory", metavar="DIR", type=options.DIRECTORY)
@click.option("--sdpa", is_flag=True, help="Also write problem.dat-s, in SDPA's sparse format, for any other solver.")
@options.as_json
def command(model_path: Path, output_directory: Path, sdpa: bool, as_json: bool) -> None:
    """Write a model's arrays as plain .npy files.

    For each kernel: K, W, N with W = N'N, and R with K = RR'. Then the constraints with their weights and margins,
    the multipliers, the item indices, the settings and certificate as JSON, and the order as GraphML. constraints.csv
    lists each comparison by item id, with its source row, slack, multiplier and state.
    """
    from poe_cvx.export import export_model

    if output_directory.is_dir():  # it may contain the model, or be the features/ of a data directory
        for file in [
            output_directory / "item_numbers.csv",
            *output_directory.glob("constraints.csv"),
            *output_directory.glob("model.json"),
            *output_directory.glob("*.npy"),
            *output_directory.glob("order.graphml"),
            *output_directory.glob("problem.dat-s"),
        ]:
            check_output_path(file, inputs=[model_path])
    files = export_model(load_model(model_path), output_directory, sdpa=sdpa)
    if as_json:
        print_json({"files": [str(file) for file in files]})
    else:
        click.echo(f"Wrote to {output_directory}:")
        print_table([(file.name,) for file in files], "<")
