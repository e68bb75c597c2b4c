"""The sentences closest to a rejected transcript, for a prompt such as "did you mean"."""

import math
from collections.abc import Sequence

import numpy as np
from rapidfuzz import fuzz, process

from semlat.grammar.model import Errors
from semlat.lattice import END, SCORE, Graph, Lattice, build_lattice
from semlat.lattice.symbols import normalize_word
from semlat.recognition.acceptance import MAX_SUGGESTIONS
from semlat.search.parser import Parser

_MAX_WORDS = 20
_MAX_VOCABULARY = 20_000
_SIMILAR_WORD_COUNT = 3
_MIN_SIMILARITY = 40
_EDIT_PROBABILITY = 0.001
_EDITS = Errors(_EDIT_PROBABILITY, _EDIT_PROBABILITY, _EDIT_PROBABILITY)
_DELETIONS = Errors(extra=_EDIT_PROBABILITY)
_MAX_EDITED_LIST_SIZE = 100
_BEAM = -2.2 * math.log(_EDIT_PROBABILITY)


def suggest_sentences(parser: Parser, words: Sequence[str]) -> list[list[str]]:
    """Find the sentences that take the fewest edits, preferring words of similar spelling.

    There are none if `words` is long, or the grammar lacks over half of them or is very large.
    """
    vocabulary = parser.grammar.vocabulary
    is_related = 2 * len(parser.find_oov_words(words)) <= len(words) or len(words) == 1
    if not (0 < len(words) <= _MAX_WORDS and is_related and len(vocabulary) <= _MAX_VOCABULARY):
        return []
    lattice = parser.retokenize(_build_confusion_network(parser, words))
    # A word that was not heard could be any phrase of a long list, which is slow and no help.
    list_sizes = map(parser.grammar.network.count_rules, parser.grammar.unrestricted.lists)
    edits = _EDITS if max(list_sizes, default=0) <= _MAX_EDITED_LIST_SIZE else _DELETIONS
    observations, _ = parser.observe_lattice(lattice, edits if len(words) > 1 else Errors())
    parses = parser.parse_observations(observations, [""] * len(observations.label), _BEAM)
    return [parse.words for parse in parses.n_best(MAX_SUGGESTIONS) if not parse.free_text_indices]


def _build_confusion_network(parser: Parser, words: Sequence[str]) -> Lattice:
    arcs = [(index, word, 0.0) for index, word in enumerate(words)]
    for index, word in enumerate(words):
        if parser.find_oov_words([word]):
            matches = process.extract(
                normalize_word(word),
                parser.grammar.vocabulary,
                scorer=fuzz.ratio,
                limit=_SIMILAR_WORD_COUNT,
                score_cutoff=_MIN_SIMILARITY,
            )
            edit_score = math.log(_EDIT_PROBABILITY)
            arcs += [(index, match, edit_score * (1 - ratio / 100)) for match, ratio, _ in matches]
    indices, vocabulary, scores = zip(*arcs, strict=True)
    source = np.array(indices)
    target = np.where(source + 1 == len(words), END, source + 1)
    graph = Graph(0, source, target, np.arange(len(arcs)), vocabulary, {SCORE: np.array(scores)})
    return build_lattice("", graph, {SCORE: 1.0})
