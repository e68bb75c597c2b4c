"""Dictionary meaning as knowledge sources. docs/semantics.md describes each column."""

import copy
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import numpy as np

from semlat.arrays import Floats, Tensor, compute_row_splits, convert_like
from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import SemlatError, check_type
from semlat.files import PathLike
from semlat.lattice import Lattice, posteriors
from semlat.lattice.coverage import VocabularyCoverage
from semlat.semantics.context import read_context
from semlat.semantics.dictionary import Dictionary, resolve_dictionary
from semlat.semantics.document import DocumentHistory, DocumentStatistics
from semlat.semantics.text import tokenize_text
from semlat.semantics.utterance_batch import UtteranceBatch, split_into_batches

DEFAULT_SEMANTIC_WEIGHTS = {
    "cache": 0.8,
    "topic": 0.6,
    "association": 0.2,
    "selection": 0.0,
    "usage": 0.0,
    "register": 0.0,
    "frequency": 0.0,
}
"""For a recogniser whose LM is unknown, and may already know all that the dictionary does."""

BUNDLED_LM_WEIGHTS = {
    "cache": 1.9,
    "topic": 1.7,
    "association": 0.47,
    "selection": 0.6,
    "usage": 0.4,
    "register": 0.4,
    "frequency": 0.0,
}
"""For lattices scored by PocketSphinx's trigram."""

SEMANTIC_COLUMNS = tuple(DEFAULT_SEMANTIC_WEIGHTS)


def _concatenate_posteriors(lattices: Sequence[Lattice]) -> Floats:
    return np.concatenate([posteriors(lattice) for lattice in lattices])


class SemanticScorer:
    """An arc scorer that adds the semantic columns.

    Args:
        dictionary: A dictionary, or a path for `load_dictionary`. The default is WordNet.
        context: Text that says what the recordings are about, or the path of a file with it.
        columns: The names of the columns to add. The default is all of them.
        encoding: The text encoding of the `context` file, and of a `dictionary` file.

    Raises:
        InputError: If `context` has the form of a path but names no file.
        SemlatError: If a name in `columns` is unknown.
        TypeError: If an argument has the wrong type.
    """

    def __init__(
        self,
        dictionary: Dictionary | PathLike | None = None,
        context: PathLike = "",
        columns: Collection[str] = SEMANTIC_COLUMNS,
        encoding: str = DEFAULT_ENCODING,
    ) -> None:
        check_type(context, str | os.PathLike, "context")
        check_type(columns, Collection, "columns")
        check_type(encoding, str, "encoding")
        columns = columns.replace(",", " ").split() if isinstance(columns, str) else columns
        if unknown := set(columns) - set(SEMANTIC_COLUMNS):
            raise SemlatError(f"no column is called {min(unknown)}; there are {SEMANTIC_COLUMNS}")
        self.dictionary = resolve_dictionary(dictionary, encoding)
        self.columns = columns
        self.context_text = read_context(context, encoding)
        self.context = tokenize_text(self.context_text)
        self._histories: Mapping[str, DocumentHistory] | None = None
        self._coverage = VocabularyCoverage(
            f"the dictionary {self.dictionary.name}", "is it for this language?"
        )

    def with_histories(self, histories: Mapping[str, DocumentHistory]) -> "SemanticScorer":
        """Return a copy that takes each utterance's document from `histories`, by utterance id.

        Scoring an utterance stores it in its history, replacing any earlier version. Utterances
        are ordered by id, and one without a history is scored alone.
        """
        scorer = copy.copy(self)
        scorer._histories = histories
        return scorer

    def score_arcs(self, document: Sequence[Lattice]) -> Iterator[Lattice]:
        """Yield each lattice of `document` with the columns added. Arcs without a word get 0."""
        defaults = {name: DEFAULT_SEMANTIC_WEIGHTS[name] for name in self.columns}
        for batch, scores in self.score_words(document, self.columns):
            row_splits = compute_row_splits([lattice.num_arcs for lattice in batch.lattices])
            columns = np.zeros((len(scores), row_splits[-1]))
            for column, word_scores in zip(columns, scores.values(), strict=True):
                column[batch.arcs] = word_scores
            blocks = np.hsplit(columns, row_splits[1:-1])
            for lattice, block in zip(batch.lattices, blocks, strict=True):
                yield lattice.with_scores(dict(zip(scores, block, strict=True)), defaults)

    def score_words(
        self,
        lattices: Sequence[Lattice],
        columns: Collection[str],
        get_posteriors: Callable[[Sequence[Lattice]], Tensor] = _concatenate_posteriors,
    ) -> Iterator[tuple[UtteranceBatch, dict[str, Tensor]]]:
        """Yield batches of `lattices`, each with the scores of its `arcs` by column.

        The scores are torch tensors if `get_posteriors` returns tensors.
        """
        if not lattices:
            return
        batches = [
            UtteranceBatch(group, self.dictionary, get_posteriors(group))
            for group in split_into_batches(lattices)
        ]
        histories = None
        if self._histories is not None:
            histories = [self._histories.get(lattice.id) for lattice in lattices]
        _, context_keys = self.dictionary.lexicon.encode_words(self.context)
        statistics = DocumentStatistics(batches, histories, context_keys, self.dictionary)
        self._coverage.add_counts(statistics.known_word_count, statistics.word_count)
        for batch in batches:
            yield batch, {name: self._score_column(name, batch, statistics) for name in columns}

    def finish(self) -> None:
        """Log a warning if the dictionary knew few of the words since the last call."""
        self._coverage.warn_if_low()

    def _score_column(
        self, column: str, batch: UtteranceBatch, statistics: DocumentStatistics
    ) -> Tensor:
        match column:
            case "cache":
                return statistics.score_cache(batch)
            case "topic":
                return statistics.score_topic(batch)
            case "association":
                scores = batch.score_association()
            case "selection":
                scores = batch.score_selection() * batch.is_prose
            case "usage":
                scores = batch.score_usage() * batch.is_prose
            case "register":
                scores = batch.expand_to_arcs(self.dictionary.register[batch.words])
                scores = scores * batch.is_prose
            case _:
                scores = batch.expand_to_arcs(np.log(self.dictionary.frequency[batch.words]))
        return convert_like(scores, batch.counts)
