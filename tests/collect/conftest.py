import pytest

from collect.helpers import write_images, write_tones
from poe_cvx.collect.background import BackgroundJob


@pytest.fixture
def image_directory(tmp_path):
    return write_images(tmp_path)


@pytest.fixture
def tone_directory(tmp_path):
    return write_tones(tmp_path)


@pytest.fixture
def no_background_jobs(monkeypatch):
    """Disable the background jobs, since starting their processes dominates the cost of a survey."""
    monkeypatch.setattr(BackgroundJob, "schedule", lambda _: None)
