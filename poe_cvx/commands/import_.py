from dataclasses import asdict
from pathlib import Path

import click

from poe_cvx.commands import options
from poe_cvx.commands.printing import format_comparison, print_json, print_paragraph, print_table, sanitize_text


def _parse_column_roles(ctx: click.Context, param: click.Parameter, text: str | None) -> dict[str, str]:
    pairs = [part.partition("=") for part in text.split(",")] if text else []
    columns = {role.strip().lower(): heading for role, _, heading in pairs}
    if len(columns) < len(pairs) or not all(columns.values()):
        raise click.BadParameter("give each role once, with its heading, as in anchor=Q,a=Left,b=Right,answer=Pick.")
    return columns


@click.command("import")
@click.argument("file", type=options.FILE)
@click.argument("output_directory", metavar="DIR", type=options.DIRECTORY)
@click.option(
    "--columns",
    metavar="ROLE=HEADING,...",
    callback=_parse_column_roles,
    help="The column of each role. Without a header, give its 1-based index.  [default: inferred]",
)
@click.option(
    "--answers", metavar="FIRST,SECOND", help="How the answers name the options, such as f,j.  [default: inferred]"
)
@options.as_json
def command(file: Path, output_directory: Path, columns: dict[str, str], answers: str | None, as_json: bool) -> None:
    """Convert another tool's file of comparisons to a data directory.

    The exports of salmon, NEXT, THINGS, MLDS, MagnaTagATune and jsPsych are recognised, as are the usual headings.
    For any other file, --columns gives one of these sets of roles, and may add judge, query, weight and margin:

    \b
        anchor,closer,farther         anchor,a,b,answer
        a,b,odd                       a,b,c,odd
        a,b,c,d                       a,b,c,d,answer (the pair that is more alike)
        anchor,a,b,votes_a,votes_b    a,b,c,d,different (the pair that differs more)
        a,b,dissimilarity             a,b,similarity

    An anchor may have any number of options (a,b,c,...), or a list of them (options). In place of answer, give
    ranking (a list, best first), ranked_1,ranked_2,... (the best option, the next) or rank_a,rank_b,... (each rank).
    """
    from poe_cvx.data.comparison_files import format_dropped_counts
    from poe_cvx.data.importing import import_comparisons

    result = import_comparisons(file, output_directory, columns, answers.split(",") if answers else ())
    if as_json:
        print_json(asdict(result) | {"file": str(result.file)})
        return
    click.echo(f"Read {file} as {result.layout}, from these columns:")
    print_table(result.columns.items(), "<")
    print_paragraph("Check that the first answers mean this:")
    for example in result.examples:
        click.echo(f"  {sanitize_text(format_comparison(example))}")
    cause_text = f" Dropped {result.dropped:,} ({format_dropped_counts(result.dropped_by_cause)})."
    print_paragraph(f"Used {result.used:,} of {result.rows:,} rows.{cause_text if result.dropped else ''}")
    judge_text = f", from {result.judges:,} judges" * (result.judges > 1)
    click.echo(f"Wrote {result.file}: {result.comparisons:,} comparisons of {result.items:,} items{judge_text}.")
