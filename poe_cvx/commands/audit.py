from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import click

from poe_cvx.commands import options
from poe_cvx.commands.printing import format_comparison, print_json, print_paragraph, print_table
from poe_cvx.commands.study_loading import load_dataset

if TYPE_CHECKING:
    from poe_cvx.order.audit import Audit, ItemIdPair

MAX_PRINTED_ROWS = 12  # pairs of a chain, or groups; --json is not truncated
MAX_NAMES_PER_GROUP = 4


@click.command("audit")
@options.data
@click.option("--top", type=options.POSITIVE_INT, default=10, help="Contradicted comparisons to list.  [default: 10]")
@click.option("--cycles", type=options.POSITIVE_INT, default=3, help="Shortest cycles to list.  [default: 3]")
@options.seed
@options.as_json
def command(data: Path | None, top: int, cycles: int, seed: int, as_json: bool) -> None:
    """Show how consistent the comparisons are.

    Counts what each step of the paper's cleaning leaves (its Figure 3), and lists the longest chain, the
    shortest cycles, the comparisons on which the answers disagree most, and disconnected groups of items.
    """
    from poe_cvx.order import ACYCLIC_TRIAL_COUNT
    from poe_cvx.order.audit import audit

    dataset = load_dataset(data)
    result = audit(dataset, seed, top, cycles)
    if as_json:
        print_json({**asdict(result), "synthetic": dataset.synthetic})
        return

    click.echo(
        f"{result.total:,} comparisons of {result.n_items:,} items: {result.distinct:,} distinct, "
        f"{result.degenerate:,} degenerate. {result.uncompared_items:,} items are in none.\n"
    )
    counts_by_step = {
        "All comparisons": result.total,
        "Without direct contradictions": result.uncontradicted,
        "Without repeats and degenerate rows": result.edges,
        f"Acyclic (Algorithm 2, mean of {ACYCLIC_TRIAL_COUNT} trials)": round(result.acyclic_mean, 1),
        "Common to all trials": result.common,
        "Transitive reduction": result.reduced,
    }
    removed_counts = ["", *(f"{round(before - after, 1):,}" for before, after in pairwise(counts_by_step.values()))]
    rows = [
        (step, f"{count:,}", removed)
        for (step, count), removed in zip(counts_by_step.items(), removed_counts, strict=True)
    ]
    print_table([("Step", "Left", "Removed"), *rows], "<>")
    print_paragraph(f"The longest path (diameter) is {result.diameter:g}, so Delta_C is {result.delta:,.10g}.")
    names_by_id = dict(zip(dataset.items.ids, dataset.items.names, strict=True))
    _print_paths(result, names_by_id)
    if result.most_contradicted:
        rows = [
            (
                str(contradiction.votes_for),
                str(contradiction.votes_against),
                format_comparison([names_by_id[item] for item in contradiction.items]),
            )
            for contradiction in result.most_contradicted
        ]
        print_paragraph("Most contradicted:")
        print_table([("For", "Against", "Comparison"), *rows], ">><")
    if len(result.groups) > 1:
        _print_groups(result.groups, names_by_id)


def _print_paths(result: "Audit", names_by_id: dict[str, str]) -> None:
    from poe_cvx.order.graph import MAX_CYCLE_LENGTH

    def format_pairs(pairs: list["ItemIdPair"]) -> list[tuple[str]]:
        return [(f"{names_by_id[a]} and {names_by_id[b]}",) for a, b in pairs]

    if chain := format_pairs(result.longest_chain):
        if len(chain) > MAX_PRINTED_ROWS + 1:
            chain[MAX_PRINTED_ROWS // 2 : -MAX_PRINTED_ROWS // 2] = [
                (f"... {len(chain) - MAX_PRINTED_ROWS:,} more pairs ...",)
            ]
        print_paragraph("The longest chain, in which each pair was judged more alike than the next:")
        print_table(chain, "<")
    for cycle in result.shortest_cycles:
        print_paragraph(f"A cycle of {len(cycle)} comparisons, in which each pair was judged more alike than the next:")
        print_table(format_pairs([*cycle, cycle[0]]), "<")
    if result.common < result.edges and not result.shortest_cycles:
        print_paragraph(f"Every cycle has more than {MAX_CYCLE_LENGTH} comparisons.")


def _print_groups(groups: list[list[str]], names_by_id: dict[str, str]) -> None:
    print_paragraph(
        f"No comparison links these {len(groups):,} groups of items, so no answer says how far apart they lie:"
    )
    rows = [
        (
            f"{len(group):,} items",
            ", ".join(names_by_id[item] for item in group[:MAX_NAMES_PER_GROUP])
            + ", ..." * (len(group) > MAX_NAMES_PER_GROUP),
        )
        for group in groups[:MAX_PRINTED_ROWS]
    ]
    print_table(rows + [("...", "")] * (len(groups) > MAX_PRINTED_ROWS), "><")
