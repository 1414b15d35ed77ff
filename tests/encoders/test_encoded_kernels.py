import subprocess
import sys
import zipfile
from itertools import permutations

import numpy as np
import pytest
from PIL import Image, ImageDraw

from poe_cvx import Model, Settings, Sources, learn, load_data
from poe_cvx.audio.songs import read_songs
from poe_cvx.common.errors import InputError
from poe_cvx.encoders import checkpoints
from poe_cvx.encoders.encoder import Encoder
from poe_cvx.files.csv_writer import write_csv
from poe_cvx.kernels.builder import KernelOptions
from poe_cvx.kernels.fitted import SourceSummaries
from poe_cvx.kernels.registry import list_default_kernels, resolve_kernel_kind
from poe_cvx.model.explaining import read_query
from poe_cvx.report import make_report
from poe_cvx.web.artists import ArtistService

WORDS = ["dog", "cat", "horse", "piano", "violin", "flute", "bread", "cheese", "soup"]
TEXT_KERNELS = "bio:encoded+tag:encoded+name:encoded"


def make_triplets_csv(count):
    """Return the text of a triplets.csv in which consecutive groups of three items are similar."""
    rows = (f"{a},{b},{c}\n" for a, b, c in permutations(range(count), 3) if a // 3 == b // 3 != c // 3)
    return "anchor,closer,farther\n" + "".join(rows)


def get_three_nearest_names(model, new_items):
    return {neighbour.name for neighbour in new_items.neighbours(0, 3, among=model.embedding)}


def draw_shape(path, shape, size):
    image = Image.new("RGB", (100, 100), "white")
    getattr(ImageDraw.Draw(image), shape)((50 - size, 50 - size, 50 + size, 50 + size), fill="navy")
    image.save(path)
    return path


@pytest.fixture(scope="module")
def word_data_directory(make_folder):
    rows = "".join(f"{index},{word}\n" for index, word in enumerate(WORDS))
    return make_folder(
        triplets=make_triplets_csv(9), items=f"id,name\n{rows}", tags=f"id,tag\n{rows}", bios=f"id,text\n{rows}"
    )


@pytest.fixture(scope="module")
def text_model_path(encoders_extra, run, word_data_directory, tmp_path_factory):
    path = tmp_path_factory.mktemp("encoded") / "things.poe"
    run("solve", "--data", word_data_directory, "--kernels", TEXT_KERNELS, "--out", path)
    return path


@pytest.fixture(scope="module")
def shape_data_directory(make_folder):
    data_directory = make_folder(triplets=make_triplets_csv(6))
    (data_directory / "images").mkdir()
    for index in range(6):
        draw_shape(
            data_directory / "images" / f"{index}.png", "ellipse" if index < 3 else "rectangle", 20 + 8 * (index % 3)
        )
    return data_directory


@pytest.mark.parametrize("query", [{"name": "guitar"}, {"tags": ["trumpet"]}, {"text": "She plays the cello."}])
def test_unseen_words_are_embedded_near_related_items(text_model_path, query):
    model = Model.load(text_model_path)
    new_items = model.place_one(**query)
    assert get_three_nearest_names(model, new_items) == {"piano", "violin", "flute"}
    assert sum(summaries[0] is not None for summaries in new_items.summaries.values()) == 1


def test_encoded_query_words_are_not_reported_unknown(text_model_path, run_json):
    result = run_json(
        "recommend", text_model_path, "lunch", "--tags", "pasta", "--text", "A tasty meal", "-k", 3, "--why"
    )
    assert {neighbour["name"] for neighbour in result["neighbours"]} == {"bread", "cheese", "soup"}
    assert (result["unknown_tags"], result["unknown_words"], result["weak"]) == ([], [], False)
    model = Model.load(text_model_path)
    assert ArtistService(model).embed_text(["puppy"], "", 1)["neighbours"][0]["name"] in WORDS[:3]
    assert read_query(model, text="zebra").unknown_words == []


def test_loading_model_does_not_import_torch(text_model_path):
    code = "import sys, poe_cvx; poe_cvx.Model.load(sys.argv[1]).compute_map_errors(); print(*sys.modules)"
    module_names = subprocess.run(
        [sys.executable, "-c", code, text_model_path], capture_output=True, text=True, check=True
    ).stdout
    assert {"torch", "transformers", "huggingface_hub"}.isdisjoint(module_names.split())


def test_only_new_items_need_encoders_extra(text_model_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "is_installed", lambda: False)
    model = Model.load(text_model_path)
    assert max(model.compute_map_errors().values()) < 1e-9
    with pytest.raises(InputError, match="pip install"):
        model.place_one("a name that was never encoded")


def test_saved_model_identifies_local_encoder_by_digest_not_path(
    word_data_directory, text_encoder_directory, tmp_path, monkeypatch
):
    learn(load_data(word_data_directory), Settings("name:encoded", text_model=text_encoder_directory)).save(
        tmp_path / "model.poe"
    )
    with zipfile.ZipFile(tmp_path / "model.poe") as file:
        assert tmp_path.name.encode() not in file.read("header.json")
    model = Model.load(tmp_path / "model.poe")
    checkpoint = model.kernels[0].builder.encoder.checkpoint
    assert checkpoint.resolve_directory() == text_encoder_directory
    monkeypatch.setenv("POE_CVX_CACHE", str(tmp_path / "another computer"))
    with pytest.raises(InputError, match="put it in the working directory"):
        checkpoint.resolve_directory()
    monkeypatch.chdir(tmp_path)
    assert get_three_nearest_names(model, model.place_one("pasta")) == {"bread", "cheese", "soup"}
    (text_encoder_directory / "sentence_bert_config.json").write_text('{"max_seq_length": 8}')
    pytest.importorskip("poe_cvx.encoders.networks").load_network.cache_clear()  # as in a new process
    with pytest.raises(InputError, match="my-encoder has changed"):
        model.place_one("rice")


def test_new_image_is_embedded_near_same_shape(encoders_extra, shape_data_directory, tmp_path):
    model = learn(load_data(shape_data_directory), Settings("image"))
    assert get_three_nearest_names(model, model.place_one(image=draw_shape(tmp_path / "new.png", "ellipse", 31))) == {
        "0",
        "1",
        "2",
    }
    assert model.place_folder(shape_data_directory).coordinates == pytest.approx(model.embedding.coordinates, abs=1e-9)


def test_recommend_accepts_image(encoders_extra, run, run_json, shape_data_directory, text_model_path, tmp_path):
    learn(load_data(shape_data_directory), Settings("image")).save(path := tmp_path / "shapes.poe")
    image = draw_shape(tmp_path / "new.png", "rectangle", 31)
    result = run_json("recommend", path, "new", "--image", image, "-k", 3)
    assert {neighbour["name"] for neighbour in result["neighbours"]} == {"3", "4", "5"}
    assert not result["weak"]
    assert "reads --image" in run("recommend", text_model_path, "new", "--image", image, code=1).stderr
    assert "reads --sound" in run("recommend", path, "new", "--sound", image, code=1).stderr


def test_report_methods_include_encoder_revision(encoders_extra, shape_data_directory):
    checkpoint = Encoder.named("image").checkpoint
    methods = make_report(load_data(shape_data_directory), Settings("image"), resamples=0).facts["methods"]
    assert f"{checkpoint.name} (revision {checkpoint.revision[:7]})" in methods


@pytest.mark.slow
def test_image_kernel_is_suggested_but_not_default(run, shape_data_directory):
    assert list_default_kernels(load_data(shape_data_directory).sources) == ("design",)
    assert "6 items have pictures" in run("solve", "--data", shape_data_directory).stderr
    assert "kernel image" in make_report(load_data(shape_data_directory), resamples=0).facts["unavailable"]["features"]


def test_feature_file_takes_precedence_over_image_kernel():
    sources = Sources(["a"], features={"image": np.ones((1, 2)), "bio": np.ones((1, 2))}, images={"a": "a.png"})
    assert [resolve_kernel_kind(name, sources) for name in ("image", "bio:encoded")] == ["linear", "bio:encoded"]


def test_item_vector_is_normalised_mean_of_song_vectors(random_ast_directory, collection):
    songs = [song.path for song in read_songs(collection)[:3]]
    sources = Sources(["two", "one", "none"], songs={"two": songs[:2], "one": songs[2:]})
    two_song_vector, one_song_vector, no_song_vector = SourceSummaries.from_sources(
        "sound", sources, KernelOptions(sound_model=random_ast_directory)
    ).item_summaries
    first, second, third = Encoder.named("sound", random_ast_directory).encode(songs)
    assert two_song_vector == pytest.approx((first + second) / np.linalg.norm(first + second))
    assert one_song_vector == pytest.approx(third)
    assert no_song_vector is None


def test_recommend_accepts_sound(random_ast_directory, collection, make_folder, run, run_json):
    songs, data_directory = read_songs(collection)[:6], make_folder(triplets=make_triplets_csv(6))
    write_csv(
        data_directory / "songs.csv", ["artist", "path"], [[index, str(song.path)] for index, song in enumerate(songs)]
    )
    learn(load_data(data_directory), Settings("sound", sound_model=random_ast_directory)).save(
        path := data_directory / "m.poe"
    )
    nearest = run_json("recommend", path, "new", "--sound", songs[4].path)["neighbours"][0]
    assert (nearest["id"], nearest["distance"]) == ("4", pytest.approx(0, abs=1e-4))
    assert "triplets.csv" in run("recommend", path, "new", "--sound", data_directory / "triplets.csv", code=1).stderr
