"""What all recognisers under a grammar share: options, targets and pickling."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self, cast

from semlat.grammar.grammar import Grammar
from semlat.lattice import Understanding
from semlat.recognition.acceptance import build_rejection
from semlat.recognition.options import GrammarOptions
from semlat.recognition.suggestions import suggest_sentences
from semlat.search.parser import Parser

MAX_CACHED_TARGETS = 16


class BaseRecogniser(ABC):
    """Instances may be shared between threads, and pickle without their compiled searches."""

    def __init__(self, grammar: Grammar, options: GrammarOptions) -> None:
        self.grammar = grammar
        self.options = options
        self.parser = Parser(grammar)
        self._get_variant: Any = functools.lru_cache(MAX_CACHED_TARGETS)(self._build_variant)

    @property
    def threshold(self) -> float:
        """The least confidence that is accepted."""
        return self.options.min_confidence

    @threshold.setter
    def threshold(self, threshold: float) -> None:
        self.options = replace(self.options, threshold=threshold)
        self._get_variant.cache_clear()

    @property
    def unrestricted(self) -> Self:
        """The recogniser of the grammar without its targets."""
        return self._get_recogniser(self.grammar.unrestricted)

    def with_target(self, target: str | None) -> Self:
        """Return the recogniser for an utterance whose `target` replaces the grammar's own."""
        if not target:
            return self
        return self._get_recogniser(self._restrict_grammar(target))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._get_factory(), (self.grammar,)

    @abstractmethod
    def _get_factory(self) -> Callable[[Grammar], Self]:
        """A picklable function that applies the present settings to a grammar."""

    def _restrict_grammar(self, target: str) -> Grammar:
        return self.grammar.unrestricted.with_target(target)

    def _reject_unmatched(self, transcript: Sequence[str]) -> Understanding:
        """For an utterance in which the search found no sentence."""
        if not transcript:
            return build_rejection("no speech", self.options)
        suggestions = suggest_sentences(self.parser, transcript)
        return build_rejection("no sentence", self.options, suggestions)

    def _get_recogniser(self, grammar: Grammar) -> Self:
        return cast(Self, self._get_variant(grammar))

    def _build_variant(self, grammar: Grammar) -> Self:
        if grammar is self.grammar:
            return self
        variant = self._get_factory()(grammar)
        variant._get_variant = self._get_variant
        return variant
