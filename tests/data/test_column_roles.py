"""Inference of column roles from headings and cells, on simulated trials whose true answers are known."""

import csv
import json
import re
import shlex

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poe_cvx import DataWarning, InputError, import_comparisons, load_data

pytestmark = pytest.mark.filterwarnings("ignore::poe_cvx.DataWarning")
NAMES = [f"p{index}.png" for index in range(1, 13)]
NUMBERS = [str(index) for index in range(1, 13)]


def simulate_trials(option_count, ids=NAMES, seed=0, trial_count=60):
    """Return (anchor, options as shown, options from closest to farthest) for items at random points on a line."""
    rng = np.random.default_rng(seed)
    position = dict(zip(ids, rng.normal(size=len(ids)), strict=True))
    draws = (rng.choice(ids, option_count + 1, replace=False).tolist() for _ in range(trial_count))
    return [
        (anchor, options, sorted(options, key=lambda item: abs(position[item] - position[anchor])))
        for anchor, *options in draws
    ]


def write_rows(directory, header, rows, name="trials.csv"):
    with (directory / name).open("w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return directory / name


def read_triplets(path):
    data = load_data(path)
    return sorted(tuple(data.ids[item] for item in row[[0, 1, 3]]) for row in data.comparisons.pairs)


def list_pick_triplets(trials):
    return sorted((anchor, order[0], other) for anchor, _, order in trials for other in order[1:])


def list_odd_triplets(trials):
    """The last option in each trial's order is the odd one."""
    return sorted(triplet for *_, (a, b, odd) in trials for triplet in [(a, b, odd), (b, a, odd)])


@pytest.mark.parametrize("ids", [NAMES, NUMBERS])
@pytest.mark.parametrize(
    ("header", "is_coded"),
    [
        ("Target,Image1,Image2,Image3,Image4,response", False),
        ("Target,Image1,Image2,Image3,Image4,response", True),
        ("ref,opt_0,opt_1,opt_2,opt_3,opt_4,opt_5,choice", False),
        ("Input.ref_url,Input.left_url,Input.right_url,Answer.pick", True),
        ("target_center,target_left,target_right,target_winner", False),
        ("targetImage,leftImage,rightImage,chosenImage", False),
        ("top_face,face1,face2,face3,response", True),
        ("shown,item1,item2,item3,response", True),
        ("X,Y,Z,selected", False),
    ],
)
def test_pick_among_options_gives_true_triplets(tmp_path, header, is_coded, ids):
    trials = simulate_trials(header.count(",") - 1, ids)
    rows = [
        (row % 12 + 1, row // 20 + 1, anchor, *options, options.index(order[0]) + 1 if is_coded else order[0])
        for row, (anchor, options, order) in enumerate(trials)
    ]
    assert read_triplets(write_rows(tmp_path, f"trial,block,{header}", rows)) == list_pick_triplets(trials)


@given(seed=st.integers(0, 1000), option_count=st.integers(2, 5), ids=st.sampled_from([NAMES, NUMBERS]))
def test_anchor_is_found_in_any_column_under_unknown_headings(make_folder, seed, option_count, ids):
    trials = simulate_trials(option_count, ids, seed)
    permutation = np.random.default_rng(seed).permutation(option_count + 3)
    header = np.array(["Zeile", "response", *["Bild", "Foto", "Motiv", "Reiz", "Form", "Ding"][: option_count + 1]])
    rows = np.array([(row, order[0], anchor, *options) for row, (anchor, options, order) in enumerate(trials)])
    path = write_rows(make_folder(), ",".join(header[permutation]), rows[:, permutation])
    assert read_triplets(path) == list_pick_triplets(trials)


@pytest.mark.parametrize(
    ("header", "make_cells"),
    [
        ("a,b,c,rank_a,rank_b,rank_c", lambda options, order: [*options, *(order.index(item) + 1 for item in options)]),
        ("img1,img2,img3,rank1,rank2,rank3", lambda options, order: [*options, *order]),
        ("img1,img2,img3,pick1,pick2", lambda options, order: [*options, *order[:2]]),
        ("rank_1,rank_2,rank_3", lambda options, order: order),
        ("a,b,c,ranking", lambda options, order: [*options, " > ".join(order)]),
        ("options,ranking", lambda options, order: [json.dumps(options), order]),
        ("ranking", lambda options, order: [json.dumps(order)]),
    ],
)
def test_ranking_gives_every_ordered_pair_as_one_query(tmp_path, header, make_cells):
    trials = simulate_trials(3)
    path = write_rows(tmp_path, f"anchor,{header}", [(anchor, *make_cells(*trial)) for anchor, *trial in trials])
    expected = [(anchor, order[i], order[j]) for anchor, _, order in trials for i, j in [(0, 1), (0, 2), (1, 2)]]
    assert read_triplets(path) == sorted(expected)
    assert len(set(load_data(path).survey.queries)) == len(trials)


@pytest.mark.parametrize("heading", ["target", "shown"])
def test_anchor_of_fixed_trials_with_their_own_pictures_is_not_ignored(tmp_path, heading):
    rows = [(*(f"{row % 10}{letter}.png" for letter in "wxyz"), row % 3 + 1) for row in range(30)]
    path = write_rows(tmp_path, f"{heading},image1,image2,image3,choice", rows)
    if heading == "target":
        assert {anchor[1] for anchor, *_ in read_triplets(path)} == {"w"}
    else:
        with pytest.raises(InputError, match="'shown' could be the anchor"):
            load_data(path)


def test_trial_may_leave_option_columns_empty(make_folder):
    data_directory = make_folder(triplets="anchor,a,b,c,answer\nw,x,y,z,z\nw,x,y,,x\n")
    assert read_triplets(data_directory) == [("w", "x", "y"), ("w", "z", "x"), ("w", "z", "y")]


@pytest.mark.parametrize("make_stimulus", [json.dumps, repr, lambda _: "Which is the odd one?", lambda _: "+"])
def test_stimulus_list_or_prompt_is_not_read_as_anchor(tmp_path, make_stimulus):
    trials = simulate_trials(3)
    rows = [(make_stimulus(options), options.index(order[2]) + 1, *options) for _, options, order in trials]
    assert read_triplets(write_rows(tmp_path, "stimulus,response,Stim1,Stim2,Stim3", rows)) == list_odd_triplets(trials)


@pytest.mark.parametrize(
    ("header", "option_count", "make_cells", "message"),
    [
        (
            "anchor,left,right,extra,response",
            3,
            lambda options, order: [*options, "abc"[options.index(order[0])]],
            "'extra' could be an option",
        ),
        (
            "A,B,C,response",
            2,
            lambda options, order: [*options, options.index(order[0]) + 1],
            "'A' could be the anchor",
        ),
        ("anchor,closer,farther,Wahl", 2, lambda options, order: [*options, order[0]], "'Wahl' could be the answer"),
        (
            "anchor,a,b,response,final pick",
            2,
            lambda options, order: [*options, "a", order[0]],
            "'final pick' could be the answer",
        ),
        ("top,links,rechts,Wahl", 2, lambda options, order: [*options, order[0]], "headings do not say"),
    ],
)
def test_doubtful_reading_is_rejected_with_columns_that_settle_it(
    run, tmp_path, header, option_count, make_cells, message
):
    trials = simulate_trials(option_count)
    path = write_rows(tmp_path, header, [(anchor, *make_cells(*trial)) for anchor, *trial in trials])
    error = run("audit", "--data", path, code=1).stderr
    assert message in error
    run("import", path, tmp_path / "data", *shlex.split(re.search("--columns [^`]+", error)[0]))
    assert read_triplets(tmp_path / "data") == list_pick_triplets(trials)


def test_numbered_rank_columns_of_numbers_are_ambiguous(tmp_path):
    rows = [
        (anchor, *options, *(order.index(item) + 1 for item in options))
        for anchor, options, order in simulate_trials(3)
    ]
    with pytest.raises(InputError, match="'rank1' could be the first option's rank"):
        load_data(write_rows(tmp_path, "anchor,img1,img2,img3,rank1,rank2,rank3", rows))


def test_numeric_query_beside_three_items_is_ambiguous(tmp_path):
    rows = [(row, *options, order[2]) for row, (_, options, order) in enumerate(simulate_trials(3))]
    with pytest.raises(InputError, match="'query' could be a trial number"):
        load_data(write_rows(tmp_path, "query,item1,item2,item3,response", rows))


def test_columns_that_repeat_the_answer_or_hold_a_key_are_ignored(tmp_path):
    trials = simulate_trials(2)
    rows = [(anchor, *options, options.index(order[0]) + 1, order[0], options[0]) for anchor, options, order in trials]
    path = write_rows(tmp_path, "target,left,right,response,chosen_image,correct_response", rows)
    assert read_triplets(path) == list_pick_triplets(trials)


@pytest.fixture
def binary_file(tmp_path):
    """Trials in which 1 means the first option."""
    rows = [(anchor, *options, int(options[0] == order[0])) for anchor, options, order in simulate_trials(2)]
    return write_rows(tmp_path, "anchor,a,b,answer", rows)


def test_binary_answers_need_their_coding(binary_file):
    with pytest.raises(InputError, match=r"holds 0 and 1.*first option.*answers=\['1', '0'\]"):
        load_data(binary_file)


def test_binary_answers_follow_the_given_coding(binary_file, tmp_path):
    import_comparisons(binary_file, tmp_path / "data", answers=["1", "0"])
    assert read_triplets(tmp_path / "data") == list_pick_triplets(simulate_trials(2))


@pytest.mark.parametrize("skip", ["", "DontKnow", "I don't know", "skipped", "not_sure", "?"])
@pytest.mark.parametrize(
    "text",
    [
        "anchor,closer,farther\nx,y,z\ny,{0},{0}\n",
        "a,b,odd\nx,y,z\nx,z,{0}\n",
        "anchor,a,b,answer\nx,y,z,y\ny,x,z,{0}\n",
        "a,b,c,odd\nx,y,z,y\ny,x,z,{0}\n",
        "a,b,c,d,answer\nw,x,y,z,ab\nw,y,x,z,{0}\n",
        "anchor,a,b,ranking\nx,y,z,z>y\ny,x,z,{0}\n",
        "anchor,a,b,rank_a,rank_b\nx,y,z,2,1\ny,x,z,{0},{0}\n",
        "anchor,a,b,votes_a,votes_b\nx,y,z,2,1\ny,x,z,{0},{0}\n",
        "a,b,similarity\nx,y,1\nx,z,2\ny,z,{0}\n",
        ",x,y,z\nx,9,1,2\ny,1,9,{0}\nz,2,{0},9\n",
    ],
)
def test_skipped_answer_is_dropped_with_count_in_every_layout(make_folder, text, skip):
    with pytest.warns(DataWarning, match=r"dropped 1 of \d \w+ \(blank or skipped: 1\)"):
        assert load_data(make_folder(responses=text.format(skip))).ids[-3:] == ("x", "y", "z")


def test_skip_word_that_is_also_an_anchor_is_an_item(make_folder):
    assert len(read_triplets(make_folder(triplets="anchor,closer,farther\nskip,hop,run\nhop,skip,run\n"))) == 2


def test_skip_word_in_items_csv_is_an_item(make_folder):
    data_directory = make_folder(triplets="anchor,closer,farther\nhop,skip,run\n", items="id\nhop\nskip\nrun\n")
    assert read_triplets(data_directory) == [("hop", "skip", "run")]


def test_rated_pair_is_found_under_unknown_headings(make_folder):
    data_directory = make_folder(responses="face_1,face_2,similarity\nx,y,9\nx,z,1\ny,z,1\nz,x,1\n")
    assert read_triplets(data_directory) == [("x", "y", "z"), ("y", "x", "z")]


def test_list_under_an_answer_heading_may_be_a_ranking(tmp_path):
    rows = [(anchor, *options, json.dumps(order)) for anchor, options, order in simulate_trials(3)]
    with pytest.raises(InputError, match=r"could be a ranking.*'ranking': 'response'"):
        load_data(write_rows(tmp_path, "anchor,a,b,c,response", rows))


def write_salmon_export(directory):
    """Return trials of the pictures 1.png to 12.png, after writing them with salmon's 0-based positions."""
    filenames = sorted(f"{number}.png" for number in NUMBERS)
    trials, roles = simulate_trials(2, filenames), ["head", "left", "right", "winner", "loser"]
    rows = [
        ("u", *map(filenames.index, shown), *(f'<img src="/static/targets/{name}" />' for name in shown), *shown)
        for shown in ([anchor, *options, *order] for anchor, options, order in trials)
    ]
    header = ",".join(["puid", *(role + suffix for suffix in ("", "_html", "_filename") for role in roles)])
    write_rows(directory, header, rows, "responses.csv")
    return trials


def test_salmon_items_are_filenames_that_find_their_pictures(tmp_path):
    trials = write_salmon_export(tmp_path)
    (tmp_path / "images").mkdir()
    for number in NUMBERS:
        (tmp_path / "images" / f"{number}.png").touch()
    assert read_triplets(tmp_path) == list_pick_triplets(trials)
    data = load_data(tmp_path, needs_answers=False)
    assert [path.name for path in map(data.sources.find_images().get, data.ids)] == sorted(data.ids)


@pytest.mark.parametrize("uses_positions", [False, True])
def test_salmon_columns_follow_the_ids_of_items_csv(tmp_path, uses_positions):
    trials = write_salmon_export(tmp_path)
    id_by_file = {f"{stem}.png": str(index) if uses_positions else stem for index, stem in enumerate(sorted(NUMBERS))}
    write_rows(tmp_path, "id", [[item] for item in id_by_file.values()], "items.csv")
    assert read_triplets(tmp_path) == sorted(tuple(map(id_by_file.get, row)) for row in list_pick_triplets(trials))


def test_next_participant_is_the_judge(make_folder):
    text = "participant_uid,alg_label,target_center,target_left,target_right,target_winner\nu,Random,x,y,z,z\n"
    assert load_data(make_folder(responses=text)).survey.judge_names == ("u",)


@pytest.mark.parametrize("stimulus", ["{}", "<p>Which is most like this?</p><img src='{}' width=200>"])
def test_jspsych_image_tags_name_their_files(tmp_path, stimulus):
    trials = simulate_trials(2, [f"img/{name}" for name in NAMES])
    rows = [("consent", "<p>Do you agree?</p>", '["Yes","No"]', 0), ("key", "+", "ALL_KEYS", "f")] + [
        (
            "button",
            stimulus.format(anchor),
            json.dumps([f'<img src="{item}">' for item in options]),
            options.index(order[0]),
        )
        for anchor, options, order in trials
    ]
    assert read_triplets(write_rows(tmp_path, "trial_type,stimulus,choices,response", rows)) == list_pick_triplets(
        trials
    )


def test_jspsych_export_without_choices_names_the_setting(make_folder):
    with pytest.raises(InputError, match="save_trial_parameters"):
        load_data(make_folder(responses="rt,stimulus,response,trial_type,trial_index\n9,x.png,1,button,0\n"))


def test_rejected_mturk_assignments_are_dropped(make_folder, tmp_path):
    text = (
        "AssignmentStatus,Input.ref,Input.A,Input.B,Answer.r\nApproved,x,y,z,A\nRejected,x,y,z,B\nSubmitted,y,x,z,A\n"
    )
    summary = import_comparisons(make_folder(batch=text) / "batch.csv", tmp_path)
    assert summary.dropped_by_cause["rejected"] == 1
    assert read_triplets(tmp_path) == [("x", "y", "z"), ("y", "x", "z")]


@pytest.mark.parametrize("heading", ["condition", "gender", "is_catch", "answer_confidence", "confidence_rating"])
def test_binary_covariate_beside_quadruplets_is_ignored(tmp_path, heading):
    trials = simulate_trials(2)
    rows = [(anchor, near, anchor, far, index % 2) for index, (anchor, _, (near, far)) in enumerate(trials)]
    assert read_triplets(write_rows(tmp_path, f"a,b,c,d,{heading}", rows)) == list_pick_triplets(trials)


@pytest.mark.parametrize("heading", ["correct", "Answer.confidence", "answered_at"])
def test_covariate_beside_answer_is_ignored(tmp_path, heading):
    trials = simulate_trials(2)
    rows = [(anchor, *options, order[0], index % 2) for index, (anchor, options, order) in enumerate(trials)]
    path = write_rows(tmp_path, f"target,left,right,response,{heading}", rows)
    assert read_triplets(path) == list_pick_triplets(trials)


@pytest.mark.parametrize("heading", ["answer_not_chosen", "Answer.worst", "least_similar", "more_different"])
def test_least_similar_option_is_not_read_as_answer(tmp_path, heading):
    rows = [(anchor, *options, order[-1]) for anchor, options, order in simulate_trials(2)]
    with pytest.raises(InputError, match=f"column '{heading}' seems to hold the least similar"):
        load_data(write_rows(tmp_path, f"target,left,right,{heading}", rows))


def test_most_similar_pair_is_not_read_as_odd_item(tmp_path):
    rows = [(*options, 3 - options.index(order[-1])) for _, options, order in simulate_trials(3)]
    with pytest.raises(InputError, match="seems to hold a similar item or pair"):
        load_data(write_rows(tmp_path, "item1,item2,item3,Answer.most_similar_pair", rows))
