"""Explain a result in terms: what neighbours have in common, and which parts of a typed query were used."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from poe_cvx.common.text import quote_for_message
from poe_cvx.kernels.text import BioKernel, Tag, TagKernel
from poe_cvx.model.embedding import Embedding, Neighbour
from poe_cvx.model.model import Model

MAX_TERMS_PER_SOURCE = 5
MAX_SUGGESTED_TAGS = 5


@dataclass(frozen=True)
class QueryDiagnostics:
    """The problems with a typed query.

    Attributes
    ----------
    unknown_tags, unknown_words : list of str
        Terms outside the model's vocabulary.
    weak : bool
        Whether the query matches almost nothing, so that its neighbours are unreliable.
    suggested_tags : dict of str to str
        For some of `unknown_tags`, a similar tag that the model knows.
    """

    unknown_tags: list[str]
    unknown_words: list[str]
    weak: bool
    suggested_tags: dict[str, str] = field(default_factory=dict)

    def format_suggestions(self) -> str:
        """Return a question such as "did you mean 'rap' for 'rapper'?", or "" if there is no suggestion."""
        pairs = [f"{quote_for_message(new)} for {quote_for_message(old)}" for old, new in self.suggested_tags.items()]
        return f"did you mean {', '.join(pairs)}?" if pairs else ""


def read_query(model: Model, tags: Iterable[str] = (), text: str = "") -> QueryDiagnostics:
    """Check a typed query against the model's vocabulary.

    Parameters
    ----------
    model : Model
    tags : iterable of str
    text : str

    Returns
    -------
    QueryDiagnostics
        The unknown tags and words, and whether the rest resembles any training item.
    """
    builders = {kernel.kind: kernel.builder for kernel in model.kernels if kernel.kind in ("tag", "bio")}
    tag_builder, bio_builder = builders.get("tag"), builders.get("bio")
    tags = list(dict.fromkeys(filter(None, map(str.strip, tags))))
    kinds = {kernel.kind for kernel in model.kernels}  # an encoder has no fixed vocabulary
    unknown_tags = [
        tag
        for tag in tags
        if not ("tag:encoded" in kinds or (tag_builder and tag_builder.has_known_features([Tag(tag, 1)])))
    ]
    suggestions = {
        tag: suggestion
        for tag in unknown_tags[:MAX_SUGGESTED_TAGS]
        if isinstance(tag_builder, TagKernel) and (suggestion := tag_builder.suggest_tag(tag))
    }
    has_no_known_tag = len(unknown_tags) == len(tags)
    if "bio:encoded" in kinds:
        return QueryDiagnostics(unknown_tags, [], False, suggestions)
    if not isinstance(bio_builder, BioKernel):
        return QueryDiagnostics(unknown_tags, list(dict.fromkeys(text.split())), has_no_known_tag, suggestions)
    is_weak = has_no_known_tag and bio_builder.is_foreign(text)
    return QueryDiagnostics(unknown_tags, bio_builder.find_unknown_words(text), is_weak, suggestions)


def reasons(model: Model, query: Embedding, index: int, neighbours: Sequence[Neighbour]) -> list[dict[str, list[str]]]:
    """List the tags and words that an item has in common with each of its neighbours.

    Parameters
    ----------
    model : Model
    query : Embedding
        The embedding that holds the item: `model.embedding`, or that of new items.
    index : int
        The item's index in `query`.
    neighbours : sequence of Neighbour
        Its neighbours among the model's items.

    Returns
    -------
    list of dict
        For each neighbour, up to five common terms by source name.

    Examples
    --------
    >>> from poe_cvx import Settings, learn, load_data
    >>> model = learn(load_data(), Settings(kernels=("tag",)))
    >>> query = model.place_one(tags=["thrash"])
    >>> reasons(model, query, 0, query.neighbours(0, k=1, among=model.embedding))
    [{'tag': ['thrash']}]
    """
    common_terms: list[dict[str, list[str]]] = [{} for _ in neighbours]
    for kernel in model.kernels:
        if kernel.kind not in ("tag", "bio") or not isinstance(builder := kernel.builder, TagKernel | BioKernel):
            continue
        builder_rows = np.full(len(model.items), -1)  # it holds only the training items that have its source
        builder_rows[model.training_indices[kernel.has_source]] = np.arange(kernel.has_source.sum())
        if not query.summaries:
            vector = builder.vectors[[builder_rows[index]]] if builder_rows[index] >= 0 else None
        else:
            vector = builder.compute_vector(summary) if (summary := query.summaries[kernel.name][index]) else None
        for terms, neighbour in zip(common_terms, neighbours, strict=True):
            row = builder_rows[neighbour.index]
            has_both = vector is not None and row >= 0
            terms[kernel.name] = builder.find_common_terms(vector, row)[:MAX_TERMS_PER_SOURCE] if has_both else []
    return common_terms
