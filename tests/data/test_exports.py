"""Comparisons and features in the formats that other tools export. All of the data is synthetic."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poe_cvx import DataWarning, InputError, import_comparisons, learn, load_data
from poe_cvx.tagger.annotations import read_annotations

pytestmark = pytest.mark.filterwarnings("ignore::poe_cvx.DataWarning")
TRIPLETS = "anchor,closer,farther\nx,y,z\n"


def format_comparisons(data):
    return " ".join("".join(data.ids[item] for item in row) for row in data.comparisons.pairs)


@pytest.mark.parametrize(
    ("layout", "text", "expected", "dropped"),
    [
        ("salmon", "head,left,right,winner,loser,puid,response_time\nx,y,z,z,y,u,1\n", "xzxy", 0),
        ("NEXT", "Participant.ID,Center,Left,Right,Answer\np,x,y,z,z\np,x,y,z,y\n", "xzxy xyxz", 0),
        ("THINGS", "image1\timage2\timage3\tchoice\tsubject_id\n3\t1\t2\t1\ts\n", "1213 2123", 0),
        ("MLDS", "resp,S1,S2,S3,S4\n0,1,2,3,4\n1,1,2,3,5\n", "3412 1235", 0),
        ("MLDS triads", "resp,S1,S2,S3\n1,1,2,3\n0,1,2,4\n", "2123 2421", 0),
        ("two pairs and an answer", "Response,a,b,c,d\n0,1,2,3,4\n1,1,2,3,5\n", "3412 1235", 0),
        ("jsPsych", 'trial_type,stimulus,response,choices\nk,+,null,\nb,x,1,"[""y"",""z""]"\n', "xzxy", 1),
        ("two options and an answer", "Input.ref,Input.A,Input.B,Answer.r\nx,y,z,B\nx,y,z,same\nx,y,z,\n", "xzxy", 2),
        ("two options and an answer", "target,left,right,key_resp.keys\n,,,space\nx,y,z,left\n", "xyxz", 1),
        ("three options and an answer", "anchor,a,b,c,choice\nw,x,y,z,3\n", "wzwx wzwy", 0),
        ("three items and the odd one", "item1,item2,item3,odd\nx,y,z,x\n", "yzyx zyzx", 0),
        ("votes for two options", "anchor,a,b,votes_a,votes_b\nx,y,z,0,2\nx,y,w,0,0\n", "xzxy", 1),
        ("triplets", '"anchor","closer","farther"\n"x",NA,"z"\n"x","NA","z"\n', "xNAxz", 1),
        ("triplets", 'anchor,closer,farther\nA,B,C\n"{""ImportId"":1}",{},{}\nx,y,z\n', "xyxz", 2),
        ("triplets", "ResponseId,anchor,closer,farther\nResponse ID,A,B,C\nR,x,y,z\n", "xyxz", 1),
        ("two options and an answer", "ref,left,right,choice\nx,y,z,ArrowRight\nx,y,z,['left']\n", "xzxy xyxz", 0),
        ("two options and an answer", "ref,a,b,choice\nx,y,z,a\nx,y,z,s\nx,y,z,b\n", "xyxz xzxy", 1),
        ("triplets", "anchor,closer,farther,label,response_time\nx,y,z,rock,1.5\ny,x,z,pop,2\n", "xyxz yxyz", 0),
        ("quadruplets", "a,b,c,d,session\nw,x,y,z,1\nw,y,x,z,2\n", "wxyz wyxz", 0),
        (
            "jsPsych",
            'trial_type;stimulus;response;choices\nb;Consent?;0;["Yes","No"]\nb;x;1;["y","z"]\nb;y;0;["x","z"]\n',
            "xzxy yxyz",
            1,
        ),
        (
            "jsPsych",
            'trial_type;stimulus;response;choices\nb;u;0;["v","w"]\nb;x;1;["y","z"]\nb;y;0;["x","z"]\n',
            "uvuw xzxy yxyz",
            0,
        ),
        ("odd one out", "a,b,odd\n0 1 2\n", "0102 1012", 0),
        ("similarities", "sound1,sound2,similarity\nx,y,9\ny,x,1\nx,z,4\ny,z,\n", "xyxz", 1),
        ("triplets", "anchor,closer,farther\n-M-,y,z\n", "-M-y-M-z", 0),
    ],
)
def test_export_gives_same_comparisons_whether_loaded_or_imported(
    run_json, make_folder, layout, text, expected, dropped
):
    data_directory = make_folder(export=text)
    summary = run_json("import", data_directory / "export.csv", data_directory / "new")
    assert (summary["layout"], summary["dropped"], summary["used"]) == (layout, dropped, summary["rows"] - dropped)
    assert (
        format_comparisons(load_data(data_directory / "export.csv"))
        == format_comparisons(load_data(data_directory / "new"))
        == expected
    )


@pytest.fixture
def import_command(make_folder):
    """The arguments that import raw.csv, whose answers are the keys f and j, into its own directory."""
    data_directory = make_folder(raw="who,Q,L,R,key\np,blur,slayer,oasis,j\np,blur,pulp,oasis,\n")
    return "import", data_directory / "raw.csv", data_directory, "--columns", "anchor=q,a=L,b=R,answer=key,judge=who"


def test_import_rejects_unknown_answer_codes(run, import_command):
    assert "row 2: column 'key' is 'j'" in run(*import_command, code=1).stderr


def test_import_reports_the_converted_comparisons(run, import_command):
    output = run(*import_command, "--answers", "f,j").stdout
    assert "blur is more like oasis than like slayer" in output
    assert "Used 1 of 2 rows" in output
    data_directory = import_command[2]
    assert (data_directory / "triplets.csv").read_text() == "anchor,closer,farther,judge\nblur,oasis,slayer,p\n"


def test_import_does_not_overwrite_existing_file(run, import_command):
    run(*import_command, "--answers", "f,j")
    assert "exists" in run(*import_command, "--answers", "j,f", code=1).stderr


def test_headerless_file_is_imported_by_column_number(make_folder):
    data_directory = make_folder(raw="0 1 2 \n3 1 0 \n")
    np.save(data_directory / "raw.npy", [[0, 1, 2], [3, 1, 0]])
    for name in ("raw.csv", "raw.npy"):
        import_comparisons(data_directory / name, data_directory / name[4:], {"a": "1", "b": "2", "odd": "3"})
        assert format_comparisons(load_data(data_directory / name[4:])) == "0102 1012 3130 1310"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"triplets": "anchor,closer,farther,response\nx,y,z,0\n"}, "'response' could be the answer"),
        ({"triplets": "anchor,closer,farther,weight,votes\nx,y,z,1,5\n"}, "'votes' could be a weight"),
        ({"triplets": "anchor,closer,farther,label\nx,y,z,1\ny,x,z,-1\n"}, "'label' could be the answer"),
        ({"triplets": "anchor,closer,farther,user_pick\nx,y,z,y\ny,x,z,z\n"}, "'user_pick' could be the answer"),
        ({"triplets": "anchor,closer,farther,n\nx,y,z,7\n"}, "'n' could be a weight"),
        ({"quadruplets": "a,b,c,d,Decision\nw,x,y,z,f\nw,y,x,z,j\n"}, "'Decision' could be the answer"),
        ({"quadruplets": "a,b,c,d,Antwort\nw,x,y,z,0\nw,y,x,z,1\n"}, r"'Antwort'.*import_comparisons\(columns="),
        ({"triplets": "ref,left,right,response\nx,y,z,s\ny,x,z,l\n"}, r"row 2: .* is 's'.*answers=\['1', '2'\]"),
        ({"triplets": "ref,a,b,Answer.right.on\nx,y,z,true\ny,x,z,false\n"}, "matches no option"),
        ({"triplets": "StartDate,ResponseId,Q1\nStart Date,Response ID,Like x?\n1,R,y\n"}, "column for each question"),
        ({"triplets": "anchor,a,b,answer\nx,y,z,1\n"}, "may be 0-based, 1-based or ids"),
        ({"triplets": "anchor,a,b,answer\nx,y,z,y\nx,y,z,z\nx,y,z,w\n"}, "row 4: column 'answer' is 'w'"),
        ({"triplets": "anchor,closer,farther\n1,2,3\n", "items": "id\n0\n1\n2\n"}, "off by one"),
        ({"dissimilarities": "1\n2 4\n3 5 6\n"}, "triangle with its diagonal"),
        ({"dissimilarities": "0 1 2\n0 4\n0\n"}, "triangle with its diagonal"),
        (
            {"dissimilarities": ",x,y,w\nx,0,1,2\ny,1,0,3\nz,2,3,0\n"},
            "row 4: the row label 'z' differs from the heading 'w'",
        ),
        ({"triplets": "a,b,rating\nx,y,1\n"}, "similarity or dissimilarity"),
        ({"dissimilarities": ",x,y,z\nx,9,1,2\ny,1,9,3\nz,2,3,9\n"}, "name it similarities.csv"),
    ],
)
def test_ambiguous_comparison_file_is_rejected(make_folder, files, message):
    with pytest.raises(InputError, match=message):
        load_data(make_folder(**files))


def test_command_errors_format_parameters_as_options(run, make_folder):
    data_directory = make_folder(keys="ref,left,right,response\nx,y,z,f\n", other="p,q,r\nx,y,z\n")
    error = run("audit", "--data", data_directory / "keys.csv", code=1).stderr
    assert error.endswith("as in `poe-cvx import FILE DIR --answers 1,2`\n")
    assert "`poe-cvx import FILE DIR --columns" in run("audit", "--data", data_directory / "other.csv", code=1).stderr


def test_heading_aliases_are_recognized(make_folder):
    triplets = "anchor,closer,farther,n_judges,participant_code\nx,y,z,7,p\n"
    data = load_data(make_folder(triplets=triplets, tags="id,tag,relevance\nx,pop,0.25\n"))
    assert (data.comparisons.weights.tolist(), data.survey.judge_names) == ([7], ("p",))
    assert data.sources.read_source("tags") == {"x": [("pop", 0.25)]}


def test_missing_value_marker_used_as_id_warns(make_folder):
    with pytest.warns(DataWarning, match="#N/A counts as an item"):
        load_data(make_folder(triplets=f"{TRIPLETS}x,#N/A,y\n"))


def test_misnamed_features_directory_warns(make_folder):
    data_directory = make_folder(triplets=TRIPLETS)
    (data_directory / "feature").mkdir()
    with pytest.warns(DataWarning, match="name it features"):
        load_data(data_directory)


def test_vote_counts_become_weights(make_folder):
    header = "clip1_id,clip2_id,clip3_id,clip1_numvotes,clip2_numvotes,clip3_numvotes"
    data_directory = make_folder(responses=f"{header}\nx,y,z,1,0,8\n", tags="id,tag,weight\nx,pop,30\n")
    data = load_data(data_directory)
    assert (format_comparisons(data), data.comparisons.weights.tolist()) == ("yzyx zyzx xyxz yxyz", [1, 1, 8, 8])
    assert data.sources.read_source("tags") == {"x": [("pop", 30)]}


@given(st.lists(st.integers(1, 4), min_size=10, max_size=10), st.sampled_from(["full", "lower", "upper", "bare"]))
def test_dissimilarity_matrix_gives_every_implied_comparison(make_folder, ratings, matrix_form):
    upper = np.zeros((5, 5), int)
    upper[np.triu_indices(5, 1)] = [*ratings[:-1], 5]
    full = upper + upper.T
    rows = {"lower": [row[: index + 1] for index, row in enumerate(full)], "upper": upper}.get(matrix_form, full)
    lines = [" ".join(map(str, row)) for row in rows]
    if matrix_form != "bare":
        lines = [",1,2,3,4,5", *(f"{index},{line.replace(' ', ',')}" for index, line in enumerate(lines, 1))]
    triples = [(a, b, c) for a, b, c in itertools.permutations(range(5), 3) if full[a, b] < full[a, c]]
    expected = [f"{a + 1}{b + 1}{a + 1}{c + 1}" for a, b, c in triples]
    assert sorted(format_comparisons(load_data(make_folder(dissimilarities="\n".join(lines)))).split()) == expected


@pytest.mark.parametrize(
    "text",
    [
        "0 1 2 3\n1 0 4 5\n2 4 0 6\n3 5 6 0\n",
        "NaN,1,2,3\n1,NaN,4,5\n2,4,NaN,6\n3,5,6,NaN\n",
        "0\n1 0\n2 4 0\n3 5 6 0\n",
        ",a,b,c,d\na,0,1,2,3\nb,1,0,4,5\nc,2,4,0,6\nd,3,5,6,0\n",
        "sound,X,W,Y,Z\nw,1,0,2,3\nx,0,1,4,5\ny,4,2,0,6\nz,5,3,6,0\n",
    ],
)
def test_matrix_labels_do_not_change_comparisons(make_folder, text):
    pairs = load_data(make_folder(dissimilarities=text)).comparisons.pairs
    expected = [(a, b, a, c) for a, b, c in itertools.permutations(range(4), 3) if b < c]
    assert sorted(map(tuple, pairs.tolist())) == expected


def test_ratings_are_compared_only_within_a_judge(make_folder):
    assert (
        format_comparisons(load_data(make_folder(dissimilarities="a,b,distance,rater\nx,y,1,p\nx,z,2,p\nx,w,9,q\n")))
        == "xyxz"
    )


@pytest.mark.parametrize(
    "text",
    [
        "Unnamed: 0,id,f,g\n0,z,5,6\n1,x,1,2\n2,y,3,4\n",
        "index,id,f,g\n0,z,5,6\n1,x,1,2\n2,y,3,4\n",
        '"","f","g"\n"z",5,6\n"x",1,2\n"y",3,4\n',
        "f g\nz 5 6\nx 1 2\ny 3 4\n",
    ],
)
def test_index_column_is_not_read_as_feature(make_folder, text):
    headings, rows, _ = load_data(make_folder(triplets=TRIPLETS, features__f=text)).sources.read_source("features/f")
    assert (headings, np.array(rows).tolist()) == (["f", "g"], [[1, 2], [3, 4], [5, 6]])


@pytest.fixture
def npy_directory(make_folder):
    """A data directory with features/f.npy and kernels/k.npy."""
    data_directory = make_folder(triplets=TRIPLETS, items="id\nz\ny\nx\n")
    for kind in ("features", "kernels"):
        (data_directory / kind).mkdir()
        np.save(data_directory / kind / f"{kind[0]}.npy", np.diag([1, 2, 3]))
    return data_directory


def test_npy_rows_follow_items_csv(run, npy_directory):
    assert load_data(npy_directory).sources.read_source("kernels/k").headings == ["z", "y", "x"]
    run("solve", "--data", npy_directory)


def test_second_file_for_one_source_warns(npy_directory):
    (npy_directory / "triplets.xlsx").touch()
    with pytest.warns(DataWarning, match=r"triplets\.xlsx is not read"):
        load_data(npy_directory)


def test_npy_source_without_items_csv_is_rejected(run, npy_directory):
    (npy_directory / "items.csv").unlink()
    assert "has no ids" in run("solve", "--data", npy_directory, code=1).stderr


def test_feature_file_of_unsupported_format_is_rejected(run, npy_directory):
    (npy_directory / "features" / "g.mat").touch()
    assert "g.mat has an unsupported format" in run("solve", "--data", npy_directory, code=1).stderr


@pytest.mark.parametrize(
    "text",
    [
        "clip_id,calm,soft,mp3_path\n1,1,0,a.mp3\n2,1,1,b.mp3\n",
        "TRACK_ID\tPATH\tTAGS\n1\ta.mp3\tcalm\n2\tb.mp3\tcalm\tsoft\n",
    ],
)
@pytest.mark.parametrize("songs", [["1", "2"], ["a.mp3", "b.mp3"]])
def test_annotation_layouts_give_same_labels(make_folder, text, songs):
    labels = read_annotations(make_folder(annotations=text), songs)
    assert (labels.vocabulary.words, labels.weights.tolist()) == (("calm", "soft"), [[1, 0], [1, 1]])


@pytest.mark.parametrize("case", ["response-column/as-saved", "response-column/renamed", "vote-counts/as-saved"])
def test_shared_cases_match_ground_truth(shared, case):
    data_directory = shared.parent / "cases" / "tables" / case
    data, truth = load_data(data_directory), load_data(data_directory.parent / "truth.csv")
    weights, rows = data.comparisons.weights, np.array(format_comparisons(data).split())
    triples = np.array(["".join(sorted(set(row))) if "vote" in case else row for row in rows])
    majority = [weight == weights[triples == triple].max() for weight, triple in zip(weights, triples, strict=True)]
    assert set(rows[majority]) == set(format_comparisons(truth).split())


def test_fitted_feature_column_is_not_treated_as_index(make_folder):
    data_directory = make_folder(triplets=f"{TRIPLETS}z,y,x\n")
    (data_directory / "features").mkdir()
    (data_directory / "features/f.csv").write_text("id,index,size\nx,0,5\ny,3,6\nz,9,4\n")
    model = learn(load_data(data_directory))
    (data_directory / "features/f.csv").write_text("id,index,size\nnew,0,5\n")
    assert model.place_folder(data_directory).coordinates[0] == pytest.approx(model.embedding.coordinates[0])
