"""Load a data set, or the synthetic demo if no directory is given."""

from dataclasses import replace
from pathlib import Path

from poe_cvx.common.errors import InputError
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.data.dataset import Dataset, read_dataset
from poe_cvx.data.interactions import read_listener_dataset
from poe_cvx.data.sources import Sources
from poe_cvx.demo import get_demo_directory
from poe_cvx.parallel import Workers


def load_data(
    folder: str | Path | None = None, *, needs_answers: bool = True, learn_from: str | None = None
) -> Dataset:
    """Read the items and comparisons of a data directory. A source is read when a kernel needs it.

    Parameters
    ----------
    folder : str or Path, optional
        A data directory, or one file of comparisons. By default, the synthetic demo.
    needs_answers : bool
        If false, the directory may have items but no comparisons, as before a survey.
    learn_from : {"listeners"}, optional
        Derive the comparisons from listeners.csv, which is then not a feature. Files of comparisons are not read.

    Raises
    ------
    InputError
        If a file is missing, malformed or ambiguous.

    Examples
    --------
    >>> len(load_data().items)
    240
    """
    if learn_from == "listeners":
        return replace(
            read_listener_dataset(get_demo_directory() if folder is None else folder), synthetic=folder is None
        )
    if learn_from is not None:
        raise InputError(f"learn_from is {learn_from!r}; it must be 'listeners' or None")
    if folder is not None:
        return read_dataset(folder, needs_answers=needs_answers)
    demo = read_dataset(get_demo_directory())
    return replace(demo, sources=_DemoSources(demo.sources.ids, demo.sources.data_directory), synthetic=True)


class _DemoSources(Sources):
    def prepare_source(self, source: str, workers: Workers | None, progress: ProgressCallback | None) -> None:
        if source == "songs":  # synthesis is slow, so it runs only if a kernel needs audio
            from poe_cvx.demo.songs import add_songs

            add_songs(get_demo_directory(), workers, progress)
