"""These tests use small real models from the Hugging Face hub, and are skipped without the `encoders` extra."""

import shutil
import warnings

import pytest

from poe_cvx.encoders.checkpoints import is_installed
from poe_cvx.encoders.encoder import Encoder


@pytest.hookimpl(tryfirst=True)  # before -m deselects
def pytest_collection_modifyitems(items):
    """Mark every test that needs PyTorch as slow, since importing it takes seconds."""
    for item in items:
        if "encoders_extra" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def encoders_extra():
    if not is_installed():
        pytest.skip('needs the extra: pip install ".[encoders]"')


@pytest.fixture(scope="session")
def text_encoder(encoders_extra):
    return Encoder.named("text")


@pytest.fixture
def text_encoder_directory(text_encoder, tmp_path):
    """A copy of the default text encoder."""
    return shutil.copytree(text_encoder.checkpoint.resolve_directory(), tmp_path / "my-encoder")


@pytest.fixture
def forbid_model_loading(monkeypatch):
    """A function after whose call any cache miss, which would load a model, fails the test."""
    return lambda: monkeypatch.setattr(Encoder, "_compute_vector", lambda *_: pytest.fail("a model was loaded"))


@pytest.fixture(scope="session")
def random_ast_directory(encoders_extra, tmp_path_factory):
    """The directory of a tiny model with the default sound encoder's architecture, and random weights."""
    from transformers import ASTConfig, ASTFeatureExtractor, ASTForAudioClassification, set_seed

    set_seed(0)
    directory = tmp_path_factory.mktemp("ast")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    ASTForAudioClassification(ASTConfig(max_length=128, **sizes)).save_pretrained(directory)
    with warnings.catch_warnings(action="ignore"):
        ASTFeatureExtractor(max_length=128).save_pretrained(directory)
    return directory
