"""A paragraph for a paper's methods section, generated from a study's settings and results."""

from collections.abc import Sequence
from typing import Any

from poe_cvx import __version__
from poe_cvx.common.choices import FEATURELESS_KERNELS
from poe_cvx.data.dataset import UNKNOWN_IDS
from poe_cvx.data.trials import BLANKS, NON_TRIALS, REJECTED, TIES
from poe_cvx.model.departures import Departure
from poe_cvx.report.sections import UNUSABLE

REFERENCES = [
    "McFee, B., and Lanckriet, G. (2009). Heterogeneous embedding for subjective artist similarity. In Proceedings of "
    "the 10th International Society for Music Information Retrieval Conference (ISMIR).",
]
_DROP_CAUSE_PHRASES = {
    TIES: "with a tie",
    BLANKS: "left blank or skipped",
    NON_TRIALS: "without a trial",
    REJECTED: "from rejected assignments",
    UNKNOWN_IDS: "naming an unknown item",
    UNUSABLE: "naming one item twice or having weight 0",
}
_SPLIT_DESCRIPTIONS = {
    "judges": "{n_folds}-fold cross-validation over judges",
    "comparisons": "{n_folds}-fold cross-validation over questions",
    "pairs": "{n_folds}-fold cross-validation over rated pairs",
    "held_out": "a test on the randomly chosen questions, which were held out",
}


def format_methods(report_data: dict[str, Any], departures: Sequence[Departure]) -> str:
    """Return the paragraph. `report_data` has the sections of `Report.facts`."""
    certificate = report_data["certificate"]
    sentences = [
        *_describe_inputs(report_data["data"], certificate, report_data["synthetic"]),
        *_describe_exclusions(report_data["data"], certificate),
        *_describe_program(certificate, departures),
        _describe_certificate(certificate, report_data["certified"]),
    ]
    if scores := report_data["accuracy"]:
        answers = "uncontradicted held-out answers" if scores["uncontradicted_only"] else "held-out answers"
        verdict = ", which was not significantly better than chance" * (not report_data["beats_chance"])
        sentences += [
            f"In {_SPLIT_DESCRIPTIONS[scores['split']].format(**scores)}, the embedding predicted "
            f"{scores['accuracy']:.1%} of the {answers} (chance {scores['chance']:.1%}){verdict}.",
            _describe_dimensions(report_data["dimensions"], certificate),
        ]
    if ratings := report_data["ratings"]:
        sentences.append(
            f"A fit in {_format_count(ratings['dims'], 'dimension')} had a Kruskal stress-1 of {ratings['stress']:.3f} "
            f"(primary approach to ties) and a Spearman correlation of {ratings['rank_correlation']:.3f} with the mean "
            f"ratings of the {ratings['n_pairs']:,} pairs that it was fitted to."
        )
    if uncertainty := report_data["uncertainty"]:
        sentences.append(
            f"The {uncertainty['level']:.0%} regions of the items come from {uncertainty['resamples']} refits to "
            f"random halves of the {uncertainty['unit']}, each aligned with the map by a Procrustes transformation."
        )
    if judges := report_data["judges"]:
        sentences.append(
            "Each judge's reliability was estimated from a model fitted without their answers. A judge was flagged if "
            f"{report_data['flag_rule']}; {sum(judge['flagged'] for judge in judges):,} of {len(judges):,} were "
            "flagged, and none was excluded on that ground."
        )
    return " ".join(sentences)


def _describe_inputs(data: dict[str, Any], certificate: dict[str, Any], synthetic: bool) -> list[str]:
    judges = f" by {data['n_judges']:,} judges" * (data["n_judges"] > 1)
    kind = "similarity judgements"
    if data["derived"]:
        kind = f"comparisons derived from {format(data['n_ratings'], ',') + ' ' if data['n_ratings'] else ''}ratings"
    item_count = data["n_items"] - data["n_unmapped_items"]
    kernels = certificate["kernels"]
    kernel_text = f"the kernel{'s' * (len(kernels) > 1)} {_join_phrases(kernels)}"
    features = f"no item features and {kernel_text}" if _is_featureless(certificate) else kernel_text
    return [
        f"We embedded {item_count:,} items from {data['n_answers']:,} {'synthetic ' * synthetic}{kind}{judges}, "
        f"using partial order embedding (McFee and Lanckriet, 2009) as implemented in poe-cvx {__version__}, with "
        f"{features}.",
        *(
            f"The source {source} was encoded by the pretrained model {encoder['name']} "
            f"(revision {encoder['revision'][:7]})."
            for source, encoder in certificate["encoders"].items()
        ),
    ]


def _describe_exclusions(data: dict[str, Any], certificate: dict[str, Any]) -> list[str]:
    """Return a sentence on each of the items and the answers that were left out, if there are any."""
    missing_data = "answers" if _is_featureless(certificate) else "features"
    item_counts = {
        "in no comparison": data["n_catalogue_items"] - data["n_items"],
        f"without {missing_data}": data["n_unmapped_items"],
    }
    item_phrases = [f"{count:,} {cause}" for cause, count in item_counts.items() if count]
    answer_phrases = [f"{count:,} {_DROP_CAUSE_PHRASES[cause]}" for cause, count in data["dropped"].items()]
    sentences = []
    if item_phrases:
        sentences.append(f"Of {data['n_catalogue_items']:,} items, the map leaves out {_join_phrases(item_phrases)}.")
    if answer_phrases:
        sentences.append(f"Before fitting, we dropped these rows of the input: {_join_phrases(answer_phrases)}.")
    if certificate["constraints"] == "order":
        sentences.append(
            f"Removing repeats, contradictions, cycles and redundancy left {certificate['n_constraints']:,} of the "
            f"{data['n_comparisons']:,} comparisons."
        )
    return sentences


def _describe_dimensions(dimensions: dict[str, Any], certificate: dict[str, Any]) -> str:
    basis = ", without features," * (dimensions["kernels"] != certificate["kernels"])
    procedure = f"Each fold was refitted{basis} at every rank up to {dimensions['dims'][-1]}"
    if dims := dimensions["recommended"]:
        return f"{procedure}, which supported {_format_count(dims, 'dimension')}: {dimensions['rule']}."
    if dims is None:
        return f"{procedure}, and the highest was still less accurate than the embedding on all its axes."
    return f"{procedure}, and none was significantly better than chance, so we interpreted no axis."


def _describe_program(certificate: dict[str, Any], departures: Sequence[Departure]) -> list[str]:
    """Return one sentence on the published components in use, and one on the departures if there are any."""
    components = {
        "the hinge loss": certificate["loss"] == "hinge",
        "the answers cleaned to a partial order": certificate["constraints"] == "order",
        "a variance term with a diameter bound": certificate["variance"],
        "diagonal weight matrices": certificate["diagonal"],
        f"a trace penalty (beta = {certificate['beta']:.6g}, gamma = {certificate['gamma']:.6g})": True,
    }
    sentences = [f"The convex program used {_join_phrases([text for text, used in components.items() if used])}."]
    if departures:
        phrases = "; ".join(departure.methods_text for departure in departures)
        sentences.append(f"The differences from the published algorithm were: {phrases}.")
    return sentences


def _describe_certificate(certificate: dict[str, Any], certified: bool) -> str:
    gap, rank = certificate["gap"], certificate["rank"]
    if certified:
        return f"A dual bound certified the solution as optimal to a relative gap of {gap:.1e}."
    if certificate["finished"]:
        return (
            f"The convex optimum was then refitted in {_format_count(rank, 'dimension')}. That fit is local and not "
            f"certified; its relative gap to the convex bound was {gap:.1e}."
        )
    return f"The solve stopped at a relative gap of {gap:.1e}, above its tolerance, so the solution is not certified."


def _is_featureless(certificate: dict[str, Any]) -> bool:
    return set(certificate["kernels"]) <= set(FEATURELESS_KERNELS)


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _join_phrases(phrases: Sequence[str]) -> str:
    """Join as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))
