"""A grammar as a step-wise scorer of a model's tokens."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, Self

import numpy as np

from semlat.arrays import Floats, Ints, make_readonly_array
from semlat.defaults import DEFAULT_BONUS, MAX_BONUS
from semlat.errors import InputError, SemlatError
from semlat.files import PathLike
from semlat.grammar.grammar import Grammar, resolve_grammar
from semlat.grammar.network import OTHER
from semlat.lattice.symbols import normalize_word, strip_punctuation
from semlat.search.tokenizer import GrammarTokenizer
from semlat.stepwise.grammar_spellings import (
    BETWEEN_WORDS,
    Node,
    build_spelling_graph,
    list_spellings,
)
from semlat.stepwise.grammar_tokens import get_folded_tokens, score_tokens
from semlat.stepwise.grammar_words import WEIGHT_DECIMALS, SoftAcceptor, build_word_acceptor
from semlat.tokens.lexicon import Speller, resolve_speller
from semlat.tokens.oov_words import warn_of_oov_words

_MAX_CACHE_BYTES = 1 << 24
"""For each of the three caches of arrays."""
_MAX_CACHED_STATES = 1 << 13
_MIN_CACHED_STATES = 16
_TRIE_ROOT = np.zeros(1, np.int64)
_END_SPELLING = 0


class _Path(NamedTuple):
    """One reading of the text so far."""

    word_state: Hashable
    node: int
    """In the spelling graph."""
    weight: float
    """The weight of its finished words, less the scores that have been given."""
    word_ends: tuple[tuple[int, int], ...] = ()
    """The label and the last token's index of each word, if `find_words` records them."""


GrammarState = frozenset[_Path]
"""Empty after a forbidden token."""


class WordTokens(NamedTuple):
    word: str
    """The grammar's word, or `<any>` for a word of free text."""
    begin: int
    end: int
    """The range of its tokens, with any separators before it. Two words can share a token."""


class GrammarTokenScorer:
    """A `TokenScorer` that keeps a search within a grammar, or rewards the grammar's sentences.

    A word may have any segmentation and casing, and up to six spaces and marks around it. A
    mark before a digit is part of the number. English number words may also be numerals: cardinals
    below 1,000, digit strings and decimals. The scorer pickles, and threads can share it.

    Under a hard grammar a token is allowed exactly if the text remains a prefix of a sentence, and
    a sentence's total is the log probability of its best derivation. If features take unboundedly
    many values, a prefix may be allowed until the constituent that fails has ended.

    Args:
        grammar: A grammar, or the path of its file.
        speller: The model's tokens, or the path of their table.
        target: Keeps only the sentences that satisfy it, as in `Grammar.with_target`.
        soft: Forbid nothing, and add `bonus` nats for each fixed word in a sentence of the grammar.
            It is given character by character, and taken back if the sentence is not completed.
        bonus: In [0, 100].

    Raises:
        InputError: If the tokens are phones or spell no sentence, or none satisfies `target`.
        SemlatError: If `bonus` is out of range.
    """

    def __init__(
        self,
        grammar: Grammar | PathLike,
        speller: Speller | PathLike,
        *,
        target: str | None = None,
        soft: bool = False,
        bonus: float = DEFAULT_BONUS,
    ) -> None:
        if not 0 <= bonus <= MAX_BONUS:
            raise SemlatError(f"bonus must be in [0, {MAX_BONUS}], got {bonus}")
        grammar = resolve_grammar(grammar)
        self.grammar = grammar.with_target(target) if target else grammar
        self.speller = resolve_speller(speller)
        if self.speller.has_lexicon:
            raise InputError("a step-wise scorer needs characters or word pieces, not phones")
        self._is_soft = bool(soft)
        self._bonus = bonus
        self._tokens = get_folded_tokens(self.speller)
        acceptor = build_word_acceptor(self.grammar, self._find_oov_labels())
        self._acceptor = SoftAcceptor(acceptor, bonus) if soft else acceptor
        self._start_state = frozenset([_Path(self._acceptor.start_state, int(Node.BOUNDARY), 0.0)])
        word_bytes = 8 * len(acceptor.words)
        self._get_word_scores = _cache_arrays(self._acceptor.score_next_words, word_bytes)
        self._advance_word_state = lru_cache(_MAX_CACHED_STATES)(self._acceptor.advance_state)
        self._index_spellings(frozenset())

    def __reduce__(self) -> tuple[Any, ...]:
        factory = partial(type(self), soft=self._is_soft, bonus=self._bonus)
        return factory, (self.grammar, self.speller), self._written_forms or None

    def __setstate__(self, written_forms: frozenset[str]) -> None:
        self._index_spellings(written_forms)

    def with_written_forms(self, words: Iterable[str]) -> Self:
        """Return a scorer that also takes `words` such as "$12.50" and "9:45", as a `Parser` does.

        Such forms are too many to allow all, so pass those of a first, unconstrained search. Words
        without digits are ignored. The two scorers' states cannot be exchanged.
        """
        forms = {normalize_word(strip_punctuation(x)) for x in words if any(map(str.isdigit, x))}
        if forms <= self._written_forms:
            return self
        scorer = object.__new__(type(self))
        vars(scorer).update(vars(self))
        scorer._index_spellings(self._written_forms | forms)
        return scorer

    def get_start_state(self) -> GrammarState:
        """Return the state before the first token."""
        return self._start_state

    def score_next_tokens(self, state: GrammarState) -> Floats:
        """Return a read-only float32 array of nats, by token id; -inf for a forbidden token."""
        scores: Floats = self._get_token_scores(state)
        return scores

    def advance_state(self, state: GrammarState, token_id: int) -> GrammarState:
        """Return the state after `token_id`. Raises an InputError if the table lacks that id."""
        return self._get_next_state(state, token_id)

    def score_end(self, state: GrammarState) -> float:
        """Return the rest of the sentence's score; -inf if a hard grammar's is incomplete."""
        return max((path.weight for path in self._finish_paths(state, None)), default=-math.inf)

    def find_words(self, token_ids: Sequence[int]) -> list[WordTokens] | None:
        """Return the words of the best reading of `token_ids`, or None if they are no sentence."""
        paths: Iterable[_Path] = self._start_state
        previous_index = 0
        for index, token_id in enumerate(token_ids):
            for symbol in self._get_text(token_id):
                paths = self._advance_paths(paths, symbol, previous_index)
                previous_index = index
        finished = self._finish_paths(paths, previous_index)
        if (best := max(finished, key=lambda path: path.weight, default=None)) is None:
            return None
        words = []
        begin = 0
        for label, last_index in best.word_ends:
            word = self._acceptor.words[label]
            words.append(WordTokens(word, min(begin, last_index), last_index + 1))
            begin = last_index + 1
        return words

    def _index_spellings(self, written_forms: frozenset[str]) -> None:
        self._written_forms = written_forms
        tokenizer = GrammarTokenizer(self.grammar.network, self.grammar.language)
        readings = {form: tokenizer.get_readings(form) for form in written_forms}
        self._spellings = spellings = list_spellings(self._acceptor.words, self.speller, readings)
        self._graph = build_spelling_graph(spellings, not self._is_soft)
        self._first_arc, self._symbols, self._targets, self._nodes = (
            array.tolist() for array in self._graph
        )
        self._first_labels = np.array([x.labels[0] for x in spellings])
        self._spelling_targets = np.array([x.target for x in spellings])
        self._spelling_lengths = np.array([len(x.text) or 1 for x in spellings])
        self._phrase_indices = [index for index, x in enumerate(spellings) if len(x.labels) > 1]
        token_bytes, spelling_bytes = 4 * len(self._tokens.texts), 8 * len(spellings)
        self._get_token_scores = _cache_arrays(self._compute_token_scores, token_bytes)
        self._get_spelling_scores = _cache_arrays(self._compute_spelling_scores, spelling_bytes)
        self._get_next_state = lru_cache(_MAX_CACHED_STATES)(self._compute_next_state)

    def _find_oov_labels(self) -> set[int]:
        words = self.grammar.network.words
        oov_labels = [
            label
            for label, word in enumerate(words[OTHER + 1 :], OTHER + 1)
            if not (self._tokens.single_bytes.issuperset(word.encode()) or self.speller.spell(word))
        ]
        warn_of_oov_words([words[label] for label in oov_labels], "the model")
        return set(oov_labels)

    def _get_text(self, token_id: int) -> bytes:
        texts = self._tokens.texts
        if not 0 <= token_id < len(texts):
            raise InputError(f"token_id must be in [0, {len(texts) - 1}], got {token_id}")
        return texts[token_id]

    def _compute_spelling_scores(self, word_state: Hashable) -> Floats:
        """For a soft grammar they are per character."""
        scores: Floats = self._get_word_scores(word_state)[self._first_labels]
        for index in self._phrase_indices:
            *labels, last_label = self._spellings[index].labels
            successors = self._read_labels(word_state, labels)
            totals = (weight + self._get_word_scores(x)[last_label] for x, weight in successors)
            scores[index] = max(totals, default=-math.inf)
        return scores / self._spelling_lengths if self._is_soft else scores

    def _read_labels(
        self, word_state: Hashable, labels: Sequence[int]
    ) -> list[tuple[Hashable, float]]:
        """List the word states after `labels`, each with the weight of reaching it."""
        successors = [(word_state, 0.0)]
        for label in labels:
            successors = [
                (next_state, total + weight)
                for state, total in successors
                if self._get_word_scores(state)[label] > -math.inf
                for next_state, weight in self._advance_word_state(state, label)
            ]
        return successors

    def _finish_word(self, path: _Path, spelling: int, token_index: int | None) -> list[_Path]:
        _, _, labels, node = self._spellings[spelling]
        word_ends = path.word_ends
        if token_index is not None:
            word_ends += tuple((label, token_index) for label in labels)
        return [
            _Path(word_state, int(node), path.weight + weight, word_ends)
            for word_state, weight in self._read_labels(path.word_state, labels)
        ]

    def _close_paths(self, paths: Iterable[_Path], token_index: int | None) -> Iterator[_Path]:
        """Yield `paths`, and their successors wherever a spelling is complete."""
        for path in paths:
            yield path
            begin, final_end, _, _ = self._nodes[path.node]
            for spelling in range(begin, final_end):
                if self._get_spelling_scores(path.word_state)[spelling] > -math.inf:
                    successors = self._finish_word(path, spelling, token_index)
                    yield from self._close_paths(successors, token_index)

    def _finish_paths(self, paths: Iterable[_Path], token_index: int | None) -> Iterator[_Path]:
        for path in self._close_paths(paths, token_index):
            if path.node in BETWEEN_WORDS:
                end_score = float(self._get_spelling_scores(path.word_state)[_END_SPELLING])
                if end_score > -math.inf:
                    yield path._replace(weight=path.weight + end_score)

    def _advance_paths(
        self, paths: Iterable[_Path], symbol: int, token_index: int | None
    ) -> list[_Path]:
        best_paths: dict[tuple[Hashable, int], _Path] = {}
        for word_state, node, weight, word_ends in self._close_paths(paths, token_index):
            bounds = self._first_arc[node : node + 2]
            first_arc = bisect_left(self._symbols, symbol, *bounds)
            for target in self._targets[first_arc : bisect_right(self._symbols, symbol, *bounds)]:
                previous = best_paths.get((word_state, target))
                if previous is None or weight > previous.weight:
                    best_paths[word_state, target] = _Path(word_state, target, weight, word_ends)
        return list(best_paths.values())

    def _compute_next_state(self, state: GrammarState, token_id: int) -> GrammarState:
        if not (text := self._get_text(token_id)):
            return state
        paths: Iterable[_Path] = state
        for symbol in text:
            paths = self._advance_paths(paths, symbol, None)
        scores = {path: self._compute_lookahead_score(path) for path in paths}
        token_score = max(scores.values(), default=0.0)
        return frozenset(
            _Path(path.word_state, path.node, round(path.weight - token_score, WEIGHT_DECIMALS))
            for path, score in scores.items()
            if score > -math.inf
        )

    def _compute_lookahead_score(self, path: _Path) -> float:
        """The score that `score_tokens` gives a token that ends on `path`."""
        begin, _, end, depth = self._nodes[path.node]
        best = float(self._get_spelling_scores(path.word_state)[begin:end].max())
        return path.weight + (best * depth if self._is_soft and best > -math.inf else best)

    def _compute_token_scores(self, state: GrammarState) -> Floats:
        scores = np.full(len(self._tokens.texts), -np.inf, np.float32)
        for path in state:
            # Free text allows nearly every token, so states share the result of that long search.
            if path.node == Node.FREE_WORD and (len(state) > 1 or path.weight):
                shared = self._get_token_scores(frozenset([path._replace(weight=0.0)]))
                np.maximum(scores, shared + np.float32(path.weight), out=scores)
            else:
                self._raise_scores([path], _TRIE_ROOT, scores)
        if state:
            scores[self._tokens.silent_ids] = 0.0
        return make_readonly_array(scores, np.float32)

    def _raise_scores(self, paths: list[_Path], trie_nodes: Ints, scores: Floats) -> None:
        """Score the tokens below `trie_nodes`, whose prefixes lead to `paths`."""
        for path in self._close_paths(paths, None):
            exits = score_tokens(
                self._tokens.trie,
                self._graph,
                self._spelling_targets,
                self._get_spelling_scores(path.word_state),
                self._is_soft,
                path.node,
                path.weight,
                trie_nodes,
                scores,
            )
            for spelling in set(exits[:, 0].tolist()):
                successors = self._finish_word(path, spelling, None)
                self._raise_scores(successors, exits[exits[:, 0] == spelling, 1], scores)


def _cache_arrays(function: Any, array_bytes: int) -> Any:
    capacity = min(max(_MAX_CACHE_BYTES // array_bytes, _MIN_CACHED_STATES), _MAX_CACHED_STATES)
    return lru_cache(capacity)(function)
