"""A grammar over words, with a layer beneath it that spells them in a model's tokens."""

import copy
import functools
import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from semlat.arrays import Ints
from semlat.errors import InputError
from semlat.grammar.grammar import Grammar, OverlayGrammar
from semlat.grammar.model import (
    ANY_WORD,
    HIDDEN,
    Category,
    Definition,
    Rule,
    qualify_name,
    stack_layers,
    strip_layer,
)
from semlat.lattice.symbols import normalize_word
from semlat.search.parser import Parse, Parser
from semlat.search.selection import Method, SearchSelector
from semlat.tokens.lexicon import Speller, format_token_terminal, parse_token_terminal
from semlat.tokens.oov_words import warn_of_oov_words

_LAYER = "tokens"
_MAX_CACHED_WORDS = 2048
_MAX_AUTOMATON_ARCS = 2_000_000


class WordSpan(NamedTuple):
    terminal: str
    """The grammar's word, or ANY_WORD."""
    begin: int
    end: int


class TokenGrammar:
    """Its `tokens` have the token that each of the parser's words stands for."""

    def __init__(
        self, grammar: Grammar, speller: Speller, free_token_cost: float, search: Method
    ) -> None:
        words = grammar.vocabulary + [ANY_WORD] * grammar.network.has_free_text
        layer, self.oov_words = _build_layer(speller, words, free_token_cost)
        if words and len(self.oov_words) == len(words):
            raise InputError(f"the tokens spell none of the grammar's words, such as {words[0]}")
        warn_of_oov_words(self.oov_words, "the model")
        rules = stack_layers(grammar.list_weighted_rules(), layer, _LAYER)
        self._spell_word = functools.lru_cache(_MAX_CACHED_WORDS)(
            functools.partial(_spell_word, speller, free_token_cost)
        )
        self.tokens: Ints = np.zeros(0, int)
        self._set_grammar(Grammar(Definition(grammar.start, rules, normalised=False)), search)

    def with_overlay(
        self, start: Category, rules: Sequence[Rule], removed_symbols: Collection[str] = ()
    ) -> "TokenGrammar":
        """Return a copy for the chart parser, as `OverlayGrammar` does with `rules` over words."""
        grammar = self.parser.grammar
        symbol_ids = grammar.network.symbol_ids
        symbols = {
            part: Category(qualify_name(_LAYER, normalize_word(part)))
            for rule in rules
            for part in rule.rhs
            if isinstance(part, str)
        }
        overlay = copy.copy(self)
        overlay.oov_words = []
        layer: dict[str, list[Rule]] = {}
        for word, symbol in symbols.items():
            if symbol.name not in symbol_ids:
                word_rules, is_oov = self._spell_word(normalize_word(word))
                overlay.oov_words += [normalize_word(word)] * is_oov
                layer |= word_rules
        new_rules = [
            rule._replace(rhs=tuple(symbols[x] if isinstance(x, str) else x for x in rule.rhs))
            for rule in rules
        ]
        new_rules += itertools.chain.from_iterable(layer.values())
        used_symbols = symbol_ids.keys() - removed_symbols if removed_symbols else None
        overlay._set_grammar(OverlayGrammar(grammar, start, new_rules, used_symbols), "chart")
        return overlay

    def _set_grammar(self, grammar: Grammar, search: Method) -> None:
        self.parser = Parser(grammar)
        self.selector = SearchSelector(self.parser, search, _MAX_AUTOMATON_ARCS)
        new_tokens = map(parse_token_terminal, grammar.vocabulary[len(self.tokens) :])
        self.tokens = np.append(self.tokens, np.fromiter(new_tokens, int))

    def find_word_spans(self, tokens: Sequence[int]) -> list[WordSpan]:
        """Locate each word among the tokens of a sentence."""
        parse = self.parser.find_best_parse([format_token_terminal(token) for token in tokens])
        return list_word_spans(parse) if parse else []


def _build_layer(
    speller: Speller, words: Sequence[str], free_token_cost: float
) -> tuple[list[Rule], list[str]]:
    """As `Speller.build_rules`. A word with no spelling gets a rule that never terminates."""
    layer, oov_words = speller.build_rules(words, free_token_cost)
    return layer + [Rule(Category(word), (Category(word),), 1.0) for word in oov_words], oov_words


def _spell_word(
    speller: Speller, free_token_cost: float, word: str
) -> tuple[dict[str, list[Rule]], bool]:
    """Return the layer's rules for `word` by symbol, and whether it has no spelling."""
    layer, oov_words = _build_layer(speller, [word], free_token_cost)
    rules: dict[str, list[Rule]] = {}
    for rule in stack_layers((), layer, _LAYER):
        rules.setdefault(rule.lhs.name, []).append(rule)
    return rules, bool(oov_words)


def list_word_spans(parse: Parse) -> list[WordSpan]:
    """List the words in a parse by a `TokenGrammar`."""
    suffix = qualify_name(_LAYER, "")
    return [
        WordSpan(strip_layer(name), node.begin, node.end)
        for node in parse.root.list_postorder()
        if (name := node.rule.lhs.name).endswith(suffix) and not name.startswith(HIDDEN)
    ]
