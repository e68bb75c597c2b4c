"""Applying a target or a list to a `TokenGrammar` that is compiled only once.

A long list is never spelled in tokens as a whole. Each utterance gets a shortlist of it instead.
"""

import functools
import weakref
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Indel

from semlat.grammar.builtins import PHRASE_START, ListRules
from semlat.grammar.grammar import Grammar, OverlayGrammar
from semlat.grammar.model import Rule
from semlat.lattice.symbols import normalize_word
from semlat.recognition.token_grammar import TokenGrammar
from semlat.search.selection import Method
from semlat.tokens.lexicon import Speller
from semlat.tokens.oov_words import warn_of_oov_words

SHORTLIST_SIZE = 40

_MIN_SHORTLIST_SIZE = 8
_MAX_SPAN_WORDS = 16
_MAX_MATRIX_SIZE = 1 << 22

_base_grammars: weakref.WeakKeyDictionary[Grammar, dict[tuple[Speller, float], TokenGrammar]]
_base_grammars = weakref.WeakKeyDictionary()


class LongList(NamedTuple):
    """A supplied list that is searched by spelling."""

    rules: ListRules
    probability: float
    """Of each phrase."""

    def list_weighted_rules(self, indices: Iterable[int]) -> list[Rule]:
        return [self.rules[index]._replace(weight=self.probability) for index in indices]

    def select_rules(self, transcripts: Sequence[Sequence[str]]) -> list[Rule]:
        """Return up to SHORTLIST_SIZE phrases, the nearest to any span of `transcripts`."""
        spellings = self.rules.spellings
        spelling_lengths = np.fromiter(map(len, spellings), np.int32)
        max_length = spelling_lengths.max()
        spans = {
            normalize_word("".join(words[begin:end]))
            for words in transcripts
            for begin in range(len(words))
            for end in range(begin + 1, min(begin + _MAX_SPAN_WORDS, len(words)) + 1)
            if len("".join(words[begin : end - 1])) < max_length
        }
        queries = sorted(spans)
        similarities = np.full(len(spellings), -np.inf)
        batch_size = _MAX_MATRIX_SIZE // len(spellings) + 1
        for begin in range(0, len(queries), batch_size):
            batch = queries[begin : begin + batch_size]
            distances = process.cdist(batch, spellings, scorer=Indel.distance, dtype=np.int32)
            lengths = np.add.outer(list(map(len, batch)), spelling_lengths)
            # This grows with a match's length, and is positive if over 60% of the letters match.
            similarities = np.maximum(similarities, (2 * lengths - 5 * distances).max(axis=0))
        size = np.clip(np.count_nonzero(similarities > 0), _MIN_SHORTLIST_SIZE, SHORTLIST_SIZE)
        indices = np.argsort(-similarities, kind="stable")[:size]
        return self.list_weighted_rules(sorted(indices.tolist()))


class PartialTokenGrammar(NamedTuple):
    token_grammar: TokenGrammar
    long_lists: Sequence[LongList] = ()
    """The lists that `token_grammar` lacks."""


def build_token_grammar(
    grammar: Grammar, speller: Speller, free_token_cost: float, method: Method
) -> PartialTokenGrammar:
    """Spell `grammar`, reusing the work for other lists and targets if `method` allows that."""
    is_overlay = isinstance(grammar, OverlayGrammar)
    if method != "auto" or (grammar.targets and not is_overlay):
        return PartialTokenGrammar(TokenGrammar(grammar, speller, free_token_cost, method))
    unrestricted = grammar.unrestricted
    base = unrestricted.without_lists
    variants = _base_grammars.setdefault(base, {})
    if (speller, free_token_cost) not in variants:
        variants[speller, free_token_cost] = TokenGrammar(base, speller, free_token_cost, "auto")
    token_grammar = variants[speller, free_token_cost]
    if grammar is base:
        return PartialTokenGrammar(token_grammar)

    rules = list(grammar.overlay_rules) if isinstance(grammar, OverlayGrammar) else []
    replaced_names = {rule.lhs.name for rule in rules}
    long_lists = []
    for name, list_rules in unrestricted.lists.items():
        if name in replaced_names or not grammar.network.count_rules(name):
            continue
        if len(list_rules) <= SHORTLIST_SIZE or speller.has_lexicon:
            rules += unrestricted.list_symbol_rules(name)
        else:
            long_lists.append(LongList(list_rules, 1 / grammar.network.count_rules(name)))
            if not grammar.targets:
                _warn_of_unspellable(list_rules, speller)
    overlay = token_grammar.with_overlay(grammar.start, rules, unrestricted.lists.keys())
    if not grammar.targets:
        warn_of_oov_words(overlay.oov_words, "the model")
    return PartialTokenGrammar(overlay, long_lists)


def _warn_of_unspellable(rules: ListRules, speller: Speller) -> None:
    """Only a word with a character that the tokens lack is spelled, to confirm it."""
    code_points = np.frombuffer(rules.text.encode("utf-32-le", "replace"), "<i4")
    characters = map(chr, np.flatnonzero(np.bincount(code_points)))
    if missing := {
        x for x in characters if x not in f" {PHRASE_START}" and not _is_spellable(speller, x)
    }:
        suspects = {normalize_word(x) for x in rules.text.split() if not missing.isdisjoint(x)}
        warn_of_oov_words([x for x in sorted(suspects) if not speller.spell(x)], "the model")


@functools.lru_cache(maxsize=1 << 14)
def _is_spellable(speller: Speller, character: str) -> bool:
    return bool(speller.spell(character) or speller.spell(f"a{character}a"))
