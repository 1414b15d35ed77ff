"""The survey's slow computations, which `BackgroundJob` runs in a child process."""

import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from poe_cvx.asking import next_questions
from poe_cvx.common.errors import InputError
from poe_cvx.data.comparison_files import ComparisonFile
from poe_cvx.data.dataset import read_dataset
from poe_cvx.data.survey import Survey
from poe_cvx.evaluation.fold_evaluator import CURVE_TOLERANCE
from poe_cvx.evaluation.folds import make_folds
from poe_cvx.evaluation.learning_curve import learning_curve
from poe_cvx.inference.judges import judge_reliability
from poe_cvx.maps import ItemMap
from poe_cvx.maps.page import HOVER_NEIGHBOUR_COUNT, build_map_data
from poe_cvx.model import Model
from poe_cvx.settings import Settings
from poe_cvx.study import Study

SOLVE_TIMEOUT_SECONDS = 120
MIN_REFIT_QUESTIONS, MAX_REFIT_QUESTIONS = 250, 4000


class JobRunner:
    """The state of a job. Sources are read once, answers on every run, and each fit warm-starts from the last."""

    def __init__(self, data_directory: str, item_ids: Sequence[str], kernels: Sequence[str] | None) -> None:
        self._data_directory, self._data = Path(data_directory), read_dataset(data_directory, needs_answers=False)
        self._item_indices = np.array([self._data.sources.index_by_id[item] for item in item_ids])
        settings = Settings(tuple(kernels) if kernels else None, max_seconds=SOLVE_TIMEOUT_SECONDS)
        self._study = Study.prepare(self._data, settings).subset(self._item_indices)
        self._model: Model | None = None
        self._previous_answer_count = self._study.survey.n_answers

    def run_refit(self) -> dict[str, Any]:
        """Return the next "questions", as item ids: twice as many as were answered since the previous refit.

        Held-out answers are excluded, since they would otherwise leak into the training set through the selection.
        """
        study = self._reload_answers()
        survey = study.survey
        new_answer_count = survey.n_answers - self._previous_answer_count
        question_count = int(np.clip(2 * new_answer_count, MIN_REFIT_QUESTIONS, MAX_REFIT_QUESTIONS))
        self._previous_answer_count = survey.n_answers
        study = replace(study, survey=survey if survey.held_out is None else survey[~survey.held_out])
        if not len(study.survey):
            return {"questions": []}
        questions = next_questions(study, question_count, start=self._model)
        self._model = questions.model
        return {"questions": [[study.items.ids[item] for item in row] for row in questions.rows.tolist()]}

    def run_review(self) -> dict[str, Any]:
        """Return the researcher page's "map", "curve" and "judges", omitting any that has too few answers."""
        study = self._reload_answers()
        study = replace(study, settings=replace(study.settings, tol=CURVE_TOLERANCE))
        result: dict[str, Any] = {"answers": study.survey.n_answers}
        if not len(study.survey):
            return result
        self._model = study.learn(start=self._model)
        with suppress(InputError):
            item_map = ItemMap.of(self._model)
            result["map"] = build_map_data(item_map) | {"neighbours": item_map.find_neighbours(HOVER_NEIGHBOUR_COUNT)}
            result["map_ids"] = item_map.items.ids
        with suppress(InputError):
            if (folds := make_folds(study))[0].split == "held_out":
                result["curve"] = asdict(learning_curve(study, folds)) | {"tested": folds[0].test.n_answers}
        with suppress(InputError):
            result["judges"] = [asdict(judge) for judge in judge_reliability(study)]
        return result

    def _reload_answers(self) -> Study:
        files = ComparisonFile.read_directory(self._data_directory, required=False, items=self._data.sources)
        surveys = [file.to_survey(self._data.sources) for file in files]
        survey = Survey.concatenate(surveys) if surveys else self._data.survey[np.arange(0)]
        return replace(
            self._study, survey=survey.drop_unusable().select_items(self._item_indices, len(self._data.items))
        )


def generate_job_results(job_name: str, runner_arguments: dict[str, Any]) -> Iterator[str]:
    """Run the job "refit" or "review" once per iteration, and yield its result or its "error" as JSON."""
    warnings.simplefilter("ignore")  # the server has already shown the warnings about the data
    run_job = {"refit": JobRunner.run_refit, "review": JobRunner.run_review}[job_name]
    runner: JobRunner | None = None
    with threadpool_limits(1):
        while True:
            try:
                runner = runner or JobRunner(**runner_arguments)
                result_json = json.dumps(run_job(runner), allow_nan=False)
            except Exception as error:  # the survey continues without the result, whatever the cause
                result_json = json.dumps({"error": str(error) or type(error).__name__})
            yield result_json
