"""Hotwords and grammars for the `context_graph=` argument of icefall's beam searches."""

from typing import Any

from semlat.biasing.term_lists import TermSource
from semlat.errors import SemlatError
from semlat.files import PathLike
from semlat.grammar.grammar import Grammar
from semlat.k2.from_fsa import WordTable, convert_table
from semlat.stepwise.combination import SumScorer
from semlat.stepwise.context_graph import ContextGraph
from semlat.stepwise.grammar import GrammarTokenScorer
from semlat.stepwise.hotwords import HotwordTokenScorer
from semlat.stepwise.protocol import TokenScorer
from semlat.tokens.outputs import build_speller


def build_context_graph(
    tokens: WordTable,
    hotwords: TermSource | None = None,
    grammar: Grammar | PathLike | None = None,
    target: str | None = None,
    *,
    soft: bool = False,
) -> ContextGraph:
    """Return an object that goes wherever icefall's `ContextGraph` does. It needs no tuning.

    Args:
        tokens: `tokens.txt`, `bpe.model`, a sentencepiece processor or a `k2.SymbolTable`.
        hotwords: A list's file, its terms, or `Hotwords`.
        grammar: A grammar or its file.
        target: Keeps only the grammar's sentences that satisfy it.
        soft: Reward the grammar's sentences, and forbid nothing. A hard grammar turns any speech
            into one of its sentences, so do not act on its result without an acceptance decision.

    Raises:
        SemlatError: If there are neither hotwords nor a grammar, or a target has no grammar.
    """
    if grammar is None and target is not None:
        raise SemlatError("a target needs a grammar")
    speller = build_speller(convert_table(tokens))
    scorers: list[TokenScorer[Any]] = []
    if hotwords is not None:
        scorers.append(HotwordTokenScorer(hotwords, speller))
    if grammar is not None:
        scorers.append(GrammarTokenScorer(grammar, speller, target=target, soft=soft))
    if not scorers:
        raise SemlatError("build_context_graph needs hotwords or a grammar")
    return ContextGraph(SumScorer(scorers) if len(scorers) > 1 else scorers[0])
