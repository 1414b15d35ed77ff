"""A writable copy of the synthetic demo, for trying out a survey."""

import shutil
from pathlib import Path

from poe_cvx.common.errors import InputError
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.demo import get_demo_directory, write_demo
from poe_cvx.demo.songs import add_songs

DEMO_COPY_DIRECTORY = Path("poe-cvx-demo")
DEMO_INSTRUCTIONS = "This is the built-in demo. Its artists are invented, and its texts and songs are synthetic."
_MARKER_FILENAME = "SYNTHETIC.txt"


def copy_demo(
    output_directory: Path = DEMO_COPY_DIRECTORY, include_songs: bool = False, progress: ProgressCallback | None = None
) -> Path:
    """Write the demo to `output_directory`, and return that path. An existing copy and its answers are preserved."""
    if not (output_directory / _MARKER_FILENAME).is_file():
        if output_directory.exists():
            raise InputError(
                f"{output_directory} exists and is not a copy of the demo; move it, or pass it as the data directory"
            )
        write_demo(output_directory)
        (output_directory / _MARKER_FILENAME).write_text(f"{DEMO_INSTRUCTIONS}\n", encoding="utf-8")
    if include_songs and not (output_directory / "songs.csv").exists():
        source_directory = add_songs(get_demo_directory(), progress=progress)
        shutil.copytree(source_directory / "audio", output_directory / "audio", dirs_exist_ok=True)
        for name in ("vocabulary.csv", "annotations.csv", "songs.csv"):
            shutil.copy(source_directory / name, output_directory)
    return output_directory
