"""The handles and parameters of the CVXPY programs, and the conversion of their solutions to models."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

from poe_cvx import InputError, Model, Settings, Study, check_model, load_data, solve
from poe_cvx.model.departures import list_departures
from poe_cvx.model.from_cvxpy import make_model
from poe_cvx.solvers.programs import reduced, verbatim
from solvers.problems import evaluate_reference_objective, make_random_problem

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")  # the tests check the accuracy
for_each_form = pytest.mark.parametrize("formulate", [verbatim, reduced])


@for_each_form
@pytest.mark.parametrize("options", [{}, {"diagonal": True}, {"variance": False, "loss": "logistic"}])
def test_handles_match_the_papers_formulas(formulate, options):
    problem = make_random_problem(3, n=6, priors=True, **options)
    program = formulate(problem)
    program.problem.solve("CLARABEL")
    objective, max_distance = evaluate_reference_objective(problem, program.get_factors())
    terms = program.variance - program.beta * program.slack - program.gamma * program.trace
    assert [program.objective.value, terms.value] == pytest.approx([objective] * 2, rel=1e-4)
    assert program.distances.value.max() == pytest.approx(max_distance, rel=1e-4)


@for_each_form
def test_parameters_change_the_optimum(formulate):
    problem, values = make_random_problem(3, n=6), {"beta": 20.0, "gamma": 2.0, "delta": 10.0}
    program = formulate(problem)
    program.problem.solve("CLARABEL")
    for name, value in values.items():
        getattr(program, name).value = value
    program.problem.solve("CLARABEL", enforce_dpp=True)
    expected = solve(replace(problem, **values), tol=1e-6).certificate.objective
    assert program.objective.value == pytest.approx(expected, rel=1e-4)


@for_each_form
def test_modified_objective_is_in_the_papers_units(formulate):
    problem = make_random_problem(3, n=6)
    program = formulate(problem)
    modified = program.modify(program.objective - problem.gamma * program.trace)
    modified.problem.solve("CLARABEL")
    expected = solve(replace(problem, gamma=2 * problem.gamma), tol=1e-6).certificate.objective
    assert modified.objective.value == pytest.approx(expected, rel=1e-4)


def test_modify_rejects_removal_of_unknown_constraint():
    with pytest.raises(InputError, match="no constraint 'diametre'"):
        reduced(make_random_problem(0)).modify(diametre=None)


@pytest.fixture(scope="module")
def template(small):
    return Study.prepare(load_data(small), Settings("tag")).subset(np.arange(14)).learn()


def test_saved_model_of_modified_program_meets_the_added_constraint(template, tmp_path):
    program = reduced(template.problem)
    program = program.modify(separation=program.distances[0, 1] == 7)
    program.problem.solve("CLARABEL")
    make_model(program, template).save(tmp_path / "model.poe")
    model = Model.load(tmp_path / "model.poe")
    first, second = model.embedding.coordinates[:2]
    assert np.square(first - second).sum() == pytest.approx(7, rel=1e-4)
    assert (model.solution.certified, model.solution.stopped) == (False, "modified")
    assert check_model(model).verdict == "inconclusive"
    assert "modified" in list_departures(model)[-1].methods_text


def test_model_takes_the_current_parameter_values(template):
    program = reduced(template.problem)
    program.gamma.value, program.delta.value = template.problem.gamma / 2, 5.0
    program.problem.solve("CLARABEL")
    model = make_model(program, template)
    assert (model.settings.gamma, model.settings.delta) == (template.problem.gamma / 2, 5)
    assert model.solution.certificate.objective == pytest.approx(solve(model.problem).certificate.objective, rel=2e-4)


def test_model_is_scaled_to_meet_a_removed_diameter_bound(template):
    program = reduced(template.problem)
    program = program.modify(diameter=None, separation=program.distances[0, 1] >= 2 * program.delta)
    program.problem.solve("CLARABEL")
    model = make_model(program, template)
    assert evaluate_reference_objective(model.problem, model.solution.factors)[1] == pytest.approx(model.problem.delta)


def test_make_model_rejects_infeasible_program(template):
    program = reduced(template.problem)
    program = program.modify(impossible=cp.sum(program.distances) <= -1)
    program.problem.solve("CLARABEL")
    with pytest.raises(InputError, match="no solution"):
        make_model(program, template)


def test_make_model_rejects_program_of_another_problem(template):
    with pytest.raises(InputError, match="another problem"):
        make_model(reduced(make_random_problem(0)), template)
