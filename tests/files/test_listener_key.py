"""The user's key file is complete or absent."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from files.disk import limit_file_size
from poe_cvx import DataWarning
from poe_cvx.kernels.listener_key import KeyFingerprint


@pytest.fixture(autouse=True)
def key_path(tmp_path, monkeypatch):
    monkeypatch.setenv("POE_CVX_KEY", str(path := tmp_path / "listeners.key"))
    return path


def test_full_disk_leaves_no_key_file(key_path):
    with pytest.warns(DataWarning, match="no key can be kept"), limit_file_size(10):
        KeyFingerprint.from_listeners(["ann"])
    assert not key_path.exists()


def test_empty_key_file_is_replaced(key_path):
    key_path.touch()
    fingerprint, model_key = KeyFingerprint.from_listeners(["ann"])
    assert fingerprint.derive_model_key() == model_key


def test_short_key_file_is_not_overwritten(key_path):
    key_path.write_text("short")
    with pytest.warns(DataWarning, match="no key can be kept"):
        KeyFingerprint.from_listeners(["ann"])
    assert key_path.read_text() == "short"


def test_concurrent_first_uses_get_the_same_key():
    with ThreadPoolExecutor(4) as executor:
        assert len(set(executor.map(KeyFingerprint.from_listeners, [["ann"]] * 4))) == 1
