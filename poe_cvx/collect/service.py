"""The survey of one data directory: its questionnaire, its store and its background jobs."""

from collections import deque
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from poe_cvx.audio.songs import read_songs
from poe_cvx.collect import participants
from poe_cvx.collect.background import BackgroundJob
from poe_cvx.collect.comparisons import ComparisonQuestionnaire
from poe_cvx.collect.game import ListenGame
from poe_cvx.collect.plan import Plan
from poe_cvx.collect.questionnaire import Questionnaire
from poe_cvx.collect.stimuli import Stimuli
from poe_cvx.collect.summary import summarize_answers
from poe_cvx.collect.words import WordQuestionnaire
from poe_cvx.collect.writer import StoreWriter
from poe_cvx.common.choices import COMPARISON_QUESTION_KINDS
from poe_cvx.common.errors import InputError
from poe_cvx.data.dataset import read_dataset
from poe_cvx.files.cache import get_cache_directory
from poe_cvx.files.directories import STORE_FILENAME, check_directory, find_file
from poe_cvx.tagger.annotations import read_vocabulary


class SurveyService:
    """The operations behind the HTTP routes. Each participant operation returns the state that their page renders."""

    def __init__(self, data_directory: str | Path, plan: Plan) -> None:
        data_directory = check_directory(data_directory)
        if data_directory.resolve().is_relative_to(get_cache_directory().resolve()):
            raise InputError(f"{data_directory} is in the cache, where answers could be lost; copy it elsewhere first")
        self.plan = plan
        self._jobs: dict[str, BackgroundJob] = {}  # only comparison surveys have jobs
        self._answers_version, self._reviewed_version = 0, -1
        if plan.question in COMPARISON_QUESTION_KINDS:
            self.questionnaire = self._set_up_comparisons(data_directory)
        else:
            self.questionnaire = self._set_up_annotations(data_directory)
        self._writer = StoreWriter(find_file(data_directory, STORE_FILENAME) or data_directory / STORE_FILENAME)

    @property
    def store_path(self) -> Path:
        return self._writer.path

    def start(self) -> None:
        for job in self._jobs.values():
            job.start()
        self._mark_answers_changed()

    async def close(self) -> None:
        for job in self._jobs.values():
            job.close()
        await self._writer.close()
        self.questionnaire.stimuli.close()

    async def check_eligibility(self, name: str, study: str) -> None:
        await self._writer.run_transaction(
            lambda db: participants.check_eligibility(db, self.plan.question, name, study)
        )

    async def register_participant(self, token: str, name: str, study: str) -> dict[str, Any]:
        def write_participant(db: Connection) -> dict[str, Any]:
            kind, question_count = self.plan.question, self.questionnaire.question_count
            participant = participants.register_participant(db, kind, token, name, study, question_count)
            return self.questionnaire.get_state(db, participant)

        return await self._writer.run_transaction(write_participant)

    async def get_state(self, token: str) -> dict[str, Any]:
        kind = self.plan.question
        return await self._writer.run_transaction(
            lambda db: self.questionnaire.get_state(db, participants.authenticate_participant(db, kind, token))
        )

    async def record_answer(
        self, token: str, question_id: int, choice: list[int] | None, milliseconds: int
    ) -> dict[str, Any]:
        def write_answer(db: Connection) -> dict[str, Any]:
            participant = participants.authenticate_participant(db, self.plan.question, token)
            self.questionnaire.record_answer(db, participant["id"], question_id, choice, milliseconds)
            return self.questionnaire.get_state(db, participant)

        state = await self._writer.run_transaction(write_answer)
        self._mark_answers_changed()
        return state

    async def delete_participant(self, name: str, study: str) -> int:
        """Delete one row of the researcher's page, and return the number of deleted answers."""
        answer_count = await self._writer.run_transaction(
            lambda db: participants.delete_participant(db, name, kind=self.plan.question, study=study)
        )
        self._mark_answers_changed()
        return answer_count

    def get_progress(self) -> dict[str, Any]:
        """Return the data of the researcher's page. Only this schedules the review, so it runs only on demand."""
        summary = summarize_answers(self.store_path, self.plan.question)
        stimuli = self.questionnaire.stimuli
        for answer in summary["latest"]:
            answer["subject"] = answer["subject"] and stimuli.describe_item(answer["subject"])
            answer["options"] = [
                stimuli.describe_item(option) if self._jobs else {"name": option} for option in answer["options"]
            ]
        errors = [self._writer.error_message] * bool(self._writer.error_message) + stimuli.error_messages
        if self._jobs:
            refit, review = self._jobs["refit"], self._jobs["review"]
            if self._reviewed_version != self._answers_version or "error" in review.result:
                self._reviewed_version = self._answers_version
                review.schedule()
            job_by_prefix = {"The refit failed, so questions are random": refit, "The review failed": review}
            errors += [
                f"{prefix}: {job.result['error']}" for prefix, job in job_by_prefix.items() if "error" in job.result
            ]
            review_result = dict(review.result)
            images = [stimuli.describe_item(item)["image"] for item in review_result.pop("map_ids", ())]
            if any(images):
                review_result["map"] = review_result["map"] | {"pictures": images}
            summary |= {"refits": refit.success_count, "reviews": review.success_count, "review": review_result}
        configuration = {
            "question": self.plan.question,
            "total": self.questionnaire.question_count,
            "items": len(stimuli.ids),
        }
        return summary | configuration | {"problems": errors}

    def _mark_answers_changed(self) -> None:
        self._answers_version += 1
        if self._jobs:
            self._jobs["refit"].schedule()

    def _set_up_comparisons(self, data_directory: Path) -> Questionnaire:
        """Create the background jobs, and return the questionnaire that the refit supplies."""
        data = read_dataset(data_directory, needs_answers=False)
        questionnaire = ComparisonQuestionnaire(self.plan, Stimuli.from_dataset(data, data_directory, self.plan.show))

        def replace_question_queue(result: dict[str, Any]) -> None:
            questionnaire.question_queue = deque(result.get("questions", ()))

        runner_arguments = {
            "data_directory": str(data_directory.resolve()),
            "item_ids": questionnaire.stimuli.ids,
            "kernels": self.plan.kernels,
        }
        self._jobs = {
            "refit": BackgroundJob("refit", runner_arguments, cooldown_factor=0, on_result=replace_question_queue),
            "review": BackgroundJob("review", runner_arguments, cooldown_factor=1),
        }
        return questionnaire

    def _set_up_annotations(self, data_directory: Path) -> Questionnaire:
        songs, vocabulary = read_songs(data_directory), read_vocabulary(data_directory, ())
        if not len(vocabulary):
            raise InputError(f"{data_directory} has no vocabulary; add vocabulary.csv, with the columns word,category")
        stimuli = Stimuli.from_songs(songs, self.plan.show)
        if not stimuli.ids:
            raise InputError(f"no song in {data_directory} has a playable audio file; check the paths in songs.csv")
        return (WordQuestionnaire if self.plan.question == "words" else ListenGame)(self.plan, stimuli, vocabulary)
