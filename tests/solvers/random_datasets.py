"""Small, seeded, ill-conditioned data directories, each with random settings."""

import numpy as np

from poe_cvx.files.csv_writer import write_csv


def write_random_dataset(seed, data_directory):
    """Write mixed units, duplicate items, rounded kernels and sparse tags. Return keyword arguments of `Settings`."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(5, 21))
    ids, latent = [f"i{k}" for k in range(n)], rng.normal(size=(n, int(rng.integers(1, 4))))
    if rng.random() < 0.3:
        latent[1] = latent[0]
    d = np.square(latent[:, None] - latent).sum(axis=2)
    noise_std = rng.choice([0, 0.3, 2])
    triplets = [rng.choice(n, 3, replace=False) for _ in range(int(n * rng.choice([1, 4, 10])))]
    triplets = [(a, b, c) if d[a, b] < d[a, c] + noise_std * rng.normal() else (a, c, b) for a, b, c in triplets]
    weights = 10 ** rng.uniform(-3, 3, len(triplets)) if rng.random() < 0.15 else None
    tables = {
        "items.csv": (["id"], [[item] for item in ids]),
        "triplets.csv": (["anchor", "closer", "farther"], [[ids[k] for k in triplet] for triplet in triplets]),
    }
    if weights is not None:
        header, rows = tables["triplets.csv"]
        tables["triplets.csv"] = [*header, "weight"], [[*row, w] for row, w in zip(rows, weights, strict=True)]

    sources = rng.choice(["x", "k", "tag", "identity"], rng.choice([1, 1, 2]), replace=False).tolist()
    if "x" in sources:
        x = np.hstack([latent, np.sin(5 * latent[:, :1] + rng.uniform(0, 6, rng.integers(1, 4)))])
        x *= 10 ** rng.uniform(-2, 4, x.shape[1]) if rng.random() < 0.7 else 1
        tables["features/x.csv"] = ["id", *(f"f{k}" for k in range(x.shape[1]))], _prepend_ids(ids, x)
    if "k" in sources:
        gram = np.exp(-d / d.mean()) if rng.random() < 0.6 else latent @ latent.T
        gram = gram.round(rng.choice([2, 4, 6, 15])) * 10.0 ** rng.choice([0, 0, -4, 5])
        tables["kernels/k.csv"] = ["id", *ids], _prepend_ids(ids, gram)
    if "tag" in sources:
        has_tag = latent @ rng.normal(size=(latent.shape[1], 8)) > rng.normal(size=8)
        has_tag[:, 0] |= ~has_tag.any(axis=1)
        tables["tags.csv"] = ["id", "tag"], [[ids[item], f"tag{k}"] for item, k in np.argwhere(has_tag)]
    for name, (header, rows) in tables.items():
        (data_directory / name).parent.mkdir(parents=True, exist_ok=True)
        write_csv(data_directory / name, header, rows)

    settings = {"kernels": tuple(sources), "variance": rng.choice([None, None, True, False])}
    settings["diagonal"] = bool(rng.random() < 0.1)
    settings["paper"] = bool(rng.random() < 0.3)
    if weights is None:
        settings["constraints"] = rng.choice([None, "order", "votes"])
    if rng.random() < 0.3:
        settings |= {"beta": 10 ** rng.uniform(-3, 7), "gamma": 10 ** rng.uniform(-3, 4)}
    if rng.random() < 0.15:
        settings["max_iter"] = int(rng.integers(1, 200))
    return settings


def _prepend_ids(ids, values):
    return [[item, *row] for item, row in zip(ids, values.tolist(), strict=True)]
