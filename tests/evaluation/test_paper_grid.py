import pytest


@pytest.mark.slow
def test_paper_preset_sweeps_the_papers_range_of_gamma(run_json, small):
    output = run_json("evaluate", "--data", small, "--kernels", "tag", "--paper", "--folds", 2, "--betas", 100)
    assert output["sweep"]["gammas"] == [100, 300, 1000]


@pytest.mark.parametrize(("gamma", "expected_count"), [(1000, 0), (1001, 1)])
def test_paper_preset_reports_gamma_outside_the_papers_range(run, small, tmp_path, gamma, expected_count):
    arguments = "--data", small, "--kernels", "tag", "--paper", "--beta", 1000, "--gamma", gamma
    summary = run("solve", *arguments, "--out", tmp_path / "model.poe").stdout
    assert summary.count("is outside") == summary.count("gamma 1,001 is outside [100, 1000]") == expected_count
