"""Held-out evaluation: folds, scores, tuning and curves."""

from poe_cvx.evaluation.cross_validation import Evaluation, FoldResult, evaluate, paired_difference
from poe_cvx.evaluation.folds import Fold, held_out_fold, make_folds

__all__ = ["Evaluation", "Fold", "FoldResult", "evaluate", "held_out_fold", "make_folds", "paired_difference"]
