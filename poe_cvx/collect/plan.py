"""The configuration of a survey."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from poe_cvx.common.choices import ANNOTATION_QUESTION_KINDS, COMPARISON_QUESTION_KINDS
from poe_cvx.common.errors import InputError, Parameter, check_integer
from poe_cvx.common.limits import check_limit

CARD_FIELDS = ("name", "text", "image", "sound")
MAX_QUESTIONS_PER_PARTICIPANT = 10_000
_DEFAULTS_BY_QUESTION = {  # (prompt, question count)
    "triplet": ("Which of the two is more like this one?", 50),
    "odd": ("Which is the odd one out?", 50),
    "pick": ("Which of these is most like this one?", 25),
    "words": ("Mark every word that fits this song.", 10),
    "game": ("Pick the word that fits best, then the one that fits worst.", 8),
}


@dataclass(frozen=True)
class Plan:
    """The configuration of a survey. The parameters correspond to the options of `poe-cvx collect`.

    Parameters
    ----------
    question : {"triplet", "odd", "pick", "words", "game"}, default="triplet"
        The question type.
    questions : int, default=0
        The number of questions per participant, at most 10,000. With 0, it is the default for the question type.
    held_out : float, default=0.2
        The fraction of comparison questions that are random and reserved for testing.
    repeats : float, default=0.05
        The fraction of comparison questions that repeat one of the participant's earlier questions.
    show : tuple of str, optional
        The fields to display, from "name", "text", "image" and "sound". By default, images and sounds if most items
        have them, and otherwise names and text.
    prompt : str, optional
        The wording of the question; by default, that of the question type.
    instructions : str, optional
        Text to display before the first question. Unlike the option, this is the text and not a path.
    consent : str, optional
        Text that participants must agree to, likewise not a path.
    code : str, optional
        The completion code; by default, a random one per participant.
    return_url : str, optional
        An http or https URL that the final page links to.
    round_seconds : float, default=20
        The duration of a round of the game.
    kernels : tuple of str, optional
        The kernels of the model that selects questions; by default, as in `Settings`.
    seed : int, optional
        The seed for sampling and shuffling questions; by default, a random one.

    Raises
    ------
    InputError
        If a value is invalid, or `held_out + repeats` exceeds 1.

    Examples
    --------
    >>> Plan("odd").prompt
    'Which is the odd one out?'
    """

    question: str = "triplet"
    questions: int = 0
    held_out: float = 0.2
    repeats: float = 0.05
    show: tuple[str, ...] = ()
    prompt: str = ""
    instructions: str = ""
    consent: str = ""
    code: str = ""
    return_url: str = ""
    round_seconds: float = 20
    kernels: tuple[str, ...] | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        if self.question not in _DEFAULTS_BY_QUESTION:
            raise InputError(
                f"question is {self.question!r}; it must be one of "
                f"{COMPARISON_QUESTION_KINDS + ANNOTATION_QUESTION_KINDS}"
            )
        check_integer("questions", self.questions, 0)
        check_limit(self.questions, MAX_QUESTIONS_PER_PARTICIPANT, "questions per participant", "ask fewer")
        if not (self.held_out >= 0 and self.repeats >= 0 and self.held_out + self.repeats <= 1):
            raise InputError(
                Parameter("held_out", self.held_out),
                " and ",
                Parameter("repeats", self.repeats),
                " are invalid; these fractions must be non-negative and sum to at most 1",
            )
        if unknown_fields := set(self.show) - set(CARD_FIELDS):
            raise InputError(
                Parameter("show"),
                f" has the unknown field {unknown_fields.pop()!r}; choose among {', '.join(CARD_FIELDS)}",
            )
        if self.return_url:
            parse_hostname(self.return_url)
        if not self.round_seconds > 0:
            raise InputError(f"round_seconds is {self.round_seconds!r}; it must be positive")
        default_prompt, default_question_count = _DEFAULTS_BY_QUESTION[self.question]
        object.__setattr__(self, "prompt", self.prompt or default_prompt)
        object.__setattr__(self, "questions", self.questions or default_question_count)


def parse_hostname(url: str) -> str:
    """Return the hostname of an http or https URL. Raise InputError for any other string."""
    try:
        if (parts := urlsplit(url)).scheme in ("http", "https") and parts.hostname:
            return parts.hostname
    except ValueError:
        pass
    raise InputError(f"{url!r} is not an http or https URL; give one that starts with https://")
