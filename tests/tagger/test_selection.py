"""Vocabulary selection."""

import json
import shutil

import numpy as np
import pytest

from poe_cvx import DataWarning
from poe_cvx.tagger import Tagger
from poe_cvx.tagger.selection import compute_word_scores, select_words


@pytest.mark.parametrize("seed", range(3))
def test_audio_dependent_words_outrank_correlated_noise_words(seed):
    rng = np.random.default_rng(seed)
    latent_factors = rng.normal(size=(400, 3))
    statistics = latent_factors @ rng.normal(size=(3, 40)) + rng.normal(size=(400, 40))
    signal_words = np.repeat(latent_factors, 4, axis=1) + rng.normal(size=(400, 12)) > 1.5
    noise_words = rng.normal(size=(400, 1)) + 2 * rng.normal(size=(400, 30)) > 0
    scores = compute_word_scores(
        statistics / 2, np.arange(400) % 5, np.hstack([signal_words, noise_words]).astype(float), 12, seed
    )
    assert set(np.argsort(-scores)[:12]) == set(range(12))


@pytest.mark.slow
def test_selected_words_form_trainable_vocabulary(run, collection_copy, tmp_path):
    with (
        (collection_copy / "annotations.csv").open("a") as annotations,
        (collection_copy / "vocabulary.csv").open("a") as vocabulary,
    ):
        annotations.writelines(["\ns0,rare,1\n", *(f"s{song},nonsense,1\n" for song in range(8))])
        vocabulary.write("\nnonsense,genre\nrare,genre\n")
    output_path = tmp_path / "chosen.csv"
    result = json.loads(
        run("tagger", "words", "--data", collection_copy, "--select", 4, "--out", output_path, "--json").stdout
    )
    assert {word["word"] for word in result["words"]} == {"deep", "bright", "noise", "pure tone"}
    with pytest.warns(DataWarning, match="only 5 words"):
        assert select_words(collection_copy, 9).vocabulary.words[-1] == "nonsense"
    shutil.copy(output_path, collection_copy / "vocabulary.csv")
    with pytest.warns(DataWarning, match="left out"):
        assert sorted(Tagger.train(collection_copy).vocabulary.categories) == ["emotion"] * 2 + ["genre"] * 2


def test_words_command_requires_exactly_one_of_tagger_or_select(run, tagger_file):
    for arguments in ([], [tagger_file, "--select", 3]):
        assert "either TAGGER alone" in run("tagger", "words", *arguments, code=2).stderr
