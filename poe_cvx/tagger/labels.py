"""Display labels for words, such as "slow tempo" for CAL500's NOT-Song-Fast_Tempo, and text normalisation."""

import re
import unicodedata

_CAL500_WORD_PATTERN = re.compile(r"(NOT-)?(Emotion|Genre-Best|Genre|Instrument|Song|Usage|Vocals)_?-[-_]*(.+)")
_COMBINING_ACCENT_PATTERN = re.compile(r"[\u0300-\u036f]")
_PUNCTUATION_TABLE = str.maketrans(
    dict.fromkeys("'`\u00b4\u2018\u2019\u02bc") | dict.fromkeys("\u2010\u2011\u2013\u2014", "-")
)
# (positive label, negative label) for CAL500's bipolar scales whose raw names are unclear.
_BIPOLAR_SCALE_LABELS = {
    "changing energy level": ("changing energy", "steady energy"),
    "fast tempo": ("fast tempo", "slow tempo"),
    "heavy beat": ("heavy beat", "light beat"),
    "high energy": ("high energy", "low energy"),
    "like": ("likeable", "not likeable"),
    "positive feelings": ("positive feelings", "negative feelings"),
    "quality": ("well made", "not well made"),
    "recommend": ("worth recommending", "not worth recommending"),
    "recorded": ("studio-recorded", "recorded live"),
    "tonality": ("major tonality", "minor tonality"),
}
BEST_GENRE_SUFFIX = " (best fit)"


def make_readable_label(word: str) -> str:
    match = _CAL500_WORD_PATTERN.fullmatch(word)
    if not match:
        return _normalize_spaces(word) or word
    negated, category, name = match.groups()
    text = _normalize_spaces(name.replace("/", " / ")).lower().replace("r&b", "R&B").replace("agressive", "aggressive")
    if category == "Song" and text in _BIPOLAR_SCALE_LABELS:
        return _BIPOLAR_SCALE_LABELS[text][bool(negated)]
    text = re.sub(r"(.+) \((\w+)\)", r"\2 \1", text).replace("-solo", " solo").replace("vocals solo", "vocal solo")
    text = re.sub(r"^texture (.+)", r"\1 texture", text)
    if category == "Vocals" and "vocal" not in text:
        text = f"vocals {text}" if " with " in text else f"{text} vocals"
    return ("not " if negated else "") + text + (BEST_GENRE_SUFFIX if category == "Genre-Best" else "")


def split_synonyms(label: str) -> list[str]:
    """Split a label such as "not calming / soothing" into "not calming" and "not soothing"."""
    first, *alternatives = label.removesuffix(BEST_GENRE_SUFFIX).split(" / ")
    return [first, *(f"not {alternative}" if first.startswith("not ") else alternative for alternative in alternatives)]


def fold_case_and_accents(text: str) -> str:
    """Return `text` case-folded and without accents."""
    return (
        text.lower()
        if text.isascii()
        else _COMBINING_ACCENT_PATTERN.sub("", unicodedata.normalize("NFKD", text.casefold()))
    )


def normalize_search_text(text: str) -> str:
    """Normalise a title or name for matching: fold case and accents, remove apostrophes and unify dashes."""
    return (
        text.lower().replace("'", "").replace("`", "")
        if text.isascii()
        else fold_case_and_accents(text.translate(_PUNCTUATION_TABLE))
    )


def _normalize_spaces(text: str) -> str:
    return " ".join(text.replace("_", " ").split())
