"""Kernels mfcc, chroma and sm, from audio files to embedded artists."""

import json
import shutil

import numpy as np
import pytest
import soundfile
from audio.clips import CLIP_SAMPLE_RATE, get_clip_options, write_clip

from poe_cvx import DataWarning, InputError, Model, Settings, Sources, learn, load_data
from poe_cvx.audio.mixtures import Mixture
from poe_cvx.audio.similarity import compute_product_kernel, compute_symmetrised_kl
from poe_cvx.kernels.builder import KernelOptions
from poe_cvx.kernels.fitted import SourceSummaries
from poe_cvx.model.migrations import _make_format_1_builder_defaults
from poe_cvx.tagger import kernel

pytestmark = pytest.mark.filterwarnings("ignore:kernel chroma is indefinite")
ARTISTS = [f"a{index}" for index in range(12)]


def fit_builder(name, data_directory, artists=ARTISTS, **options):
    source = SourceSummaries.from_sources(name, Sources(artists, data_directory), KernelOptions(**options))
    return source.fit(KernelOptions(**options)).builder, source.item_summaries


def test_mfcc_pools_all_of_an_artists_songs(collection, corpus):
    builder, summaries = fit_builder("mfcc", collection)
    frames = np.vstack([recording.load_features().frames for recording in corpus.recordings[2:4]])
    assert summaries[1].means.shape == (8, 39)
    np.testing.assert_allclose(summaries[1].weights @ summaries[1].means, frames.mean(axis=0, dtype=float), atol=1e-3)
    np.testing.assert_allclose(builder.compute_rows(summaries).diagonal(), 1)


def write_notes(data_directory, seconds):
    """Write noise-free notes of one pitch, with increasing spectral roll-off, and return their sources."""
    harmonics, time = np.arange(1, 21)[:, None], np.arange(round(seconds * CLIP_SAMPLE_RATE)) / CLIP_SAMPLE_RATE
    for n in range(8):
        note = (np.sin(2 * np.pi * 311 * harmonics * time) * harmonics ** -(1 + n / 4)).sum(axis=0)
        soundfile.write(data_directory / f"{n}.flac", note / 4, CLIP_SAMPLE_RATE)
    return Sources(list("01234567"), songs={str(n): [data_directory / f"{n}.flac"] for n in range(8)})


@pytest.mark.parametrize("seconds", [0.2, 1.5])
def test_mfcc_similarity_decreases_with_timbre_difference_of_noise_free_notes(tmp_path, seconds):
    source = SourceSummaries.from_sources("mfcc", write_notes(tmp_path, seconds), KernelOptions())
    kernel = source.fit(KernelOptions()).builder.compute_rows(source.item_summaries)
    assert kernel.diagonal(1).min() > 0.1
    assert all((np.diff(kernel[n, n:]) < 0).all() for n in range(8))


def test_chroma_accepts_200_ms_clips(tmp_path):
    assert (
        SourceSummaries.from_sources("chroma", write_notes(tmp_path, 0.2), KernelOptions())
        .fit(KernelOptions())
        .has_source.all()
    )


def test_a_version_1_mfcc_kernel_is_not_widened(collection):
    builder, summaries = fit_builder("mfcc", collection)
    assert builder.widening.all()
    state = builder.to_dict() | Mixture.stack(summaries)._asdict()
    builder.load_dict(state | _make_format_1_builder_defaults("mfcc", state))
    np.testing.assert_allclose(builder.compute_rows(summaries), compute_product_kernel(*[Mixture.stack(summaries)] * 2))


def test_chroma_is_scaled_by_the_mean_divergence(collection, corpus):
    builder, summaries = fit_builder("chroma", collection)
    chroma = np.vstack([recording.load_features().chroma for recording in corpus.recordings[:2]])
    np.testing.assert_allclose(summaries[0].covariances[0], np.cov(chroma.T, bias=True) + np.eye(12) / 1000, atol=1e-6)
    symmetrised_divergences = compute_symmetrised_kl(builder.training, builder.training)
    mean_divergence = symmetrised_divergences[np.triu_indices(12, 1)].mean() / 2
    np.testing.assert_allclose(builder.compute_rows(summaries), np.exp(-symmetrised_divergences / mean_divergence))


@pytest.mark.parametrize("pooling", ["mean", "max"])
@pytest.mark.parametrize("is_pretrained", [False, True])
def test_sm_is_the_75th_power_between_pooled_multinomials(collection, tagger, tagger_file, pooling, is_pretrained):
    builder, summaries = fit_builder("sm", collection, pooling=pooling, tagger=tagger_file if is_pretrained else None)
    pooled = getattr(np, pooling)(np.reshape([tagger.index.get_multinomial(n) for n in range(24)], (12, 2, 4)), axis=1)
    roots = np.sqrt(pooled / pooled.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(builder.compute_rows(summaries), (roots @ roots.T) ** 75, rtol=1e-4)


@pytest.mark.parametrize("kernel", ["mfcc", "chroma", "sm"])
def test_loaded_model_reproduces_training_coordinates_without_data_directory(
    collection_copy, collection, tmp_path, kernel
):
    model = learn(load_data(collection_copy), Settings(kernels=(kernel,), seed=3, tol=1e-2))
    model.save(tmp_path / "model")
    shutil.rmtree(collection_copy)
    songs = {f"new {n}": [collection / "audio" / f"{2 * n + k}.wav" for k in (1, 0)] for n in range(12)}
    coordinates = Model.load(tmp_path / "model").place(Sources(list(songs), songs=songs)).coordinates
    expected = model.embedding.coordinates[[model.items.find_index(artist) for artist in ARTISTS]]
    assert np.ptp(expected) > 0
    np.testing.assert_allclose(coordinates, expected, atol=1e-6 * np.ptp(expected))


def test_recommend_returns_acoustically_similar_artists_for_new_artist(run, collection, tmp_path):
    run(
        "solve",
        "--data",
        collection,
        "--kernels",
        "mfcc,chroma,sm",
        "--out",
        tmp_path / "m",
        "--tol",
        0.01,
        "--jobs",
        1,
    )
    write_clip(tmp_path / "new" / "demo.mp3", 100, **get_clip_options(2))
    (tmp_path / "new" / "songs.csv").write_text("path,artist\ndemo.mp3,Newcomer\n")
    result = run("recommend", tmp_path / "m", "Newcomer", "--data", tmp_path / "new", "-k", 3, "--json")
    assert {neighbour["id"] for neighbour in json.loads(result.stdout)["neighbours"]} == {"a2", "a6", "a10"}


def test_sm_ignores_annotations_of_test_artists(collection, collection_copy):
    lines = (collection_copy / "annotations.csv").read_text().splitlines()
    mislabelled_lines = [line.replace("bright", "deep").replace("noise", "pure tone") for line in lines[-4:]]
    (collection_copy / "annotations.csv").write_text("\n".join(lines[:-4] + mislabelled_lines))

    def compute_last_artist_row(data_directory, training_count):
        source = SourceSummaries.from_sources("sm", Sources(ARTISTS, data_directory), KernelOptions())
        return (
            source.select_items(range(training_count))
            .fit(KernelOptions())
            .builder.compute_rows(source.item_summaries[11:])
        )

    assert np.array_equal(compute_last_artist_row(collection_copy, 11), compute_last_artist_row(collection, 11))
    assert not np.allclose(
        compute_last_artist_row(collection_copy, 12), compute_last_artist_row(collection, 12), atol=0.05
    )


def test_evaluate_trains_a_tagger_on_each_folds_training_artists(run, collection, monkeypatch):
    training_artists, fit = [], kernel.WordScorer.fit

    def record_fit(vocabulary, recordings, *arguments, **keywords):
        training_artists.append({int(recording.path.stem) // 2 for recording in recordings})
        return fit(vocabulary, recordings, *arguments, **keywords)

    monkeypatch.setattr(kernel.WordScorer, "fit", record_fit)
    result = run("evaluate", "--data", collection, "--kernels", "sm", "--folds", 4, "--jobs", 1, "--json")
    assert sorted(artist for artists in training_artists for artist in set(range(12)) - artists) == [*range(12)]
    assert len(training_artists) == 4
    assert json.loads(result.stdout)["accuracy"] > 0.8


def test_evaluate_rejects_tagger_trained_on_test_artists(run, collection, tagger_file):
    arguments = ("--data", collection, "--kernels", "sm", "--tagger", tagger_file, "--folds", 4, "--jobs", 1)
    assert "trained on annotations of test artists" in run("evaluate", *arguments, code=1).stderr


def test_pretrained_tagger_is_accepted_for_subset_of_its_artists(collection, tagger_file):
    options = KernelOptions(tagger=tagger_file)
    source = SourceSummaries.from_sources("sm", Sources(ARTISTS, collection), options)
    assert source.select_items(range(5)).fit(options).has_source.tolist() == [True] * 5


def test_sm_requires_tagger_or_annotations(collection_copy):
    (collection_copy / "annotations.csv").unlink()
    with pytest.raises(InputError, match=r"tagger=\.\.\., or add annotations\.csv"):
        fit_builder("sm", collection_copy)


def test_artist_with_only_unreadable_files_lacks_the_source(collection_copy):
    (collection_copy / "audio" / "0.wav").unlink()
    (collection_copy / "audio" / "1.wav").write_text("text")
    with pytest.warns(DataWarning, match="skipped") as recorded_warnings:
        _, summaries = fit_builder("mfcc", collection_copy)
    assert [summary is None for summary in summaries] == [True] + [False] * 11
    assert str(recorded_warnings[-1].message) == "2 of 24 audio files were skipped"
