"""Finding a grammar's best sentences in a word lattice."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from semlat.arrays import Ints
from semlat.grammar.automaton import Automaton
from semlat.grammar.model import Errors
from semlat.grammar.network import ANY
from semlat.lattice import EPSILON, GRAMMAR, Lattice, Result
from semlat.lattice.core import NO_ORIGIN
from semlat.lattice.paths import build_path_union
from semlat.search.observations import EPSILON_TRANSITION, INSERTED
from semlat.search.parser import Parser, compute_correction_beam
from semlat.search.selection import Method, SearchSelector

CORRECTION = "correction"
"""The column with the log probability of each error correction."""

_BEAM = 25.0
_MAX_AUTOMATON_ARCS = 20_000


class SentencePath(NamedTuple):
    result: Result
    """Its lattice has that one path, with the grammar's scores and without fillers."""
    input_arcs: Ints
    """For each arc of the path, the arc of the input, or SUPPLIED for an inserted word."""


class LatticeSearch:
    def __init__(self, parser: Parser, method: Method) -> None:
        self.parser = parser
        self._selector = SearchSelector(parser, method, _MAX_AUTOMATON_ARCS)

    @property
    def automaton(self) -> Automaton | None:
        """The grammar as an automaton over the parser's labels, if it is finite-state."""
        search = self._selector.finite_state
        return search.automaton if search else None

    def find_sentences(self, lattice: Lattice, n: int, beam: float = math.inf) -> Lattice | None:
        """Find the `n` best word sequences that the grammar allows, as parallel paths."""
        retokenization = self.parser.tokenizer.retokenize(lattice)
        observations, origin = self.parser.observe_lattice(retokenization.lattice, Errors())
        if (forest := self._selector.build_forest(observations, beam)) is None:
            return None
        sentences = forest.find_best_sentences(
            np.append(retokenization.input_label, EPSILON)[origin], n
        )
        paths = [retokenization.get_input_path(origin[arcs[:-1]]) for _, arcs in sentences]
        union, last_arcs = build_path_union(lattice, paths)
        column = np.zeros(union.num_arcs)
        column[last_arcs] = [score - observations.score[arcs].sum() for score, arcs in sentences]
        return union.with_scores({GRAMMAR: column}, {}).with_weights({GRAMMAR: 1.0})

    def find_best(self, lattice: Lattice, errors: Errors) -> SentencePath | None:
        """Find the best sentence, which may differ from a path of `lattice` by `errors`."""
        retokenization = self.parser.tokenizer.retokenize(lattice)
        lattice = retokenization.lattice
        observations, origin = self.parser.observe_lattice(lattice, errors)
        derivation = self._selector(observations, compute_correction_beam(errors, _BEAM))
        if not (
            derivation
            and self.parser.is_correction_allowed(errors, lattice, observations, origin, derivation)
        ):
            return None
        labels, observed_arcs = derivation.scans[:-1].T
        tokens = [""] * len(labels)
        for step in np.flatnonzero(labels != EPSILON_TRANSITION).tolist():
            arc = observed_arcs[step]
            if observations.label[arc] == ANY:
                tokens[step] = self.parser.grammar.network.words[labels[step]]
            else:
                tokens[step] = lattice.vocabulary[lattice.label[origin[arc]]]
        words = retokenization.restore_words(origin[observed_arcs], tokens)
        observed_arcs = observed_arcs[[word is not None for word in words]]
        arcs = origin[observed_arcs]
        path = _extract_path(lattice, arcs, [word for word in words if word is not None])
        arc_scores = observations.score[observed_arcs]
        columns = {CORRECTION: arc_scores - path.totals} if errors != Errors() else {}
        columns[GRAMMAR] = np.zeros(len(arcs))
        columns[GRAMMAR][-1] = derivation.score - arc_scores.sum()
        path = path.with_scores(columns, {}).with_weights(dict.fromkeys(columns, 1.0))
        input_arcs = np.where(arcs == INSERTED, INSERTED, retokenization.input_arc[arcs])
        return SentencePath(Result(path, np.arange(len(arcs))), input_arcs)


def _extract_path(lattice: Lattice, arcs: Ints, words: list[str]) -> Lattice:
    """Copy `arcs` with `words` as their labels. An inserted word has no scores and no duration."""
    is_inserted = arcs == INSERTED
    final_state = lattice.num_states - 1
    states = np.append(np.where(is_inserted, final_state, lattice.source[arcs]), final_state)
    states = np.minimum.accumulate(states[::-1])[::-1]
    positions = np.arange(len(states))
    path = lattice.derive(arcs, positions[:-1], positions[1:], states)
    labels = {"": EPSILON}
    label = np.array([labels.setdefault(word, len(labels)) for word in words])
    scores = {name: np.where(is_inserted, 0.0, column) for name, column in path.scores.items()}
    path = replace(path, vocabulary=tuple(labels), label=label, scores=scores)
    if not is_inserted.any():
        return path
    origin = None if path.origin is None else np.where(is_inserted, NO_ORIGIN, path.origin)
    return replace(path, alignment=None, origin=origin)
