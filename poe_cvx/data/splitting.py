"""Partition a survey by what was observed, so that no training comparison reveals a test comparison."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from poe_cvx.common.arrays import BoolArray, IntArray
from poe_cvx.data.survey import Survey
from poe_cvx.program.comparisons import index_pairs


@dataclass(frozen=True, eq=False)
class SamplingUnits:
    """The observations from which a survey's comparisons derive: its questions, judges or rated pairs.

    The numbering depends on item ids and judge names, and not on the order of the rows or of the items.

    Attributes
    ----------
    split : {"comparisons", "judges", "pairs"}
    indices : ndarray of int, shape (n_comparisons, 1) or, for pairs, (n_comparisons, 2)
        The units of each comparison, numbered consecutively from 0.
    """

    split: str
    indices: IntArray

    @classmethod
    def from_survey(cls, survey: Survey, ids: Sequence[str], split: str) -> "SamplingUnits":
        """Label the comparisons of `survey`, whose items have the `ids`."""
        if split == "judges":
            labels = np.unique(rank_names(survey.judge_names)[survey.judges], return_inverse=True)[1]
            return cls(split, labels[:, None])
        comparisons = replace(survey.comparisons, pairs=rank_names(ids)[survey.comparisons.pairs])
        if split == "pairs":
            return cls(split, np.column_stack(index_pairs(comparisons.pairs)))
        return cls(split, replace(survey, comparisons=comparisons).label_questions()[:, None])

    @property
    def count(self) -> int:
        return int(self.indices.max(initial=-1)) + 1

    def split_rows(self, survey: Survey, is_held_out: BoolArray) -> tuple[BoolArray, BoolArray]:
        """Return masks of the training rows, which have no held-out unit, and the test rows, which have no other.

        A comparison of a held-out pair with a training pair is neither: the training rating half determines it.
        """
        cells = is_held_out[self.indices]
        return survey.reduce_all_by_answer(~cells.max(axis=1)), survey.reduce_all_by_answer(cells.min(axis=1))


def rank_names(names: Sequence[str]) -> IntArray:
    """Return each name's index in sorted order."""
    return np.argsort(np.argsort(np.array(names, dtype=object)))


def select_answer_split(survey: Survey, prefer_judges: bool = False) -> str:
    """Return the finest split whose units are independent or, with `prefer_judges`, judges if there are many."""
    if (prefer_judges and survey.has_many_judges) or _is_sorting(survey):
        return "judges"
    return "pairs" if survey.derived else "comparisons"


def _is_sorting(survey: Survey) -> bool:
    """Return whether several judges each rated pairs on two levels, as in a free sorting.

    Being sorted together is transitive, so a judge's other pairs determine a held-out one.
    """
    if not survey.derived or (survey.judges < 0).any() or len(np.unique(survey.judges)) < 2:
        return False
    closer, farther = np.array(index_pairs(survey.comparisons.pairs)) * len(survey.judge_names) + survey.judges
    return not np.isin(closer, farther).any()
