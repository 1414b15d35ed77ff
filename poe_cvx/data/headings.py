"""The supported formats of comparison files, and the readings that a header suggests.

Headings only propose readings. `column_roles` tests each one against the cells.
"""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from string import ascii_lowercase
from typing import NamedTuple

from poe_cvx.common.errors import InputError
from poe_cvx.common.text import quote_for_message

OPTION_ROLES = tuple(ascii_lowercase)
RANK_ROLES = tuple(f"rank_{letter}" for letter in OPTION_ROLES)  # the rank that option a received, and so on
RANKED_ROLES = tuple(f"ranked_{index + 1}" for index in range(len(OPTION_ROLES)))  # the option ranked first, and so on
ITEM_ROLES = frozenset({"anchor", "closer", "farther", "odd", "candidate", "options", *OPTION_ROLES, *RANKED_ROLES})
OPTIONAL_ROLES = ("judge", "query", "weight", "margin", "chosen_by")  # allowed in every format

# Headings are matched in lower case, without spaces or punctuation. Earlier patterns take precedence.
_NOUN = (
    "(?:doc|option|opt|image|img|pic|picture|item|object|stim|stimulus|clip|sound|song|audio|video|word|choice"
    "|candidate|alternative|comparison)"
)
_PREFIX = f"(?:input)?{_NOUN}?"
_ANCHOR = "anchor|head|reference|ref|center|centre|target|probe|standard|cue"
_VOTES = "(num|n)?(votes|count)"
_JUDGE = "(judge|participant|subject|worker|turker|rater|annotator|assessor|observer|respondent|listener|user)"
_LEAST_SIMILAR = ".*(least|less|dissim|differ|farth|furth|unlike|worst|reject|(not|un)(chosen|selected|picked)).*"
# Describes the trial or the judge. Such a column often has two or three values, as an answer does.
_COVARIATE = (
    "(is)?(cond|condition|group|list|version|gender|sex|practice|catch|repeat)|.*(confidence|certainty|clicks).*"
    "|answered(at|on|by)"
)
_ROLE_PATTERNS = {
    "anchor": (f"(input)?({_ANCHOR})", f"{_PREFIX}({_ANCHOR}){_NOUN}?", f"(input)?(query{_NOUN}?|stimulus)"),
    "closer": (f"{_NOUN}?(winner|closer?|near|nearer|positive){_NOUN}?",),
    "farther": (f"{_NOUN}?(loser|far|farther|further|negative){_NOUN}?",),
    "a": (f"{_PREFIX}left{_NOUN}?",),
    "b": (f"{_PREFIX}(middle|center|centre){_NOUN}?", f"{_PREFIX}right{_NOUN}?"),
    "c": (f"{_PREFIX}right{_NOUN}?",),
    "odd": (f"(answer)?(odd|oddoneout|oddone|oddball|outlier){_NOUN}?",),
    "answer": (
        "response|resp|choice|chosen|selected|selection|picked|winner",
        f"(?!({_COVARIATE}|{_LEAST_SIMILAR})$)answer(?!.*(time|rt|id|comments?|feedback)$).+",  # MTurk
        ".*resp.*keys",  # PsychoPy
        f"(chosen|selected|picked){_NOUN}|{_NOUN}(chosen|selected|picked)|{_JUDGE}(response|choice|answer)",
    ),
    "ranking": ("rankorder|rankedlist",),
    "different": (),
    "options": ("choices|stimuli|candidates",),
    "votes_a": (f"{_VOTES}(a|1|left)|({_NOUN}?[a1]|left){_VOTES}",),
    "votes_b": (f"{_VOTES}(b|2|right)|({_NOUN}?[b2]|right){_VOTES}",),
    "votes_c": (f"{_VOTES}[c3]|{_NOUN}?[c3]{_VOTES}",),
    "candidate": (),
    "rank": (),
    "dissimilarity": ("distance|dissim|dissimilarity(rating|score)",),
    "similarity": ("sim|similarity(rating|score)",),
    "query": (),
    "judge": (f"puid|{_JUDGE}(id|uid|nr)?", f"{_JUDGE}(code|name|no|num|number)",
              "prolificpid|(subj?|ppt|pp)(id|nr)?|pid|responseid"),
    "weight": (f"weights|counts|{_VOTES}|frequency|freq|wt|(num|n)(judges|raters|responses|answers)",),
    "margin": ("margins",),
    "chosen_by": (),
}  # fmt: skip
# For each series of roles, the pattern that captures a heading's letter or number in that series.
_SERIES_PATTERNS = {
    OPTION_ROLES: rf"(?:input)?(?:([a-z])|{_NOUN}([a-z]|\d\d?))",
    RANK_ROLES: rf"(?:answer)?(?:rank([a-z])|rank{_NOUN}([a-z]|\d\d?)|([a-z])rank|{_NOUN}([a-z]|\d\d?)rank)",
    RANKED_ROLES: r"(?:answer)?(?:rank|ranked|pick)(\d\d?)",
}
# One item may have several columns, such as anchor_id and anchor_name. A reading uses one suffix throughout.
_SUFFIXES = ("", "id", "name", "filename", "file", "path", "url", "html", "index", "idx")
_SUFFIX = re.compile(f"(?<=.)({'|'.join(_SUFFIXES)})$")
_WEAK_ANCHOR_HEADING = re.compile("(input)?(query|stimulus).*")
_ANSWER_HEADING = re.compile("|".join([*_ROLE_PATTERNS["answer"], "answer|correct|odd|ranking"]))
_WEIGHT_HEADING = re.compile("(.*votes|weights?|counts?)[a-d1-4]?")
_POSSIBLE_WEIGHT_HEADING = re.compile("n|w|times|repeats")
_POSSIBLE_ANSWER_HEADING = re.compile(
    "y|.*(answer|resp|choice|chose|select|pick|prefer|decision|judge?ment|vote|rating|result|outcome|label|button|key"
    "|click|closest|nearest|similar|rank).*"
)


class ComparisonFormat(NamedTuple):
    """A format in which comparisons are exported: its column roles and its tool-specific conventions."""

    name: str
    roles: tuple[str, ...]
    headings: tuple[str, ...] = ()  # the tool's heading pattern for each role; empty for the generic patterns
    answers: tuple[str, ...] = ()  # the tool's codes for the first option, the second and so on
    signature: str = ""  # an additional heading that identifies the tool


def _make_format(name: str, roles: str, headings: str = "", answers: str = "", signature: str = "") -> ComparisonFormat:
    return ComparisonFormat(name, tuple(roles.split()), tuple(headings.split()), tuple(answers.split()), signature)


def _make_option_formats(count: int) -> list[ComparisonFormat]:
    """Return the formats of an anchor with `count` options."""
    options, ranked = OPTION_ROLES[:count], RANKED_ROLES[:count]
    label = {2: "two options", 3: "three options"}.get(count, f"{count} options")
    return [
        ComparisonFormat(f"{label} and their ranks", ("anchor", *options, *RANK_ROLES[:count])),
        *(
            ComparisonFormat(f"{label} and ranked picks", ("anchor", *options, *ranked[:pick_count]))
            for pick_count in range(count, 1, -1)
        ),
        ComparisonFormat(f"{label} and a ranking", ("anchor", *options, "ranking")),
        ComparisonFormat(f"{label} and an answer", ("anchor", *options, "answer")),
    ]


_OPTION_COUNTS = range(len(OPTION_ROLES), 1, -1)
# A format precedes every format whose roles are a subset of its own.
FORMATS = (
    # salmon's head, winner and loser are 0-based positions in its list of targets.
    _make_format("salmon", "anchor closer farther", "headfilename winnerfilename loserfilename"),
    _make_format("salmon", "anchor closer farther", "head winner loser", signature="puid"),
    _make_format("NEXT", "anchor a b answer", "center left right answer"),
    _make_format("NEXT", "anchor a b answer", "targetcenter targetleft targetright targetwinner"),
    _make_format("THINGS", "a b c odd", "image1 image2 image3 choice", "1 2 3"),
    _make_format("MLDS", "a b c d different", "s1 s2 s3 s4 resp|response", "0 1"),
    _make_format("MLDS triads", "a b c different", "s1 s2 s3 resp|response", "0 1"),
    _make_format("MagnaTagATune", "a b c votes_a votes_b votes_c", signature="clip1numvotes"),
    _make_format("jsPsych", "anchor options answer", "stimulus choices response", signature="trialtype"),
    _make_format("triplets", "anchor closer farther"),
    _make_format("choices", "anchor candidate rank query"),
    *(file_format for count in _OPTION_COUNTS[:-2] for file_format in _make_option_formats(count)),
    _make_format("two pairs and an answer", "a b c d answer"),
    _make_format("two pairs and which differs more", "a b c d different"),
    _make_format("a triad and which pair differs more", "a b c different"),
    _make_format("quadruplets", "a b c d"),
    _make_format("three items and the odd one", "a b c odd"),
    *_make_option_formats(3),
    *_make_option_formats(2),
    *(ComparisonFormat("options in ranked order", ("anchor", *RANKED_ROLES[:count])) for count in _OPTION_COUNTS),
    _make_format("a list of options and a ranking", "anchor options ranking"),
    _make_format("a list of options and an answer", "anchor options answer"),
    _make_format("a ranked list", "anchor ranking"),
    _make_format("votes for the odd one", "a b c votes_a votes_b votes_c"),
    _make_format("votes for two options", "anchor a b votes_a votes_b"),
    _make_format("odd one out", "a b odd"),
    _make_format("a list of three items and the odd one", "options odd"),
    _make_format("dissimilarities", "a b dissimilarity"),
    _make_format("similarities", "a b similarity"),
    # A pick among three items, with no anchor, is the odd one.
    ComparisonFormat("three items and the odd one", ("a", "b", "c", "answer")),
    ComparisonFormat("a list of three items and the odd one", ("options", "answer")),
)
_GENERIC_FORMATS = {
    frozenset(file_format.roles) - set(OPTIONAL_ROLES): file_format
    for file_format in FORMATS
    if not (file_format.headings or file_format.signature)
}
_ROLES = frozenset({*_ROLE_PATTERNS, *OPTION_ROLES, *RANK_ROLES, *RANKED_ROLES})


class ColumnMapping(NamedTuple):
    """A format, and the column index of each of its roles."""

    file_format: ComparisonFormat
    column_indices: dict[str, int]


def detect_formats(header: Sequence[str]) -> list[ColumnMapping]:
    """Return a mapping for every format whose columns are all in `header`, in order of precedence."""
    normalized_headings = list(map(normalize_heading, header))
    mappings: list[ColumnMapping] = []
    for suffix in _SUFFIXES:
        if suffix and not any(heading.endswith(suffix) for heading in normalized_headings):
            continue
        columns_by_role = _find_role_columns(normalized_headings, suffix)
        if not columns_by_role and suffix:
            continue
        for file_format in FORMATS:
            if column_indices := _assign_roles(file_format, normalized_headings, columns_by_role):
                mapping = _add_optional_roles(file_format, column_indices, header)
                mappings += [mapping] * (mapping not in mappings)
    return mappings


def make_mapping(header: Sequence[str], column_indices: Mapping[str, int]) -> ColumnMapping | None:
    """Return the mapping with these roles and the optional ones in `header`, or None if no format has these roles."""
    file_format = _GENERIC_FORMATS.get(frozenset(column_indices) - set(OPTIONAL_ROLES))
    if file_format is None:
        return None
    mapping = _add_optional_roles(file_format, dict(column_indices), header)
    return mapping if mapping.column_indices.keys() >= set(file_format.roles) else None


def resolve_columns(header: Sequence[str], columns: Mapping[str, str]) -> ColumnMapping | None:
    """Resolve `columns`, which maps roles to headings, against `header`. Return None if a heading is absent."""
    remedy = "`poe-cvx import --help` lists the sets of roles"
    if unknown_roles := [role for role in columns if role not in _ROLES]:
        raise InputError(f"columns has no role {quote_for_message(unknown_roles[0])}; {remedy}")
    folded_headings = [heading.strip().casefold() for heading in header]
    if not all(heading.strip().casefold() in folded_headings for heading in columns.values()):
        return None
    column_indices = {role: folded_headings.index(heading.strip().casefold()) for role, heading in columns.items()}
    if len(set(column_indices.values())) < len(column_indices):
        raise InputError("columns assigns two roles to one heading; give each role a separate column")
    if mapping := make_mapping(header, column_indices):
        return mapping
    other_headings = ["" if index in column_indices.values() else heading for index, heading in enumerate(header)]
    if set(column_indices) <= set(OPTIONAL_ROLES) and (mappings := detect_formats(other_headings)):
        return ColumnMapping(mappings[0].file_format, mappings[0].column_indices | column_indices)
    raise InputError(f"columns has the roles {','.join(columns)}, which match no layout; {remedy}")


def find_role_column(role: str, header: Sequence[str]) -> int | None:
    """Return the index of the column whose heading best matches `role`, or None."""
    return next(iter(_find_role_columns(list(map(normalize_heading, header))).get(role, [])), None)


def find_role_columns(header: Sequence[str]) -> dict[str, list[int]]:
    """Return the columns whose headings match each role, with any suffix, in order of precedence."""
    normalized_headings = list(map(normalize_heading, header))
    columns_by_role: dict[str, dict[int, None]] = {}
    for suffix in _SUFFIXES:
        for role, column_indices in _find_role_columns(normalized_headings, suffix).items():
            columns_by_role.setdefault(role, {}).update(dict.fromkeys(column_indices))
    return {role: list(column_indices) for role, column_indices in columns_by_role.items()}


def differ_only_in_suffix(first: str, second: str) -> bool:
    """True for two headings of one item, such as head and head_filename."""
    names = {normalize_heading(first), normalize_heading(second)}
    return len(names) == 2 and len({_SUFFIX.sub("", name) for name in names}) == 1


def is_weak_anchor_heading(heading: str) -> bool:
    """True for `stimulus` and `query`, which may also head a prompt, a list of options or a trial number."""
    return bool(_WEAK_ANCHOR_HEADING.fullmatch(normalize_heading(heading)))


def is_answer_heading(heading: str) -> bool:
    return bool(_ANSWER_HEADING.fullmatch(normalize_heading(heading)))


def is_possible_answer_heading(heading: str) -> bool:
    """True for Decision and final_pick, but also for response_time, so the caller must inspect the cells."""
    return bool(_POSSIBLE_ANSWER_HEADING.fullmatch(normalize_heading(heading)))


def is_covariate_heading(heading: str) -> bool:
    """True for `condition`, `confidence_rating` and the like, which never head the answer."""
    return bool(re.fullmatch(_COVARIATE, normalize_heading(heading)))


def is_least_similar_heading(heading: str) -> bool:
    """True for `least_similar`, `not_chosen` and the like, whose cells are the opposite of an answer."""
    return bool(re.fullmatch(_LEAST_SIMILAR, normalize_heading(heading)))


def is_most_similar_heading(heading: str) -> bool:
    """True for `Answer.most_similar` and the like, whose cells are not the odd item."""
    has_keyword = re.search("similar|alike|closer|closest|nearest|pair", heading.lower())
    return bool(has_keyword) and not is_least_similar_heading(heading)


def is_weight_heading(heading: str, has_weight: bool) -> bool:
    """True for `votes` and the like, and also for `n` and `times` unless the file `has_weight` in another column."""
    patterns = [_WEIGHT_HEADING] if has_weight else [_WEIGHT_HEADING, _POSSIBLE_WEIGHT_HEADING]
    return any(pattern.fullmatch(normalize_heading(heading)) for pattern in patterns)


def normalize_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


@lru_cache(maxsize=2**12)
def _match_heading(heading: str, first_number: int = 1) -> dict[str, int]:
    """Return the precedence (0 is highest) of each role that a normalised heading matches."""
    if not heading[:1].isalpha():
        return {}
    precedences = {
        role: precedence
        for role, patterns in _ROLE_PATTERNS.items()
        for precedence, pattern in reversed(list(enumerate((role.replace("_", ""), *patterns))))
        if re.fullmatch(pattern, heading)
    }
    for roles, pattern in _SERIES_PATTERNS.items():
        if match := re.fullmatch(pattern, heading):
            label = "".join(filter(None, match.groups()))
            index = OPTION_ROLES.index(label) if label.isalpha() and label.isascii() else int(label) - first_number
            precedences |= dict.fromkeys(roles[index : index + 1] if index >= 0 else (), int(len(heading) > 1))
    return precedences


def _find_role_columns(normalized_headings: Sequence[str], suffix: str = "") -> dict[str, list[int]]:
    """Return the columns that match each role, best first. `suffix` is removed, and its columns take precedence."""
    stems = [heading if _match_heading(heading) else heading.removesuffix(suffix) for heading in normalized_headings]
    is_zero_based = any(stem.endswith("0") and "a" in _match_heading(stem, 0) for stem in stems)
    matches = sorted(
        (stem == heading, precedence, column_index, role)
        for column_index, (stem, heading) in enumerate(zip(stems, normalized_headings, strict=True))
        for role, precedence in _match_heading(stem, 0 if is_zero_based else 1).items()
    )
    columns_by_role: dict[str, list[int]] = {}
    for *_, column_index, role in matches:
        columns_by_role.setdefault(role, []).append(column_index)
    return columns_by_role


def _assign_roles(
    file_format: ComparisonFormat, normalized_headings: Sequence[str], columns_by_role: Mapping[str, list[int]]
) -> dict[str, int] | None:
    """Give each role of `file_format` its best unassigned column. Return None if a role has none."""
    if file_format.signature and file_format.signature not in normalized_headings:
        return None
    column_indices: dict[str, int] = {}
    for role_index, role in enumerate(file_format.roles):
        matches = columns_by_role.get(role, [])
        if file_format.headings:
            tool_headings = file_format.headings[role_index].split("|")
            matches = [index for index, heading in enumerate(normalized_headings) if heading in tool_headings]
        if not (matches := [index for index in matches if index not in column_indices.values()]):
            return None
        column_indices[role] = matches[0]
    return column_indices


def _add_optional_roles(
    file_format: ComparisonFormat, column_indices: dict[str, int], header: Sequence[str]
) -> ColumnMapping:
    columns_by_role = _find_role_columns(list(map(normalize_heading, header)))
    for role in OPTIONAL_ROLES:
        if matches := [index for index in columns_by_role.get(role, []) if index not in column_indices.values()]:
            column_indices.setdefault(role, matches[0])
    return ColumnMapping(file_format, column_indices)
