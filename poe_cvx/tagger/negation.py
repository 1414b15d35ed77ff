"""English negation cues, shared by review mining and query parsing.

Negation scope differs between prose and queries, so `mentions` and `phrases` each implement their own.
"""

# The scope of these extends past "and".
CONJUNCTION_SCOPE_NEGATIONS = frozenset(["without", "lack", "lacks", "lacking", "minus", "sans"])
_NEGATION_TEXT = "no not non nor neither never nothing none hardly barely scarcely dont doesnt isnt arent"
NEGATIONS = CONJUNCTION_SCOPE_NEGATIONS | frozenset(_NEGATION_TEXT.split())
NEGATION_BIGRAMS = ("far from", "anything but", "free of", "devoid of", "absence of", "rather than", "instead of")
