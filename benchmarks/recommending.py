"""Quality of the nearest-neighbour lists on aset400, and on Last.fm co-listening.

python benchmarks/recommending.py ASET400 [--seed 11] [--metric recall]
"""

import csv
import tempfile
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import pandas as pd

from poe_cvx import DataWarning, Settings, Sources, Study, load_data
from poe_cvx.evaluation import evaluate, make_folds
from poe_cvx.evaluation.fold_evaluator import Candidate, FoldEvaluator
from poe_cvx.evaluation.recall import LIST_LENGTH, LIST_METHOD_PREFIXES
from poe_cvx.model import Model

TRUNCATED_BIO_LENGTH = 250
COMMON_TAG_COUNT = 30
MIN_LISTENER_COUNT = 20
NEGATIVES_PER_NEIGHBOUR = 5


def write_colistening_data(raw_directory: Path, output_directory: Path, seed: int) -> None:
    """Write Last.fm artists' tags, and triplets that put each one's ten most co-listened before random others."""

    def read_table(name: str) -> pd.DataFrame:
        return pd.read_csv(raw_directory / f"{name}.dat", sep="\t", quoting=csv.QUOTE_NONE, encoding="latin-1")

    plays, tags = read_table("user_artists"), read_table("user_taggedartists").merge(read_table("tags"))
    listener_counts = plays.groupby("artistID").userID.transform("size")
    plays = plays[(listener_counts >= MIN_LISTENER_COUNT) & plays.artistID.isin(tags.artistID)]
    listeners = pd.crosstab(plays.artistID, plays.userID)
    ids, vectors = listeners.index.to_numpy(), listeners.to_numpy(float)
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = vectors @ vectors.T
    np.fill_diagonal(cosines, -np.inf)
    rng = np.random.default_rng(seed)
    triplets = [
        ids[[anchor, closer, farther]]
        for anchor, ranking in enumerate(np.argsort(-cosines, kind="stable"))
        for closer in ranking[:LIST_LENGTH]
        for farther in rng.choice(ranking[LIST_LENGTH:-1], NEGATIVES_PER_NEIGHBOUR, replace=False)
    ]
    tag_counts = tags[tags.artistID.isin(ids)].groupby(["artistID", "tagValue"], as_index=False).size()
    tag_counts.to_csv(output_directory / "tags.csv", header=["id", "tag", "count"], index=False)
    pd.DataFrame({"id": ids}).to_csv(output_directory / "items.csv", index=False)
    pd.DataFrame(triplets).to_csv(
        output_directory / "triplets.csv", header=["anchor", "closer", "farther"], index=False
    )


def print_list_scores(label: str, study: Study, fold_count: int, metric: str | None) -> None:
    scores = evaluate(study, make_folds(study, fold_count), tune=bool(metric), metric=metric or "accuracy").scores
    recalls = ", ".join(
        f"{name} {scores[f'{prefix}recall_at_10']:.3f}" for name, prefix in LIST_METHOD_PREFIXES.items()
    )
    print(f"{label}: recall at 10: {recalls}; the paper's accuracy {scores['accuracy_uncontradicted']:.3f}")


def print_largest_hub(model: Model) -> None:
    in_degrees = np.bincount(np.concatenate([nearest for _, nearest, _ in model.embedding.find_nearest()]))
    print(f"Most top-ten lists that one artist is in: {in_degrees.max()}")


def measure_truncated_bio_recall(study: Study, bios: dict[str, str]) -> np.ndarray:
    """Return the recall at 10 of the model and of the cosine baseline, with unseen artists' biographies truncated."""
    truncated_sources = Sources(
        study.items.ids, bios={item: text[:TRUNCATED_BIO_LENGTH] for item, text in bios.items()}
    )
    truncated_summaries = [
        replace(source, item_summaries=source.builder.summarize_items(truncated_sources)) for source in study.summaries
    ]
    recalls = []
    for fold in make_folds(study):
        evaluator = FoldEvaluator(replace(study, summaries=tuple(truncated_summaries)), fold)
        evaluator.training = fold.make_training_study(study)
        (fold_fit,) = evaluator.solve_path([Candidate(study.settings)])
        embeddings = fold_fit.embedding, evaluator.cosine_embedding
        recalls.append([evaluator.compute_recall(embedding) for embedding in embeddings])
    return np.mean(recalls, axis=0)


@click.command()
@click.argument("data_directory", type=click.Path(exists=True, path_type=Path))
@click.option("--seed", default=11)
@click.option("--metric", help="Tune for this metric inside each fold.")
def main(data_directory: Path, seed: int, metric: str | None) -> None:
    warnings.simplefilter("ignore", DataWarning)
    data = load_data(data_directory)
    study = Study.prepare(data, Settings(("tag", "bio"), seed=seed))
    print_list_scores("aset400", study, 10, metric)
    learned_recall, cosine_recall = measure_truncated_bio_recall(study, data.sources.read_source("bios"))
    scores = f"{learned_recall:.3f}; by the cosine {cosine_recall:.3f}"
    print(f"Recall at 10 from {TRUNCATED_BIO_LENGTH} characters of biography: {scores}")

    model = study.learn()
    top_tags_by_item = [{tag.label.lower() for tag in (tags or [])[:5]} for tags in study.summaries[0].item_summaries]
    common_tags = [
        tag
        for tag, _ in Counter(tag for tags in top_tags_by_item for tag in sorted(tags)).most_common(COMMON_TAG_COUNT)
    ]
    neighbours_by_tag = {tag: model.place_one(tags=[tag]).neighbours(0, among=model.embedding) for tag in common_tags}
    precision = np.mean(
        [
            tag in top_tags_by_item[neighbour.index]
            for tag, neighbours in neighbours_by_tag.items()
            for neighbour in neighbours
        ]
    )
    print(f"Of the ten nearest to one common tag, those with it in their top five: {precision:.2f}")
    print_largest_hub(model)

    with tempfile.TemporaryDirectory() as colistening_directory:
        write_colistening_data(data_directory / "raw", Path(colistening_directory), seed)
        study = Study.prepare(load_data(colistening_directory), Settings("tag", seed=seed))
    print_list_scores("Last.fm", study, 4, metric)
    print_largest_hub(study.learn())


if __name__ == "__main__":
    main()
