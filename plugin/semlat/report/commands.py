"""Explaining a grammar's result: the parse and meaning, or the longest valid prefix."""

from collections.abc import Sequence
from functools import lru_cache

from semlat.grammar.drawing import draw_tree
from semlat.grammar.grammar import Grammar
from semlat.grammar.model import ANY_WORD
from semlat.grammar.network import NO_WORD, OTHER
from semlat.lattice import Result
from semlat.recognition.base import MAX_CACHED_TARGETS
from semlat.recognition.lattice import Recogniser
from semlat.recognition.streaming import WordStream
from semlat.report.account import Command, PrefixMismatch
from semlat.search.parser import Parser

_MAX_EXPECTED_WORDS = 30


def explain_command(result: Result, recogniser: Recogniser) -> Command:
    understanding = result.understanding
    parser = recogniser.parser
    parse = parser.find_best_parse(result.spoken_words) if understanding.in_grammar else None
    is_rejected = not (understanding.in_grammar or recogniser.is_soft)
    return Command(
        verdict="rejected" if is_rejected else "accepted" if parse else "favoured",
        confidence=float(understanding.confidence),
        threshold=understanding.threshold,
        closest=understanding.closest,
        reason=understanding.reason,
        differences=[dict(difference) for difference in understanding.differences],
        meaning=dict(understanding.meaning),
        slots=[dict(slot) for slot in understanding.slots],
        tree=draw_tree(parse.root, parse.tokens) if parse else None,
        misfit=find_prefix_mismatch(result.spoken_words, parser) if is_rejected else None,
    )


def find_prefix_mismatch(words: Sequence[str], parser: Parser) -> PrefixMismatch:
    """Find the longest prefix of `words` that begins a sentence of `parser`'s grammar."""
    grammar = parser.grammar
    stream = _get_word_stream(grammar)
    stream.reset()
    prefix_length = 0
    for word in words:
        if (label := parser.get_label(word)) != NO_WORD:
            terminals = {ANY_WORD, grammar.network.words[label] if label > OTHER else ANY_WORD}
            if terminals.isdisjoint(stream.next_words):
                break
            stream.feed([word])
        prefix_length += 1
    expected = stream.next_words
    return PrefixMismatch(
        fitting=prefix_length,
        expected=expected[:_MAX_EXPECTED_WORDS],
        more_expected=len(expected[_MAX_EXPECTED_WORDS:]),
        may_end=stream.parse is not None,
        is_exact=grammar.feature_free is not None,
        unknown=list(dict.fromkeys(parser.find_oov_words(words))),
    )


@lru_cache(MAX_CACHED_TARGETS)
def _get_word_stream(grammar: Grammar) -> WordStream:
    return WordStream(grammar)
