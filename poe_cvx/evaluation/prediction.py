"""The probability of each comparison in a file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from poe_cvx.common.errors import InputError
from poe_cvx.data import headings
from poe_cvx.data.comparison_files import ComparisonFile
from poe_cvx.data.item_index import ItemIndex
from poe_cvx.data.items import Items
from poe_cvx.data.store import is_store
from poe_cvx.files.headers import find_header
from poe_cvx.files.raw_tables import open_raw_table
from poe_cvx.model import Model
from poe_cvx.model.embedding import Embedding

UNANSWERED_COLUMNS = {"anchor": "anchor", "closer": "a", "farther": "b"}  # by role, as `ask` writes its questions
# For each layout, the headings of a prediction's items, and their columns in `Comparisons.pairs`.
_TRIPLET_COLUMNS = {"anchor": 0, "closer": 1, "farther": 3}
_LAYOUT_COLUMNS = {"quadruplets.csv": {"a": 0, "b": 1, "c": 2, "d": 3}, "odd_one_out.csv": {"a": 0, "b": 1, "odd": 3}}


@dataclass(frozen=True)
class Predictions:
    """A table with a row for each answer.

    Attributes
    ----------
    header : list of str
    rows : list of list
        The items' ids, the judge if the file has judges, and the probability.
    """

    header: list[str]
    rows: list[list[str | float]]


def predict(model: Model, path: str | Path, new: Embedding | None = None) -> Predictions:
    """Predict the probability of each comparison in a file.

    Parameters
    ----------
    model : Model
    path : str or Path
        Comparisons in any layout; or questions `anchor,a,b`, for which the probability is that a is picked.
    new : Embedding, optional
        Further items that the file may name, as from `Model.place_folder`.

    Raises
    ------
    InputError
        If the file is malformed, or has no comparison between known items.
    """
    embedding = _add_new_items(model.embedding, new) if new else model.embedding
    ids = embedding.items.ids
    is_unanswered = _is_unanswered(Path(path))
    file = ComparisonFile.from_file(path, UNANSWERED_COLUMNS if is_unanswered else None, items=ItemIndex(ids))
    survey = file.to_survey(ItemIndex(ids))
    if not len(survey):
        raise InputError(f"{path} has no comparison between the model's items; check its ids")
    first_rows = np.sort(np.unique(survey.answers, return_index=True)[1])
    pairs = survey.comparisons.pairs[first_rows]
    columns: dict[str, list[str] | list[float]] = {
        UNANSWERED_COLUMNS[role] if is_unanswered else role: [ids[item] for item in pairs[:, column]]
        for role, column in _LAYOUT_COLUMNS.get(file.layout.filename, _TRIPLET_COLUMNS).items()
    }
    if survey.judge_names:
        columns["judge"] = np.array([*survey.judge_names, ""], dtype=object)[survey.judges[first_rows]].tolist()
    columns["probability"] = model.predict_probabilities(survey, embedding)[first_rows].tolist()
    return Predictions(list(columns), list(map(list, zip(*columns.values(), strict=True))))


def _add_new_items(embedding: Embedding, new: Embedding) -> Embedding:
    """A new item replaces an existing one with the same id, as in `recommend`."""
    ids = new.items.ids + embedding.items.ids
    rows = np.sort(np.unique(np.array(ids, dtype=object), return_index=True)[1])
    return new.merge_rows(embedding, rows, Items.from_ids(ids[row] for row in rows))


def _is_unanswered(path: Path) -> bool:
    if is_store(path):
        return False
    header = find_header(open_raw_table(path), lambda row: headings.resolve_columns(row, UNANSWERED_COLUMNS))
    return header is not None and not headings.detect_formats(header.cells)
