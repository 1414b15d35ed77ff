"""Kernels, against scikit-learn and closed forms."""

import unicodedata
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import pairwise
from sklearn.preprocessing import StandardScaler

from poe_cvx import DataWarning, InputError, Sources
from poe_cvx.common.terms import count_terms, parse_tag
from poe_cvx.kernels.builder import KernelOptions
from poe_cvx.kernels.fitted import SourceSummaries
from poe_cvx.kernels.text import TagKernel
from poe_cvx.program.kernel_matrix import KernelMatrix

FEATURES = np.random.default_rng(0).random((8, 3))


def fit_kernel(name, ids, data_directory=None, term_counts="raw", **sources):
    options = KernelOptions(term_counts)
    return SourceSummaries.from_sources(name, Sources(list(ids), data_directory, **sources), options).fit(options)


def compute_gram(*arguments, **keywords):
    return fit_kernel(*arguments, **keywords).matrix.to_dense()


def compute_new_rows(kernel, ids, data_directory=None, **sources):
    vectors, _ = kernel.compute_vectors(kernel.builder.summarize_items(Sources(list(ids), data_directory, **sources)))
    return vectors @ kernel.matrix.root.T


def test_bio_kernel_matches_scikit_learn_tfidf_cosine():
    texts = ["rock rock drum", "drum jazz", "jazz soul soul funk", "rock funk"]
    vectoriser = TfidfVectorizer()
    vectors = vectoriser.fit_transform(texts).toarray()
    kernel = fit_kernel("bio", "abcd", bios=dict(zip("abcd", texts, strict=True)))
    assert kernel.matrix.to_dense() == pytest.approx(vectors @ vectors.T)
    expected = vectoriser.transform(["soul rock rock"]) @ vectors.T
    assert compute_new_rows(kernel, "n", bios={"n": "The souls of Rock, and rocking."}) == pytest.approx(expected)


def test_log_term_counts_apply_log1p():
    tags = {"a": {"rock": 9, "jazz": 1}, "b": {"rock": 1, "jazz": 9}}
    high, low = np.log(10), np.log(2)
    assert compute_gram("tag", "ab", tags=tags)[0, 1] == pytest.approx(18 / 82)
    assert compute_gram("tag", "ab", tags=tags, term_counts="log")[0, 1] == pytest.approx(
        2 * high * low / (high**2 + low**2)
    )


def test_spelling_variants_are_merged_with_their_scores_summed():
    tags = {"a": {"hip-hop": 1, "HipHop": 2, "R&B": 1, "r and b": 1}, "b": {"Hip Hop": 3, "rnb": 2}, "c": ["jazz"]}
    assert compute_gram("tag", "abc", tags=tags)[0] == pytest.approx([1, 1, 0])


@pytest.mark.parametrize(
    "group",
    [
        ["vocals", "no vocals"],
        ["Emotion-Happy", "NOT-Emotion-Happy"],
        ["funny", "not funny"],
        ["fiction", "non-fiction"],
        ["drums", "w/o drums"],
        ["like", "don't like"],
        ["C", "C++", "C#", "C\u266d", "F#"],
        ["18", "18+"],
        ["net", ".NET"],
        ["!!!", "***", "*****"],
    ],
)
def test_tags_differing_by_negation_or_symbol_are_orthogonal(group):
    assert compute_gram("tag", group, tags={tag: [tag] for tag in group}) == pytest.approx(np.eye(len(group)))


@pytest.mark.parametrize(
    "group",
    [
        ["drum & bass", "Drum and Bass", "drum'n'bass", "drum-n-bass", "drum+bass", "drumnbass", "drum_n_bass"],
        ["rock & roll", "rock\u2019n\u2019roll", "rock 'n' roll", "rock'n roll", "rock\xb4n\xb4roll", "rock n'roll"],
        ["r&b", "r'n'b", "R & B", "rnb", "r-n-b", "r&amp;b"],
        ["no vocals", "non-vocal", "without vocals", "NO_VOCALS"],
        ["no vocals, piano", "piano without vocals", "piano (no vocals)"],
        ["symphony no. 5", "symphony 5"],
        ["C#", "c\u266f"],
        ["C & C++", "c/c++"],
        ["#rock", "rock", "rock!"],
    ],
)
def test_spelling_variants_have_cosine_one(group):
    assert compute_gram("tag", group, tags={tag: [tag] for tag in group}) == pytest.approx(1)


def test_plain_terms_drop_tag_modifiers():
    options, sources = KernelOptions(plain_terms=True), Sources("ab", tags={"a": ["no vocals"], "b": ["C++"]})
    assert SourceSummaries.from_sources("tag", sources, options).fit(options).builder.to_dict()["terms"] == [
        "c",
        "vocal",
    ]


def test_plain_terms_option_survives_serialization():
    options, sources = KernelOptions(plain_terms=True), Sources("ab", tags={"a": ["no vocals"], "b": ["C++"]})
    restored = TagKernel("tag", KernelOptions())
    restored.load_dict(SourceSummaries.from_sources("tag", sources, options).fit(options).builder.to_dict())
    assert restored.compute_rows(restored.summarize_items(sources)) == pytest.approx(np.eye(2))


def test_stemmer_is_compatible_with_saved_models():
    # Snowball 2.2 and 3.0 each stem some of these in another way.
    assert list(count_terms("international added university organic")) == ["internat", "add", "universiti", "organic"]


def test_only_the_top_100_tags_are_used():
    tags = {"a": {f"t{rank}": 200 - rank for rank in range(101)}, "b": ["t99"], "c": ["t100"]}
    assert (compute_gram("tag", "abc", tags=tags)[0] > 1e-9).tolist() == [True, True, False]


def test_short_or_non_latin_tags_have_distinct_terms():
    terms = [parse_tag(tag)[1] for tag in ("r&b", "j-pop", "pop", "80s", "90s", "ロック", "рок", "हिन्दी")]
    assert all(len(term_list) >= 1 for term_list in terms)
    assert len(set(terms)) == len(terms)


def test_text_without_spaces_matches_its_substring():
    assert set(count_terms("東京の音楽")) & set(count_terms("音楽"))


def test_one_character_terms_are_retained():
    assert compute_gram("tag", "ab", tags={"a": ["1 2"], "b": ["3 4"]}) == pytest.approx(np.eye(2))


def test_unicode_normalization_forms_are_one_term():
    tags = {"a": ["forró"], "b": [unicodedata.normalize("NFD", "forró")], "c": ["1 2"]}
    assert compute_gram("tag", "abc", tags=tags) == pytest.approx(np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]]))


def test_empty_vocabulary_error_names_the_file(make_folder):
    with pytest.raises(InputError, match=r"bios\.csv has no usable data"):
        fit_kernel("bio", "ab", make_folder(bios="id,text\na,the and of\nb,...\n"))


def test_cf_is_the_cosine_between_sets_of_listeners(make_folder):
    data_directory = make_folder(listeners="id,user,count\na,u,900\na,v,1\na,v,1\nb,v,5\nb,w,1\nb,x,1\nb,u,0\n")
    assert compute_gram("cf", "ab", data_directory)[0, 1] == pytest.approx(1 / np.sqrt(2 * 3))


def test_item_without_source_gets_the_mean_kernel_row():
    kernel = fit_kernel("tag", "abcd", tags={"a": ["rock"], "b": ["rock", "pop"], "c": ["jazz"]})
    dense = kernel.matrix.to_dense()
    assert kernel.has_source.tolist() == [True, True, True, False]
    assert dense[3] == pytest.approx(dense[:3].mean(axis=0))
    assert compute_new_rows(kernel, "n", tags={"n": ["unheard"]})[0] == pytest.approx(dense[3])


def compute_reference_kernel(kind, new, training):
    if kind == "linear":
        return (new - training.mean(axis=0)) @ (training - training.mean(axis=0)).T / training.var(axis=0).sum()
    if kind == "rbf":
        return pairwise.rbf_kernel(new, training, 1 / pairwise.euclidean_distances(training, squared=True).mean())
    if kind == "chi2":
        return pairwise.chi2_kernel(new, training, -1 / pairwise.additive_chi2_kernel(training).mean())
    return pairwise.cosine_similarity(new, training)


@pytest.mark.parametrize("scale", [1, 1e-9, 1e6])
@pytest.mark.parametrize("kind", ["linear", "cosine", "rbf", "chi2"])
def test_feature_kernels_match_scikit_learn_at_any_scale(kind, scale):
    training, new = FEATURES[:6], FEATURES[6:]
    kernel = fit_kernel(f"f:{kind}", "abcdef", features={"f": training * scale})
    assert kernel.matrix.to_dense() == pytest.approx(compute_reference_kernel(kind, training, training))
    assert compute_new_rows(kernel, "mn", features={"f": new * scale}) == pytest.approx(
        compute_reference_kernel(kind, new, training)
    )


def test_a_constant_feature_column_changes_no_distance():
    padded = np.column_stack([FEATURES, np.full(8, 1e9 / 3)])
    assert compute_gram("f", "abcdefgh", features={"f": padded}) == pytest.approx(
        compute_reference_kernel("linear", FEATURES, FEATURES)
    )
    assert not compute_gram("f", "abcdefgh", features={"f": padded[:, 3:]}).any()


def test_new_items_feature_columns_are_matched_by_name(make_folder):
    kernel = fit_kernel("f", "abc", make_folder(features__f="id,x,y\na,1,5\nb,2,0\nc,4,1\n"))
    rows = compute_new_rows(kernel, "n", make_folder(features__f="Y,id,x\n5,n,1\n"))
    assert rows[0] == pytest.approx(kernel.matrix.to_dense()[0])


def test_precomputed_kernel_is_matched_by_id(make_folder):
    data_directory = make_folder(kernels__k="id,c,a,b\nb,2,1,5\nc,6,0,2\na,0,4,1\n")
    assert compute_gram("k", "abc", data_directory) == pytest.approx(np.array([[4, 1, 0], [1, 5, 2], [0, 2, 6]]))


def test_indefinite_kernel_is_clipped_consistently_for_new_items():
    precomputed = np.array([[1, 0.9, 0.1], [0.9, 1, 0.9], [0.1, 0.9, 1]])
    with pytest.warns(DataWarning, match=r"kernel mine is indefinite \(least eigenvalue -0.22\)"):
        kernel = fit_kernel("mine", "abc", kernels={"mine": precomputed})
    assert np.linalg.eigvalsh(kernel.matrix.to_dense()) == pytest.approx(np.linalg.eigvalsh(precomputed).clip(0))
    assert compute_new_rows(kernel, "xyz", kernels={"mine": precomputed}) == pytest.approx(kernel.matrix.to_dense())


def test_roundoff_negative_eigenvalues_are_clipped_without_warning():
    with warnings.catch_warnings(action="error"):
        assert KernelMatrix.from_gram(np.ones((4, 4)) - 1e-9 * np.eye(4), "k").root.shape == (4, 1)


@pytest.mark.parametrize(
    ("files", "options", "code", "message"),
    [
        ({"features__f": "id,x\na,1\nb,inf\nc,2\n"}, [], 1, "f.csv, row 3: column 'x' is 'inf'"),
        ({"features__f": "id,x,y\na,1,2\nb,3,\n"}, [], 1, "f.csv, row 3: column 'y' is empty"),
        ({"kernels__k": "id,a,b\na,1,inf\nb,0,1\n"}, [], 1, "k.csv, row 2: column 'b' is 'inf'"),
        ({"kernels__k": "id,a,b\na,1,0.5\nb,0,1\n"}, [], 1, "kernel k is not symmetric"),
        ({"kernels__k": "id,a,b,c\na,0,1,3\nb,1,0,2\nc,3,2,0\n"}, [], 1, "turn distances d into similarities"),
        ({}, ["--beta", "nan"], 2, "--beta"),
        ({}, ["--gamma", "inf"], 2, "--gamma"),
        ({}, ["--tol", "nan"], 2, "--tol"),
        ({}, ["--kernels", "tags"], 1, "did you mean tag?"),
        ({}, ["--kernels", "bio"], 1, "kernel bio needs bios.csv"),
    ],
)
def test_solve_rejects_invalid_input_by_name(run, make_folder, files, options, code, message):
    data_directory = make_folder(triplets="anchor,closer,farther\na,b,c\n", **files)
    assert message in run("solve", "--data", data_directory, "--out", data_directory / "m", *options, code=code).stderr
    assert not (data_directory / "m").exists()


@given(st.integers(2, 12), st.integers(0, 14))
def test_the_spectrum_is_that_of_the_centred_kernel(n, rank):
    root = np.random.default_rng(n).normal(size=(n, rank)) if rank else np.eye(n)
    values, vectors = KernelMatrix(root).spectrum
    centring = np.eye(n) - 1 / n
    assert (vectors * values) @ vectors.T == pytest.approx(centring @ root @ root.T @ centring)
    assert vectors.T @ vectors == pytest.approx(np.eye(min(n - 1, rank or n)))


def test_columns_in_different_units_are_standardized():
    features = {"f": np.column_stack([FEATURES * [1, 1e7, 1e-3], np.full(8, 5.0)])}
    kernel, standardized = (
        fit_kernel("f:zscore", "abcdefgh", features=features),
        StandardScaler().fit_transform(FEATURES),
    )
    assert kernel.matrix.to_dense() == pytest.approx(standardized @ standardized.T / 3)
    assert fit_kernel("f", "abcdefgh", features=features).matrix.to_dense() == pytest.approx(
        standardized @ standardized.T / 3
    )
    assert compute_new_rows(kernel, "xy", features={"f": features["f"][:2]}) == pytest.approx(
        standardized[:2] @ standardized.T / 3
    )
