import math
from pathlib import Path

import click

from poe_cvx.commands import options
from poe_cvx.commands.model_loading import load_model
from poe_cvx.commands.printing import print_json, print_paragraph, print_table


@click.command("compare")
@click.argument("first_path", metavar="A", type=options.FILE)
@click.argument("second_path", metavar="B", type=options.FILE)
@click.option("-k", type=options.POSITIVE_INT, default=10, help="The length of the neighbour lists.  [default: 10]")
@options.as_json
def command(first_path: Path, second_path: Path, k: int, as_json: bool) -> None:
    """Compare two models' distances and neighbour lists.

    Items are matched by id, and only those that both models describe are used.
    """
    from poe_cvx.verification import compare_models

    result = compare_models(load_model(first_path), load_model(second_path), k)
    if as_json:
        print_json(result.to_dict())
        return
    columns = [
        (
            str(path),
            f"{model['n_items']:,}",
            ", ".join(f"{name} {rank}" for name, rank in model["ranks"].items()),
            f"{model['beta']:.6g}",
            f"{model['gamma']:.6g}",
            f"{model['objective']:.8g}",
            f"{model['gap']:.1e}, {'certified' if model['certified'] else 'not certified'}",
        )
        for path, model in zip((first_path, second_path), result.models, strict=True)
    ]
    print_table(zip(("", "Items", "Ranks", "beta", "gamma", "Objective", "Gap"), *columns, strict=True), "<")
    print_paragraph(f"On the {result.n_common_items:,} items that both describe:")
    correlation = result.distance_correlation
    rows = [
        ("Correlation of distances", "undefined" if math.isnan(correlation) else f"{correlation:.4f}"),
        ("Scale of B against A", f"{result.distance_ratio:.4g}"),
        ("Difference at equal scale", f"{result.distance_difference:.2%} of a typical distance"),
        (f"{result.k} nearest in common", f"{result.neighbour_overlap:.1%} (chance {result.chance_overlap:.1%})"),
    ]
    print_table(rows, "<")
