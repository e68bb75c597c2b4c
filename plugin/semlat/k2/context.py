"""Document context: which lattices of a batch share a document, and its earlier utterances."""

import functools
import itertools
from collections.abc import Hashable, Mapping, Sequence

import k2

from semlat.errors import InputError, check_type
from semlat.k2.attributes import count_members
from semlat.k2.from_fsa import Batch, check_length
from semlat.semantics.document import DocumentHistory
from semlat.semantics.scorer import SemanticScorer

get_default_scorer = functools.cache(SemanticScorer)


class Context:
    """The utterances of earlier batches, by document. Pass the same instance with each batch.

    Utterances are ordered by id, and a repeated id replaces the earlier utterance. So in a second
    pass each utterance has its whole document as context, as on the command line.
    """

    def __init__(self) -> None:
        self._histories: dict[str, dict[float | None, DocumentHistory]] = {}
        self._id_counter = itertools.count()

    def forget(self, document: Hashable) -> None:
        """Free the history of `document`, if it has one."""
        self._histories.pop(str(document), None)

    def assign_ids(self, ids: Sequence[str] | None, lattice: k2.Fsa) -> Sequence[str]:
        """Return `ids`, or if it is None, the next consecutive numbers."""
        check_type(lattice, k2.Fsa, "lattice")
        count = count_members(lattice)
        return [str(next(self._id_counter)) for _ in range(count)] if ids is None else ids

    def bind_scorer(
        self, scorer: SemanticScorer, documents: Mapping[str, str], lm_scale: float | None = None
    ) -> SemanticScorer:
        """Return a copy of `scorer` that reads and updates the history of each id's document.

        Posteriors depend on `lm_scale`, so each scale has its own histories.
        """
        histories = {
            id: self._histories.setdefault(name, {}).setdefault(lm_scale, DocumentHistory())
            for id, name in documents.items()
        }
        return scorer.with_histories(histories)


def map_ids_to_documents(batch: Batch, documents: Sequence[Hashable] | None) -> dict[str, str]:
    """Return each utterance's document name, or an empty dict if `documents` is None."""
    if documents is None:
        return {}
    if len(set(batch.ids)) < len(batch.ids):
        raise InputError("ids must be distinct, but two lattices of the batch have the same id")
    check_length(documents, len(batch.ids), "documents")
    return dict(zip(batch.ids, map(str, documents), strict=True))
