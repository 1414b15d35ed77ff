"""Serves the audio files of a song index."""

from pathlib import Path

from poe_cvx.common.text import quote_for_message
from poe_cvx.server.transcoding import AudioTranscoder
from poe_cvx.tagger.index import SongIndex


class IndexedAudioFiles(AudioTranscoder):
    """Looks up playable audio files by song id.

    `directory_option` is the option of `poe-cvx serve` that sets the files' directory, for error messages.
    """

    def __init__(self, song_index: SongIndex, directory_option: str = "--audio") -> None:
        super().__init__()
        self._song_index, self._directory_option = song_index, directory_option

    def get_file(self, song_id: str) -> tuple[Path, str]:
        """Return the path and media type to serve. A tagger file can name any path, so non-audio is rejected."""
        index = self._song_index.find(song_id)
        song = self._song_index.song(index)
        error_message = (
            f"the audio file of {quote_for_message(song.title)} is missing or damaged; restore it, "
            "or set its directory with "
            f"serve {self._directory_option}"
        )
        return self.get_playable_file(index, song.path, error_message)
