"""Square matrices as pandas, R and MATLAB save them: their labels, their direction and their zeros."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poe_cvx import InputError, load_data
from poe_cvx.data.pair_matrix import compute_transitivity

pytestmark = pytest.mark.filterwarnings("ignore::poe_cvx.DataWarning")
IDS = ["2Pac", "Sigur Rós", "blur", "AC/DC", *(f"band{letter}" for letter in "zyxwvutsrq")]
NUMBERS = [str(index) for index in range(len(IDS) + 1)]


def make_distances(seed=0):
    points = np.random.default_rng(seed).normal(size=(len(IDS), 2))
    return np.linalg.norm(points[:, None] - points, axis=2).round(3)


def format_matrix(values, header=("", *IDS), labels=IDS, separator=","):
    rows = [["" if np.isnan(value) else f"{value:g}" for value in row] for row in values]
    rows = [[label, *row] for label, row in zip(labels, rows, strict=True)] if labels else rows
    return "".join(separator.join(row) + "\n" for row in [header] * bool(header) + rows)


def read_triplets(data_directory):
    data = load_data(data_directory)
    return {tuple(data.ids[item] for item in row[[0, 1, 3]]) for row in data.comparisons.pairs}


def list_triplets(distances, ids=IDS):
    triples = itertools.permutations(range(len(ids)), 3)
    return {(ids[a], ids[b], ids[c]) for a, b, c in triples if distances[a, b] < distances[a, c]}


@pytest.mark.parametrize(
    ("header", "labels", "expected_ids"),
    [
        pytest.param(["", *IDS], IDS, IDS, id="both"),
        pytest.param(IDS, None, IDS, id="pandas index=False"),
        pytest.param(None, IDS, IDS, id="pandas header=False"),
        pytest.param(["", *IDS], NUMBERS[:-1], IDS, id="pandas default index"),
        pytest.param(["", *NUMBERS[:-1]], IDS, IDS, id="pandas default columns"),
        pytest.param(["", *NUMBERS[:-1]], NUMBERS[:-1], NUMBERS[:-1], id="pandas defaults"),
        pytest.param(NUMBERS[:-1], None, NUMBERS[:-1], id="pandas default columns only"),
        pytest.param(IDS, IDS, IDS, id="R write.table"),
        pytest.param(["", "X2Pac", "Sigur.Rós", "blur", "AC.DC", *IDS[4:]], IDS, IDS, id="R make.names"),
        pytest.param(["", *(f"V{number}" for number in NUMBERS[1:])], NUMBERS[1:], NUMBERS[1:], id="R defaults"),
        pytest.param(["Row", *(f"D{number}" for number in NUMBERS[1:])], IDS, IDS, id="MATLAB row names"),
        pytest.param([f"Var{number}" for number in NUMBERS[1:]], None, NUMBERS[1:], id="MATLAB writetable"),
        pytest.param(None, None, NUMBERS[1:], id="MATLAB writematrix"),
    ],
)
@pytest.mark.parametrize("title", ["", "Study 2, pilot\n\n"])
def test_matrix_labels_give_true_triplets(make_folder, header, labels, expected_ids, title):
    text = title + format_matrix(make_distances(), header, labels)
    assert read_triplets(make_folder(dissimilarities=text)) == list_triplets(make_distances(), expected_ids)


def test_reordered_columns_without_row_labels_are_rejected(make_folder):
    with pytest.raises(InputError, match="different orders"):
        load_data(make_folder(dissimilarities=format_matrix(make_distances()[:, ::-1], IDS[::-1], None)))


def test_text_in_first_column_of_values_is_rejected_at_its_cell(make_folder):
    with pytest.raises(InputError, match="row 3: column 'w' is '#DIV/0!'"):
        load_data(make_folder(dissimilarities="w,x,y,z\n0,1,2,3\n#DIV/0!,0,4,5\n2,4,0,6\n3,5,6,0\n"))


def test_default_labels_follow_items_csv(make_folder):
    text = format_matrix(make_distances(), ["", *NUMBERS[:-1]], NUMBERS[:-1])
    data_directory = make_folder(dissimilarities=text, items="\n".join(["id", *IDS]))
    assert read_triplets(data_directory) == list_triplets(make_distances())


def test_labeled_triangle_needs_no_diagonal(make_folder):
    assert read_triplets(make_folder(dissimilarities=",x,y\ny,1,\nz,2,3\n")) == {
        tuple("xyz"),
        tuple("yxz"),
        tuple("zxy"),
    }


@pytest.mark.parametrize("diagonal", [0, np.nan])
def test_distances_named_similarities_are_rejected(make_folder, diagonal):
    distances = make_distances()
    np.fill_diagonal(distances, diagonal)
    with pytest.raises(InputError, match=r"distances.*name it dissimilarities\.csv"):
        load_data(make_folder(similarities=format_matrix(distances)))


@pytest.fixture
def similarities_text():
    """Similarities with a zero diagonal, which therefore does not show their direction."""
    return format_matrix((10 - make_distances()) * (1 - np.eye(len(IDS))))


def test_similarities_named_dissimilarities_are_rejected(make_folder, similarities_text):
    with pytest.raises(InputError, match=r"name it similarities\.csv"):
        load_data(make_folder(dissimilarities=similarities_text))


@pytest.mark.parametrize("name", ["similarity_no_distractors", "matrix"])
def test_direction_does_not_follow_part_of_a_word(make_folder, similarities_text, name):
    assert read_triplets(make_folder(**{name: similarities_text}) / f"{name}.csv") == list_triplets(make_distances())


@given(st.integers(0, 1000))
def test_zeros_for_unrated_pairs_are_rejected(make_folder, seed):
    is_unrated = np.triu(np.random.default_rng(seed).random((len(IDS),) * 2) < 0.3)
    with pytest.raises(InputError, match="are 0, which does not fit"):
        load_data(make_folder(dissimilarities=format_matrix(make_distances(seed) * ~(is_unrated | is_unrated.T))))


@given(st.integers(0, 1000))
def test_zero_as_lowest_rating_is_used(make_folder, seed):
    ratings = np.floor(make_distances(seed) * 1.5)
    assert read_triplets(make_folder(dissimilarities=format_matrix(ratings))) == list_triplets(ratings)


def test_transitivity_of_noise_is_standard_normal():
    noise = np.random.default_rng(0).exponential(size=(300, 20, 20))
    z_scores = [compute_transitivity(values + values.T + np.diag([np.nan] * 20)) for values in noise]
    assert (np.mean(z_scores), np.std(z_scores)) == pytest.approx((0, 1), abs=0.3)
