import shlex
from pathlib import Path

import click

from poe_cvx.commands import options, progress
from poe_cvx.commands.printing import print_json, print_paragraph, print_table


@click.command("fetch")
@click.argument("name", type=click.Choice(["aset400"]))
@click.argument("output_directory", metavar="DIR", type=options.DIRECTORY)
@click.option("--mirror", metavar="URL", help="A server with the same paths as raw.githubusercontent.com.")
@options.as_json
def command(name: str, output_directory: Path, mirror: str | None, as_json: bool) -> None:
    """Download the paper's real survey, with tags and listeners.

    Six files (8 MB) are downloaded, checked against their checksums and converted into a data directory.
    The tags and listeners are for non-commercial use only.
    """
    from poe_cvx.fetch import aset400, fetch_aset400

    with progress.track_progress() as on_progress:
        row_counts = fetch_aset400(output_directory, mirror, on_progress)
    if as_json:
        print_json({"name": name, "folder": str(output_directory), "rows": row_counts, "credit": aset400.CREDIT})
        return
    click.echo(f"Wrote to {output_directory}:")
    print_table([(file, f"{count:,} rows") for file, count in row_counts.items()], "<>")
    print_paragraph(aset400.CREDIT)
    print_paragraph("There are no biographies in it, so use --kernels tag,cf. For the paper's table:")
    click.echo(
        f"  poe-cvx evaluate --data {shlex.quote(str(output_directory))} --kernels tag --kernels cf --kernels tag,cf"
    )
