"""Tables about items whose id column has another heading, and cells that hold several tags."""

import pytest

from poe_cvx import DataWarning, InputError, load_data
from poe_cvx.common.terms import parse_tag
from poe_cvx.data.item_index import ItemIndex

TRIPLETS = "anchor,closer,farther\n1,2,5\n"


def read_features(data_directory):
    headings, rows, _ = load_data(data_directory).sources.read_source("features/f")
    return headings, [row.tolist() for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        ",movieId,pace\n0,5,50\n1,1,10\n2,2,20\n",
        "movieId,pace\n5,50\n1,10\n2,20\n",
        "movieId;pace\n5;50,0\n1;10,0\n2;20,0\n",
        "film,pace\n5,50\n1,10\n2,20\n",
        '"","movie_id","pace"\n"1",5,50\n"2",1,10\n"3",2,20\n',
    ],
)
def test_id_column_is_the_one_that_names_the_items(make_folder, text):
    assert read_features(make_folder(triplets=TRIPLETS, features__f=text)) == (["pace"], [[10], [20], [50]])


def test_two_columns_that_name_the_items_are_rejected(make_folder):
    data_directory = make_folder(
        triplets="anchor,closer,farther\n0,1,2\n", features__f=",movieId,f\n0,2,7\n1,0,8\n2,1,9\n"
    )
    with pytest.raises(InputError, match="could be 'movieId' or the row names"):
        read_features(data_directory)


def test_text_column_with_one_number_is_ignored(make_folder):
    data_directory = make_folder(triplets=TRIPLETS, features__f="id,title,pace\n1,Up,10\n2,1917,20\n5,Her,50\n")
    with pytest.warns(DataWarning, match="ignored.*'title'"):
        assert read_features(data_directory) == (["pace"], [[10], [20], [50]])


@pytest.mark.parametrize("marker", ["NA", "NaN", "n/a", "#N/A"])
def test_missing_value_marker_is_an_empty_cell(make_folder, marker):
    sources = load_data(make_folder(triplets=TRIPLETS, features__f=f"id,pace\n1,10\n2,{marker}\n5,50\n")).sources
    assert [row is None for row in sources.read_source("features/f").rows] == [False, True, False]


def test_numeric_column_with_one_typo_is_rejected_at_its_row(make_folder):
    with pytest.raises(InputError, match="row 3: column 'pace' is '2o'"):
        read_features(make_folder(triplets=TRIPLETS, features__f="id,pace\n1,10\n2,2o\n5,50\n"))


def test_movielens_files_are_keyed_by_movie_id(make_folder):
    items, tags = "movieId,title\n1,Up\n2,Her\n5,Heat\n", "userId,movieId,tag\n1,5,crime\n2,5,long\n"
    sources = load_data(make_folder(triplets=TRIPLETS, items=items, tags=tags)).sources
    assert sources.read_source("tags") == {"5": [("crime", 1), ("long", 1)]}
    assert set(sources.read_source_ids("tags")) == {"5"}


@pytest.mark.parametrize("cell", ["non-fiction|war", '"non-fiction, war"', "\"['non-fiction', 'war']\""])
def test_list_of_tags_is_split(make_folder, cell):
    sources = load_data(make_folder(triplets=TRIPLETS, tags=f"id,tags\n1,{cell}\n")).sources
    assert sources.read_source("tags") == {"1": [("non-fiction", 1), ("war", 1)]}


def test_negation_ends_at_a_pipe():
    assert parse_tag("non-fiction|war")[1] == ("not fiction", "war")


@pytest.mark.parametrize(
    ("ids", "labels", "expected"),
    [
        (["1", "2"], ["img/2.png"], {"img/2.png": 1}),
        (["1.png", "2.png"], ["2", "img/1.png"], {"2": 1, "img/1.png": 0}),
        (["1.png"], ["1.mp3"], {}),
        (["1"], ["cats/1.png", "dogs/1.png"], {}),
        (["1.png", "1.jpg"], ["1"], {}),
    ],
)
def test_filename_matches_only_an_unambiguous_id(ids, labels, expected):
    assert ItemIndex(ids).match_labels(labels) == expected
