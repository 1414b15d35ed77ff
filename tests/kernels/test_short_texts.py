"""One-sentence descriptions, on synthetic biographies in which rare words are unrelated to the tags."""

import numpy as np
import pytest

from poe_cvx import Dataset, Model, Settings, Sources, learn, read_query, reasons
from poe_cvx.data.items import Items
from poe_cvx.data.survey import Survey
from poe_cvx.program.comparisons import Comparisons

GENRES = ["rap", "folk", "disco", "metal"]
IDS = [f"{GENRES[index % 4]}{index}" for index in range(80)]
TOWNS = [f"town{index}" for index in range(40)]
SENTENCES = [(genre, f"{genre} from {TOWNS[index]} and {TOWNS[index + 20]}") for index, genre in enumerate(GENRES * 4)]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    bios = {
        item: " ".join([GENRES[index % 4], "U.S. 17", *rng.choice(TOWNS, 2), *(f"w{w}" for w in rng.choice(90, 30))])
        for index, item in enumerate(IDS)
    }
    bios[IDS[0]] = "rap town3"  # a short training text, of an item without tags
    tags = {item: [GENRES[index % 4], f"mood{rng.integers(5)}"] for index, item in enumerate(IDS) if index}
    rows = rng.integers(0, 80, (4000, 3))
    rows = rows[
        ((rows[:, 0] - rows[:, 1]) % 4 == 0) & ((rows[:, 0] - rows[:, 2]) % 4 != 0) & (np.diff(rows)[:, 0] != 0)
    ]
    survey = Survey.from_comparisons(Comparisons.from_rows(rows))
    return Dataset(Items.from_ids(IDS), survey, Sources(IDS, tags=tags, bios=bios))


@pytest.fixture(scope="module")
def model(data):
    return learn(data, Settings("tag,bio", tol=1e-2))


def test_genre_outweighs_rare_words(model):
    for genre, text in SENTENCES:
        neighbours = model.place_one(text=text).neighbours(0, 5, model.embedding)
        assert all(neighbour.id.startswith(genre) for neighbour in neighbours)


def test_tags_are_predicted_from_the_words_that_agree_with_them(model):
    query = model.place_one(text="folk from town1")
    assert [tag.label for tag in query.summaries["tag"][0]] == ["folk"]
    assert not query.has_source["tag"][0]


def test_given_tags_are_not_replaced(model):
    assert [tag.label for tag in model.place_one(tags=["disco"], text="folk").summaries["tag"][0]] == ["disco"]


def test_short_training_text_keeps_its_coordinates(model, data):
    assert model.place(data.sources).coordinates == pytest.approx(model.embedding.coordinates, abs=1e-6)


def test_embed_agrees_with_recommend(model, run_json, make_folder, tmp_path):
    model.save(path := tmp_path / "m.poe")
    text = SENTENCES[1][1]
    known, new = run_json("embed", path), run_json("embed", path, "--data", make_folder(bios=f"id,text\nx,{text}\n"))
    distances = np.sort(np.linalg.norm(np.array(known["coordinates"]) - new["coordinates"], axis=1))
    neighbours = run_json("recommend", path, "x", "--text", text)["neighbours"]
    assert [neighbour["distance"] for neighbour in neighbours] == pytest.approx(distances[:10])


def test_format_2_model_does_not_expand_texts(request, tmp_path):
    Model.load(request.config.rootpath / "tests" / "fixtures" / "model-2.poe").save(tmp_path / "m.poe")
    model = Model.load(tmp_path / "m.poe")
    terms = list(next(kernel for kernel in model.kernels if kernel.kind == "bio").builder.words.items())[:2]
    assert model.place_one(text=" ".join(word for _, word in terms)).summaries["bio"] == [dict.fromkeys(dict(terms), 1)]


def test_unknown_tag_gets_a_suggestion(model):
    assert read_query(model, ["rapper", "dsco", "zzz"]).suggested_tags == {"rapper": "rap", "dsco": "disco"}


def test_error_for_unknown_tags_has_the_suggestion(model, run, tmp_path):
    model.save(tmp_path / "m.poe")
    assert "did you mean 'rap'" in run("recommend", tmp_path / "m.poe", "x", "--tags", "rapper", code=1).stderr


def test_reasons_omit_numbers_and_single_letters(model):
    query = model.place_one(
        text="U.S. 17 folk " + " ".join(f"w{index}" for index in range(3)) + " " + " ".join(TOWNS[:9])
    )
    words = {
        word for terms in reasons(model, query, 0, query.neighbours(0, 10, model.embedding)) for word in terms["bio"]
    }
    assert "folk" in words
    assert not words & {"u", "s", "17"}
