"""From a comparison's distance difference to the probability that a judge agrees with it."""

from dataclasses import dataclass

import numpy as np

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.data.survey import Survey
from poe_cvx.model.embedding import Embedding
from poe_cvx.program.comparisons import Comparisons

MAX_SLOPE = 100.0
DECAY_BOUNDS = 0.1, 2.0
EXPONENT_BOUNDS = 0.4, 1.2
CONFIDENCE_BIN_COUNT = 10


def compute_normalized_differences(
    comparisons: Comparisons, embedding: Embedding, training_embedding: Embedding | None = None
) -> FloatArray:
    """Return d(farther) - d(closer) over the total variance, so that different fits can use one calibration."""
    total_variance = (training_embedding or embedding).variances.sum() or 1.0
    return comparisons.compute_distance_differences(embedding.coordinates, embedding.offsets) / total_variance


@dataclass(frozen=True)
class Calibration:
    """A judge guesses with probability `lapse_rate`, or else agrees with log odds `slope` * difference ** `exponent`.

    An exponent below 1 fits real judges, who discriminate less among items that are all far apart. Among new items,
    the slope is multiplied by `decay` for each new item of a comparison after the first.
    """

    slope: float
    lapse_rate: float
    exponent: float = 1.0
    decay: float = 1.0

    @classmethod
    def fit(cls, differences: FloatArray, weights: FloatArray, new_counts: IntArray | int = 1) -> "Calibration":
        """Fit by maximum likelihood to the normalised distance `differences` of held-out answers."""
        from scipy.optimize import minimize  # slow to import
        from scipy.special import expit

        if not differences.any():
            return CHANCE
        scale = np.sqrt(np.average(np.square(differences), weights=weights))

        def compute_log_loss(parameters: FloatArray) -> float:
            slope, lapse_rate, exponent, decay = parameters
            logits = slope * decay ** (new_counts - 1) * _apply_signed_power(differences / scale, exponent)
            return -np.average(np.log(lapse_rate / 2 + (1 - lapse_rate) * expit(logits)), weights=weights)

        min_lapse_rate = 2 / (len(differences) + 2)  # Laplace smoothing, so a few unanimous answers give no certainty
        bounds = [(0, MAX_SLOPE), (min_lapse_rate, 1), EXPONENT_BOUNDS, DECAY_BOUNDS]
        slope, lapse_rate, exponent, decay = minimize(
            compute_log_loss, [1.0, min_lapse_rate, 1.0, 1.0], bounds=bounds
        ).x
        return cls(float(slope / scale**exponent), float(lapse_rate), float(exponent), float(decay))

    def to_dict(self) -> dict[str, float]:
        """Return the parameters under their JSON keys."""
        return {"steepness": self.slope, "lapse": self.lapse_rate, "power": self.exponent}

    def predict_probabilities(
        self, survey: Survey, differences: FloatArray, new_counts: IntArray | int = 1
    ) -> FloatArray:
        """Return, for each comparison, the probability of its whole answer. An odd one out has three options."""
        answers = np.unique(survey.answers, return_inverse=True)[1]
        option_counts = 1 + np.bincount(answers)
        # Options are centred before the power is applied, so that their probabilities sum to 1.
        means = (np.bincount(answers, differences) / option_counts)[answers]
        terms = _apply_signed_power(2 * np.array([differences - means, means]), self.exponent)
        logits = self.slope * self.decay ** (new_counts - 1) * terms.sum(axis=0) / 2
        alternative_odds = np.bincount(answers, np.exp((-logits).clip(max=500)))
        return (self.lapse_rate / option_counts + (1 - self.lapse_rate) / (1 + alternative_odds))[answers]


CHANCE = Calibration(slope=0.0, lapse_rate=1.0)


def _apply_signed_power(values: FloatArray, exponent: float) -> FloatArray:
    return np.sign(values) * np.abs(values) ** exponent


def compute_calibration_error(probabilities: FloatArray, weights: FloatArray | None = None) -> float:
    """Return the expected calibration error, over ten bins of confidence from 1/2 to 1.

    `probabilities` are those of the observed answers, each a choice between two options.

    >>> round(compute_calibration_error(np.array([0.9, 0.9, 0.9, 0.1])), 2)
    0.15
    """
    weights = np.ones(len(probabilities)) if weights is None else weights
    confidences, outcomes = np.maximum(probabilities, 1 - probabilities), (1 + np.sign(probabilities - 0.5)) / 2
    bins = ((2 * confidences - 1) * CONFIDENCE_BIN_COUNT).astype(int).clip(max=CONFIDENCE_BIN_COUNT - 1)
    return float(np.abs(np.bincount(bins, weights * (outcomes - confidences))).sum() / weights.sum())
