"""Reproduce Figures 3, 4 and 5 of McFee and Lanckriet (ISMIR 2009), with the paper's numbers beside ours.

    python benchmarks/reproduce_paper.py [DATA] [--out reproduction] [--folds 10]

Without DATA, the survey is fetched into the output directory. The script writes figure-3.png, figure-4.png,
figure-5.png and results.md, which it also prints.
"""

import argparse
import sys
import warnings
from contextlib import redirect_stdout
from dataclasses import replace
from io import StringIO
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from timing import print_table

import poe_cvx

FOLD_COUNT = 10
CHANCE_ACCURACY = 0.5
# Section 4.1, by field of `Audit`.
PAPER_COUNTS = {
    "total": ("All triplets", 16385),
    "uncontradicted": ("Without direct inconsistencies", 13420),
    "acyclic_mean": ("Mean maximal acyclic subgraph", 8975.2),
    "common": ("In all ten acyclic subgraphs", 8598),
}
# Figure 4 as printed on the authors' ISMIR 2009 poster: native, then optimised.
PAPER_ACCURACIES = {"tag": (0.705, 0.776), "bio": (0.514, 0.705), "tag,bio": (0.640, 0.790)}
FEATURE_DIFFERENCES = """
The survey is the paper's. The features are not, so Figures 4 and 5 do not compare like with like.

- Tags: the paper took each artist's top 100 Last.fm tags in 2009, with 7,737 stems. Ours are the tags of the users in
  HetRec 2011, and 33 artists have none.
- Biographies: the paper took Last.fm's summaries, with 16,753 stems. `fetch` has none; `bio` reads DATA/bios.csv.
- Listeners (`cf`): from HetRec 2011. The paper has no such kernel.
- Audio: the paper's songs are not public, so its MFCC, chroma and semantic multinomial kernels are not reproduced.
- The paper lists neither its folds nor the values within its ranges of beta and gamma."""


def plot_bars(path, title, row_labels, series, value_format, chance=None):
    """Save grouped horizontal bars. `series` maps a legend label to its colour and its value in each row."""
    figure = Figure(figsize=(8, 1.8 + 0.24 * len(row_labels) * (len(series) + 1)), layout="constrained")
    axes, positions = figure.subplots(), np.arange(len(row_labels)) * (len(series) + 1)
    for offset, (label, (colour, values)) in enumerate(series.items()):
        bars = axes.barh(positions + offset, values, 0.9, color=colour, label=label)
        axes.bar_label(bars, ["" if np.isnan(value) else format(value, value_format) for value in values], padding=3)
    if chance:
        axes.axvline(chance, color="black", linestyle=":", label="Chance")
    axes.set_yticks(positions + (len(series) - 1) / 2, row_labels)
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.set_title(title)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=150)


def write_consistency_figure(data, seed, path):
    audit, title = poe_cvx.audit(data, seed), "Figure 3: consistency of the triplets"
    rows = [(label, count, getattr(audit, field)) for field, (label, count) in PAPER_COUNTS.items()]
    print_table(title, ["Triplets", "Paper", "Ours"], [(label, f"{a:,g}", f"{b:,g}") for label, a, b in rows])
    labels, paper_counts, counts = zip(*rows, strict=True)
    plot_bars(path, title, labels, {"Paper": ("#c77d2e", paper_counts), "Ours": ("#2563a8", counts)}, ",g")


def print_progress(label, done, total):
    print(f"{label}: {done} of {total}", file=sys.stderr)


def write_accuracy_figure(studies, folds, betas, gammas, workers, path):
    """Sweep the grid, by default the paper's, for each study, and return the best (beta, gamma) of the last."""
    rows = []
    for label, study in studies.items():
        evaluation = poe_cvx.evaluate(study, folds, workers=workers, progress=print_progress)
        grid = poe_cvx.sweep(study, folds, betas, gammas, workers, print_progress)
        cells = np.char.add(np.char.mod("%.3f", grid.accuracy), np.where(grid.certified, "", " (not certified)"))
        print_table(
            f"Test accuracy of {label} over beta and gamma",
            ["beta", *(f"gamma {gamma:g}" for gamma in grid.gammas)],
            [(f"{beta:g}", *row) for beta, row in zip(grid.betas, cells, strict=True)],
        )
        if not all(result.certified for result in evaluation.folds):
            print(f"\nSome solves of {label} at the default weights are not certified.")
        scores = [evaluation.scores[name] for name in ("native_accuracy", "cosine_accuracy", "accuracy")]
        rows.append((*PAPER_ACCURACIES.get(label, (np.nan, np.nan)), *scores, grid.accuracy.max()))
    colours = {
        "Paper, native": "#ecd0b0",
        "Paper, optimised": "#c77d2e",
        "Ours, native": "#d3d8e0",
        "Ours, cosine": "#97a2b3",
        "Ours, default weights": "#6fa0d6",
        "Ours, best of the grid": "#2563a8",
    }
    title = f"Figure 4: triplet accuracy for unseen artists, on {len(folds)} of {FOLD_COUNT} folds"
    cells = [["" if np.isnan(value) else f"{value:.3f}" for value in (*row, CHANCE_ACCURACY)] for row in rows]
    print_table(
        title, ["Kernels", *colours, "Chance"], [(label, *row) for label, row in zip(studies, cells, strict=True)]
    )
    print("\nThe best of the grid is selected on the test folds. The default weights come from the training data.")
    series = dict(zip(colours, zip(colours.values(), np.transpose(rows), strict=True), strict=True))
    plot_bars(path, title, list(studies), series, ".3f", CHANCE_ACCURACY)
    beta_index, gamma_index = np.unravel_index(grid.accuracy.argmax(), grid.accuracy.shape)
    return grid.betas[beta_index], grid.gammas[gamma_index]


def write_map_figure(study, fold, data_directory, beta, gamma, path):
    model = study.subset(fold.train_items).learn(replace(study.settings, beta=beta, gamma=gamma))
    queries = study.items.select_items(np.setdiff1d(np.arange(len(study.items)), fold.train_items))
    with warnings.catch_warnings(action="ignore", category=poe_cvx.DataWarning):  # training artists' rows are unmatched
        embedded_queries = model.place(poe_cvx.Sources(queries.ids, data_directory), queries)
    poe_cvx.save_map(poe_cvx.ItemMap.of(model, embedded_queries, noun="artist"), path)
    print(
        f"\nFigure 5 maps the first fold's training artists and its {len(queries)} queries, from "
        f"{','.join(study.settings.kernels)} at beta {beta:g} and gamma {gamma:g}: {model.solution.summary}."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?", help="a directory with aset400")
    parser.add_argument("--out", type=Path, default=Path("reproduction"), help="the output directory")
    parser.add_argument("--folds", type=int, choices=range(1, FOLD_COUNT + 1), default=FOLD_COUNT, help="folds to run")
    parser.add_argument("--kernels", nargs="+", help="kernel sets, such as tag tag,bio; Figure 5 shows the last")
    for name in ("--betas", "--gammas"):
        parser.add_argument(name, type=float, nargs="+", help="values to sweep instead of the paper's range")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()

    output_directory, data_directory = arguments.out, arguments.data or arguments.out / "aset400"
    output_directory.mkdir(parents=True, exist_ok=True)
    if not arguments.data:
        poe_cvx.fetch_aset400(data_directory)
    data = poe_cvx.load_data(data_directory)
    second_kernel = "bio" if (data_directory / "bios.csv").exists() else "cf"
    studies = {
        label: poe_cvx.Study.prepare(data, poe_cvx.Settings(label, paper=True, seed=arguments.seed))
        for label in arguments.kernels or ["tag", second_kernel, f"tag,{second_kernel}"]
    }
    *_, last_study = studies.values()
    folds = poe_cvx.make_folds(last_study, FOLD_COUNT, "items")[: arguments.folds]
    with redirect_stdout(StringIO()) as results:
        print(f"# McFee and Lanckriet (2009), reproduced\n{FEATURE_DIFFERENCES}")
        write_consistency_figure(data, arguments.seed, output_directory / "figure-3.png")
        weights = write_accuracy_figure(
            studies,
            folds,
            arguments.betas,
            arguments.gammas,
            poe_cvx.Workers(arguments.jobs),
            output_directory / "figure-4.png",
        )
        write_map_figure(last_study, folds[0], data_directory, *weights, output_directory / "figure-5.png")
    (output_directory / "results.md").write_text(results.getvalue(), encoding="utf-8")
    print(results.getvalue(), end="")


if __name__ == "__main__":
    try:
        main()
    except poe_cvx.InputError as error:
        raise SystemExit(f"Error: {error}") from error
