"""Training and annotation."""

from dataclasses import replace

import numpy as np
import pytest
from audio.clips import get_clip_options, write_clip
from audio.test_mixtures import compute_component_log_densities, compute_mean_log_likelihood
from scipy.special import logsumexp, softmax

from poe_cvx import DataWarning, InputError
from poe_cvx.audio.mixtures import Mixture
from poe_cvx.tagger import Tagger, regression
from poe_cvx.tagger.discriminative import DiscriminativeStage
from poe_cvx.tagger.word_mixtures import ESTIMATION_METHODS, WordMixtures


def compute_reference_kernel(first, second):
    return np.exp(-np.array([0.3, 1.2]) * np.mean((first - second) ** 2)).mean()


@pytest.mark.parametrize("discriminative", [False, True])
@pytest.mark.parametrize("method", ESTIMATION_METHODS)
def test_each_method_annotates_unseen_clips(corpus, tmp_path, method, discriminative):
    tagger = Tagger.train(corpus, method=method, discriminative=discriminative)
    paths = [write_clip(tmp_path / f"{kind}.wav", 100 + kind, **get_clip_options(kind)) for kind in range(4)]
    top_words = [{tagger.vocabulary.words[word] for word in np.argsort(-row)[:2]} for row in tagger.annotate(paths)]
    assert top_words == [{"deep", "pure tone"}, {"bright", "pure tone"}, {"deep", "noise"}, {"bright", "noise"}]


def test_model_averaging_is_weighted_mean_of_song_densities(corpus):
    songs, song_weights = corpus.recordings[:3], np.array([[1, 0], [0.5, 0.2], [0, 1]])
    frames = corpus.recordings[8].load_features().frames
    song_log_densities = np.array(
        [logsumexp(compute_component_log_densities(song.mixture, frames.astype(float)), axis=1) for song in songs]
    )
    expected = [logsumexp(song_log_densities, axis=0, b=(word / word.sum())[:, None]).mean() for word in song_weights.T]
    actual = WordMixtures.fit(songs, song_weights, "averaging", 0).compute_log_likelihoods(frames)
    np.testing.assert_allclose(actual, expected, rtol=1e-3)


@pytest.mark.parametrize("method", ESTIMATION_METHODS)
def test_word_mixture_weights_songs_by_annotation_weight(corpus, method):
    songs = [corpus.recordings[0], corpus.recordings[6]]
    mixtures = WordMixtures.fit(songs, np.array([[1], [0.25]]), method, 0)
    expected = np.array([0.8, 0.2]) @ [song.load_features().frames[:, 0].mean() for song in songs]
    assert mixtures.weights[0, 0] @ mixtures.means[0, :, 0] == pytest.approx(expected, rel=0.01)


def test_multinomial_is_softmax_of_mean_log_likelihoods(corpus):
    tagger = Tagger.train(corpus, discriminative=False)
    word_mixtures, frames = tagger.scorer.mixtures, corpus.recordings[5].load_features().frames
    mixtures = Mixture(word_mixtures.weights[:, 0], word_mixtures.means, word_mixtures.variances)
    expected = softmax([compute_mean_log_likelihood(mixtures.take(word), frames) for word in range(4)])
    np.testing.assert_allclose(tagger.index.get_multinomial(5), expected, atol=1e-3)


@pytest.mark.slow
def test_clip_of_30000_frames_has_finite_probabilities(tagger, tmp_path):
    (multinomial,) = tagger.annotate([write_clip(tmp_path / "long.wav", seconds=350, noisy=True)])
    assert multinomial.min() > 0
    assert multinomial.sum() == pytest.approx(1)


@pytest.mark.parametrize(("landmarks", "tolerance"), [(2000, 1e-9), (30, 1e-4)])
def test_discriminative_stage_matches_kernel_ridge(monkeypatch, landmarks, tolerance):
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.preprocessing import StandardScaler, scale

    # Every song occurs twice, so Nystrom's 30 landmarks span them all.
    monkeypatch.setattr(regression, "MAX_LANDMARKS", landmarks)
    monkeypatch.setattr(regression, "KERNEL_BATCH_SIZE", 25)
    rng = np.random.default_rng(0)
    statistics, weights, test_point = np.repeat(rng.random((30, 5)), 2, axis=0), rng.random((60, 3)), rng.random(5)
    scaler = StandardScaler().fit(statistics)
    ridge = KernelRidge(alpha=regression.KERNEL_RIDGE_ALPHA, kernel=compute_reference_kernel)
    expected = ridge.fit(scaler.transform(statistics), scale(weights)).predict(scaler.transform([test_point]))[0]
    stage, _ = DiscriminativeStage.fit(statistics, scale(weights), np.zeros((60, 3)), np.arange(60) % 5)
    np.testing.assert_allclose(
        stage.predict_scores(test_point, np.zeros(3)), expected @ stage.word_mixing, atol=tolerance
    )


def test_inner_folds_group_by_artist():
    folds = regression.assign_inner_folds([*"abcdefghijkl", *"ABCDEFGHIJKL"])
    assert (folds[:12] == folds[12:]).all()
    assert len(set(folds)) == len(set(regression.assign_inner_folds(["one artist"] * 9))) == 5


def test_out_of_fold_predictions_match_scikit_learn():
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.model_selection import PredefinedSplit, cross_val_predict

    points, targets = np.random.default_rng(0).normal(size=(2, 24, 3))
    folds = regression.assign_inner_folds([*"abcdefghijkl", *"ABCDEFGHIJKL"])
    ridge = KernelRidge(alpha=regression.KERNEL_RIDGE_ALPHA, kernel=compute_reference_kernel)
    expected = cross_val_predict(ridge, points, targets, cv=PredefinedSplit(folds))
    np.testing.assert_allclose(regression.predict_out_of_fold(points, targets, folds), expected)


def test_word_mixing_improves_only_noisy_correlated_words():
    rng = np.random.default_rng(0)
    statistics = rng.normal(size=(600, 30))
    synonym_labels = statistics[:, :1] + rng.normal(size=(600, 20)) > 2
    targets = regression.standardize_columns(np.column_stack([statistics[:, 1], synonym_labels]))
    stage, _ = DiscriminativeStage.fit(statistics[:200], targets[:200], np.zeros((200, 21)), np.arange(200) % 5)

    def compute_correlations(stage):
        scores = np.array([stage.predict_scores(song, np.zeros(21)) for song in statistics[200:]])
        return (regression.standardize_columns(scores) * regression.standardize_columns(targets[200:])).mean(axis=0)

    mixed, unmixed = compute_correlations(stage), compute_correlations(replace(stage, word_mixing=np.eye(21)))
    assert mixed[1:].mean() > unmixed[1:].mean() + 0.05
    assert mixed[0] == pytest.approx(unmixed[0], abs=0.005)


def test_unannotated_songs_are_indexed_without_training(collection_copy):
    lines = (collection_copy / "annotations.csv").read_text().splitlines()
    (collection_copy / "annotations.csv").write_text("\n".join(lines[:-4]))
    tagger = Tagger.train(collection_copy)
    assert (len(tagger.index), len(tagger.training_digests)) == (24, 22)
    assert "a11" not in tagger.training_artists


def test_unused_words_are_dropped_with_warning(collection_copy):
    with (collection_copy / "vocabulary.csv").open("a") as file:
        file.write("polka,genre\n")
    with pytest.warns(DataWarning, match="no song has 1 of the words.*polka"):
        tagger = Tagger.train(collection_copy)
    assert len(tagger.vocabulary) == 4


def test_training_rejects_single_word(collection_copy):
    (collection_copy / "annotations.csv").write_text("id,word\ns0,deep\ns1,deep\n")
    with pytest.raises(InputError, match="at least 2 annotated songs and 2 words"):
        Tagger.train(collection_copy)
