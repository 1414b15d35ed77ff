"""Loading of a data set and preparation of its study, for every command that fits a model."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from poe_cvx.commands import progress
from poe_cvx.commands.printing import print_synthetic_note

if TYPE_CHECKING:
    from poe_cvx.data.dataset import Dataset
    from poe_cvx.parallel import Workers
    from poe_cvx.settings import Settings
    from poe_cvx.study import Study


def load_dataset(data_path: Path | None, require_answers: bool = True, learn_from: str | None = None) -> "Dataset":
    """Load the data set at `data_path`, or the demo if it is None, with a note if it is synthetic."""
    from poe_cvx.loading import load_data

    dataset = load_data(data_path, needs_answers=require_answers, learn_from=learn_from)
    print_synthetic_note(dataset.synthetic)
    return dataset


def load_study(
    data_path: Path | None,
    settings: "Settings",
    workers: "Workers",
    *,
    require_answers: bool = True,
    learn_from: str | None = None,
    on_load: Callable[["Dataset"], None] | None = None,
) -> tuple["Dataset", "Study"]:
    """Load a data set and prepare its study, with a progress line.

    `on_load` is called between the two steps, to validate other options before the slow reading of the sources.
    """
    from poe_cvx.study import Study

    dataset = load_dataset(data_path, require_answers, learn_from)
    if on_load:
        on_load(dataset)
    with progress.track_progress() as on_progress:
        return dataset, Study.prepare(dataset, settings, workers, on_progress)
