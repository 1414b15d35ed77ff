"""The differences between a model's program and Algorithm 1 as published."""

from dataclasses import dataclass

from poe_cvx.kernels.answers import ANSWER_SOURCE_NAME
from poe_cvx.model import Model


@dataclass(frozen=True)
class Departure:
    """One difference from Algorithm 1 as published.

    Attributes
    ----------
    setting : str
        The field of `Settings` that controls it.
    summary_text : str
        A clause for the summary of a solve. It is a JSON value, so its wording is fixed.
    methods_text : str
        A noun phrase for the report's methods paragraph.
    """

    setting: str
    summary_text: str
    methods_text: str


def list_departures(model: Model) -> list[Departure]:
    """Return the departures that are enabled in `model.settings` and apply to the model's kernels."""
    settings, kinds, scales = model.settings, {kernel.kind for kernel in model.kernels}, model.ensemble.scales
    has_terms = bool(kinds & {"tag", "bio"})
    prior_weights = dict(model.map.prior_weights)
    answer_weight = prior_weights.pop(ANSWER_SOURCE_NAME, None)
    prior_text = ", ".join(f"{name} {weight:.3g}" for name, weight in prior_weights.items())
    scale_text = ", ".join(f"{name} x {scale:.3g}" for name, scale in scales.items())
    # Each row is the condition, then the fields of the Departure.
    candidates = [
        (
            settings.constraints == "votes",
            "constraints",
            "every answer counts as a vote, with no cleaning",
            "every answer as a vote",
        ),
        (
            has_terms and settings.term_counts == "log",
            "term_counts",
            "term counts are logarithmic",
            "logarithmic term counts",
        ),
        (
            has_terms and settings.normalize_terms,
            "normalize_terms",
            "tags keep negations and symbols, and unknown words change nothing",
            "term normalisation that keeps negations and symbols in tags and ignores out-of-vocabulary words",
        ),
        (
            bool(kinds & {"linear", "rbf"}) and settings.scale_features,
            "scale_features",
            "feature columns in different units are levelled",
            "standardisation of feature columns in different units",
        ),
        (
            len(scales) > 1 and settings.scale_kernels,
            "scale_kernels",
            f"kernels are scaled to one level of noise: {scale_text}",
            "kernels scaled to one level of noise",
        ),
        (
            bool(prior_weights),
            "prior",
            f"each source's own cosine distance is added, with a learned weight: {prior_text}",
            f"learned weights on the features' own cosine distances ({', '.join(prior_weights)})",
        ),
        (
            answer_weight is not None,
            "answer_prior",
            f"an item is nearer to what was picked for similar items, with a learned weight: {answer_weight or 0:.3g}",
            "a learned weight on leave-one-out ridge predictions of the picks",
        ),
        (
            model.n_implied > 0,
            "implied",
            f"{model.n_implied:,} implied comparisons say that a pick is nearer than a stranger",
            f"{model.n_implied:,} implied comparisons with random items",
        ),
        (
            settings.has_features and settings.impute,
            "impute",
            "a missing source or a brief description is filled in from similar items",
            "imputation of missing sources and short descriptions from similar items",
        ),
        (
            model.catalogue is not None and settings.truncate_kernels,
            "truncate_kernels",
            "a catalogue's text and audio kernels keep only their leading directions",
            "text and audio kernels truncated to their leading eigenvectors",
        ),
        (
            not settings.variance,
            "variance",
            "there is no variance term or diameter bound",
            "no variance term or diameter bound",
        ),
        (
            "design" in model.ensemble.parts and not any("design" in name for name in settings.kernels or ()),
            "unfold",
            "the design kernel is added, since near questions and weak features would fold the embedding",
            "the kernel of the question graph beside the features",
        ),
        (settings.delta is not None, "delta", "Delta is given, not derived from the order", "a given diameter bound"),
        (settings.loss == "logistic", "loss", "the loss is logistic", "the logistic loss"),
        (
            model.solution.stopped == "modified",
            "solver",
            "the solution is that of a modified CVXPY program",
            "a modified CVXPY program",
        ),
    ]
    return [Departure(*fields) for applies, *fields in candidates if applies]
