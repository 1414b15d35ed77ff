"""The solve summary and the report's methods paragraph list the same departures from the paper."""

import pytest

from poe_cvx import Settings, learn, load_data
from poe_cvx.model.departures import list_departures

KERNELS = "tag,x"
# For each departure that applies to KERNELS by default: a phrase of the summary, and one of the methods paragraph.
PHRASES = {
    "constraints": ("counts as a vote", "every answer as a vote"),
    "term_counts": ("are logarithmic", "logarithmic term counts"),
    "normalize_terms": ("keep negations", "term normalisation"),
    "scale_features": ("feature columns", "feature columns"),
    "scale_kernels": ("kernels are scaled", "kernels scaled"),
    "prior": ("cosine distance", "cosine distances"),
    "impute": ("filled in", "imputation"),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], set(PHRASES)),
        (["--no-impute", "--no-scale-kernels"], set(PHRASES) - {"impute", "scale_kernels"}),
        (["--paper"], set()),
        (["--paper", "--normalize-terms", "--scale-features"], {"normalize_terms", "scale_features"}),
    ],
)
def test_summary_departures_match_methods_paragraph(run_json, small, options, expected):
    arguments = ("--data", small, "--kernels", KERNELS, "--tol", 0.01, "--jobs", 1, *options)
    departures = run_json("solve", *arguments)["departures"]
    methods = run_json("report", *arguments, "--resamples", 0)["methods"]
    assert len(departures) == len(expected)
    assert {name for name, (phrase, _) in PHRASES.items() if phrase in " ".join(departures)} == expected
    assert {name for name, (_, phrase) in PHRASES.items() if phrase in methods} == expected


@pytest.mark.parametrize("setting", ["normalize_terms", "scale_features", "scale_kernels", "prior", "impute"])
def test_disabling_one_setting_removes_only_its_departure(small, setting):
    model = learn(load_data(small), Settings(KERNELS, tol=0.1, **{setting: False}))
    assert {departure.setting for departure in list_departures(model)} == set(PHRASES) - {setting}
