from dataclasses import replace

import numpy as np
import pytest
import soundfile
from audio.clips import write_collection

from poe_cvx.parallel import Workers
from poe_cvx.tagger import Tagger
from poe_cvx.tagger.index import SongIndex
from web.site import HTML_MARKUP_NAME, SCRIPT_TAG_NAME, URL_UNSAFE_ID, serve_site


@pytest.fixture(scope="session")
def tagger(tmp_path_factory):
    """24 songs, two each by a00 to a10 and by Stranger. s21 is AIFF, s22 is missing and s23 is not audio."""
    data_directory = write_collection(tmp_path_factory.mktemp("songs"))
    trained_tagger = Tagger.train(data_directory, workers=Workers(1))
    songs = [
        trained_tagger.index.song(song_index)._replace(
            artist=f"a{song_index // 2:02}" if song_index < 22 else "Stranger"
        )
        for song_index in range(24)
    ]
    songs[0] = songs[0]._replace(title=SCRIPT_TAG_NAME, album=HTML_MARKUP_NAME)
    songs[1] = songs[1]._replace(id=URL_UNSAFE_ID)
    soundfile.write(data_directory / "old.aiff", *soundfile.read(songs[21].path, dtype="int16"))
    (data_directory / "notes.wav").write_text("private notes")
    for index, file_name in {21: "old.aiff", 22: "lost.wav", 23: "notes.wav"}.items():
        songs[index] = songs[index]._replace(path=data_directory / file_name)
    return replace(
        trained_tagger, index=SongIndex.from_songs(songs, np.transpose(trained_tagger.index.log_probabilities))
    )


@pytest.fixture(scope="module")
def site(model, tagger):
    with serve_site(model, tagger) as url:
        yield url


@pytest.fixture
def looping_page(page):
    """A page whose audio loops, so that the two-second songs advance only on user input."""
    page.add_init_script("addEventListener('play', ({ target }) => (target.loop = true), true)")
    return page
