"""Output of .npy files."""

from pathlib import Path

import numpy as np


def write_array(path: Path, array: np.ndarray) -> None:
    """Write a .npy file. `np.save` ignores an error in its last buffered write, and leaves a truncated file."""
    array = np.ascontiguousarray(array)
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.write(array.data)
