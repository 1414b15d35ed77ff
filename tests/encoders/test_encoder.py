import json
import shutil
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import numpy as np
import pytest
import soundfile
from PIL import Image

from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.encoders import checkpoints
from poe_cvx.encoders.encoder import Encoder

TONE_SAMPLE_RATE = 16_000


def write_tones(path, seconds, *pitches):
    times = np.arange(int(seconds * TONE_SAMPLE_RATE)) / TONE_SAMPLE_RATE
    soundfile.write(
        path, np.concatenate([0.3 * np.sin(2 * np.pi * pitch * times) for pitch in pitches]), TONE_SAMPLE_RATE
    )
    return path


def test_text_cosines_match_sentence_transformers(text_encoder):
    sentences = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
    vectors = np.array(text_encoder.encode(sentences))
    assert (vectors @ vectors.T)[np.triu_indices(3, 1)] == pytest.approx([0.6660, 0.1046, 0.1411], abs=1e-3)


def test_long_text_is_not_truncated(text_encoder):
    prefix = "The weather is lovely today. " * 45  # fills the first window
    jazz, cars, query = text_encoder.encode(
        [prefix + "Jazz on the saxophone. " * 45, prefix + "A fast car. " * 45, "bebop jazz"]
    )
    assert jazz @ query > cars @ query + 0.15


def test_each_text_is_encoded_once_across_interrupted_runs(text_encoder, monkeypatch, forbid_model_loading):
    texts, computed, compute = [f"resumed {index}" for index in range(4)], [], Encoder._compute_vector
    monkeypatch.setattr(
        Encoder, "_compute_vector", lambda self, content: computed.append(content) or compute(self, content)
    )

    def raise_interrupt(label, completed, total):
        if (completed, total) == (2, 4):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        text_encoder.encode(texts, raise_interrupt)
    first = text_encoder.encode(texts)
    assert computed == texts
    forbid_model_loading()
    assert np.array_equal(text_encoder.encode(texts), first)


def test_modified_encoder_directory_changes_cache_key(text_encoder, text_encoder_directory):
    (original,) = Encoder.named("text", text_encoder_directory).encode(["a piano"])
    assert original == pytest.approx(text_encoder.encode(["a piano"])[0], abs=1e-6)
    (text_encoder_directory / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    assert Encoder.named("text", text_encoder_directory).encode(["a piano"])[0] @ original < 0.9


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, [2, 3]),
        ({"pooling_mode": "cls"}, [1, 8]),
        ({"pooling_mode": "max"}, [5, 8]),
        ({"pooling_mode": "lasttoken"}, [0, 1]),
        ({"pooling_mode": "weightedmean"}, [11 / 6, 11 / 6]),
        ({"pooling_mode": ["mean_sqrt_len_tokens", "cls"]}, [6 / 3**0.5, 9 / 3**0.5, 1, 8]),
        (
            {"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True, "pooling_mode_cls_token": False},
            [5, 8, 2, 3],
        ),
    ],
)
def test_pooling_follows_sentence_transformers_config(encoders_extra, config, expected):
    import torch

    from poe_cvx.encoders.pooling import pool_tokens, read_pooling_modes

    token_vectors = torch.tensor([[1.0, 8], [5, 0], [0, 1]])
    assert pool_tokens(token_vectors, read_pooling_modes(config)).tolist() == pytest.approx(expected)


def test_unknown_pooling_mode_is_rejected(encoders_extra):
    from poe_cvx.encoders.pooling import read_pooling_modes

    with pytest.raises(ValueError, match="pooling mode 'median'"):
        read_pooling_modes({"pooling_mode": "median"})


def test_pickled_weights_are_rejected(text_encoder_directory):
    (text_encoder_directory / "model.safetensors").rename(text_encoder_directory / "pytorch_model.bin")
    with pytest.raises(InputError, match=r"lacks config\.json or model\.safetensors"):
        Encoder.named("text", text_encoder_directory)


def test_custom_model_code_is_rejected_without_execution(text_encoder_directory, tmp_path):
    config = {"model_type": "homemade", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (text_encoder_directory / "config.json").write_text(json.dumps(config))
    (text_encoder_directory / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(InputError, match="my-encoder is not a usable text encoder"):
        Encoder.named("text", text_encoder_directory).encode(["a piano"])
    assert not (tmp_path / "ran").exists()


def test_configured_attention_implementation_is_ignored(text_encoder, text_encoder_directory):
    config = json.loads((text_encoder_directory / "config.json").read_text())
    (text_encoder_directory / "config.json").write_text(
        json.dumps(config | {"attn_implementation": "flash_attention_2"})
    )
    assert Encoder.named("text", text_encoder_directory).encode(["a piano"])[0] == pytest.approx(
        text_encoder.encode(["a piano"])[0]
    )


def test_checkpoint_with_missing_weights_is_rejected(text_encoder_directory):
    config = json.loads((text_encoder_directory / "config.json").read_text())
    (text_encoder_directory / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 7}))
    with pytest.raises(InputError, match="lacks the weight"):
        Encoder.named("text", text_encoder_directory).encode(["a piano"])


def test_model_of_another_medium_is_rejected(text_encoder, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="is not a usable image encoder"):
        Encoder("image", text_encoder.checkpoint).encode([tmp_path / "a.png"])


def test_downloaded_encoder_is_available_offline(text_encoder, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert Encoder.named("text") == text_encoder


def test_missing_encoder_raises_download_error_offline(encoders_extra, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"cannot download the encoder .* or pass a directory"):
        Encoder.named("text")


@pytest.mark.parametrize(("status", "message"), [(403, "403 Forbidden"), (401, "401 Unauthorized")])
def test_download_error_names_its_cause(encoders_extra, monkeypatch, tmp_path, status, message):
    class FailingHub(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    with HTTPServer(("127.0.0.1", 0), FailingHub) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
        try:
            with pytest.raises(InputError, match=message):
                Encoder.named("text")
        finally:
            server.shutdown()


def test_missing_extra_error_gives_install_command(run, small, monkeypatch):
    monkeypatch.setattr(checkpoints, "is_installed", lambda: False)
    assert 'pip install ".[encoders]"' in run("solve", "--data", small, "--kernels", "bio:encoded", code=1).stderr


def test_image_encoding_applies_exif_orientation(encoders_extra, tmp_path):
    image = Image.radial_gradient("L").crop((0, 0, 256, 160)).convert("RGB")
    exif = Image.Exif()
    exif[0x0112] = 6  # orientation: rotate 90 degrees clockwise
    image.save(tmp_path / "upright.png")
    image.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    image.rotate(90, expand=True).save(tmp_path / "sideways.png")
    paths = [tmp_path / f"{name}.png" for name in ("upright", "turned", "sideways")]
    upright, turned, sideways = Encoder.named("image").encode(paths)
    assert upright @ turned == pytest.approx(1, abs=1e-5)
    assert upright @ sideways < 0.99


def test_corrupt_image_is_skipped_unless_no_file_is_usable(encoders_extra, tmp_path):
    paths = [tmp_path / "valid.png", tmp_path / "broken.png"]
    Image.radial_gradient("L").convert("RGB").save(paths[0])
    paths[1].write_bytes(paths[0].read_bytes()[:99])
    with pytest.warns(DataWarning, match=r"broken\.png is (damaged|corrupt)"):
        valid, broken = Encoder.named("image").encode(paths)
    assert valid is not None
    assert broken is None
    with pytest.raises(InputError, match="none of 2 files can be used"):
        Encoder.named("image").encode([paths[-1], tmp_path / "absent.png"])


def test_long_sound_vector_is_mean_of_window_vectors(encoders_extra, tmp_path):
    clips = [
        write_tones(tmp_path / f"{index}.wav", 30, *pitches)
        for index, pitches in enumerate([[220], [3000], [220, 3000]])
    ]
    low, high, both = Encoder.named("sound", "openai/whisper-tiny").encode(clips)
    assert low @ high < 0.99
    assert both == pytest.approx((low + high) / np.linalg.norm(low + high), abs=1e-5)


def test_ast_sound_vectors_are_cached_by_content(random_ast_directory, tmp_path, forbid_model_loading):
    encoder = Encoder.named("sound", random_ast_directory)
    long, short = encoder.encode(
        [write_tones(tmp_path / "long.wav", 6, 220, 440), write_tones(tmp_path / "short.wav", 0.3, 880)]
    )
    assert long.shape == (16,)
    assert not np.allclose(long, short)
    forbid_model_loading()
    assert np.array_equal(encoder.encode([shutil.copy(tmp_path / "long.wav", tmp_path / "copy.wav")]), [long])
