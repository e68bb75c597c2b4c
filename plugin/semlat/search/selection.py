"""Selection of the search algorithm: chart parser, finite-state search or stack decoder."""

from functools import cached_property
from typing import Literal, get_args

from semlat.errors import SemlatError
from semlat.grammar.automaton import MAX_EXPANDED_ARCS, build_automaton
from semlat.grammar.grammar import Grammar
from semlat.search.earley.chart import Derivation
from semlat.search.forest.forest import Forest
from semlat.search.observations import Observations
from semlat.search.parser import Parser
from semlat.search.stack_decoder.decoder import DelveSearch, Heuristic
from semlat.search.viterbi.graph_search import FiniteStateSearch

Method = Literal["auto", "chart", "finite-state", "delve", "delve-exact", "delve-expected"]

_HEURISTIC_BY_METHOD: dict[str, Heuristic] = {
    "delve": "envelope",
    "delve-exact": "admissible",
    "delve-expected": "expected",
}


def create_delve_search(grammar: Grammar, method: Method) -> DelveSearch | None:
    """Return the stack decoder for `method`, or None if `method` names another search."""
    heuristic = _HEURISTIC_BY_METHOD.get(method)
    return DelveSearch(grammar, heuristic) if heuristic else None


class SearchSelector:
    """Searches the grammar of `parser` with the algorithm that `method` names.

    The finite-state search is the fastest per hypothesis, but the chart parser shares the work
    for each symbol. So "auto" uses the chart parser if the automaton exceeds `max_auto_arcs`.

    Raises:
        SemlatError: If `method` is unknown.
    """

    def __init__(self, parser: Parser, method: Method, max_auto_arcs: int) -> None:
        if method not in get_args(Method):
            choices = ", ".join(get_args(Method))
            raise SemlatError(f"search must be one of {choices}, got {method!r}")
        self._parser = parser
        self._method = method
        self._max_arcs = max_auto_arcs if method == "auto" else MAX_EXPANDED_ARCS
        self.delve = create_delve_search(parser.grammar, method)

    @cached_property
    def finite_state(self) -> FiniteStateSearch | None:
        """None if another search is used. Raises SemlatError if it is required but impossible."""
        if self._method == "chart" or self.delve:
            return None
        if automaton := build_automaton(self._parser.grammar.network, self._max_arcs):
            return FiniteStateSearch(automaton)
        if self._method == "finite-state":
            raise SemlatError(f"this grammar is not finite-state within {self._max_arcs:,} arcs")
        return None

    def build_forest(self, observations: Observations, beam: float) -> Forest | None:
        """Return every derivation within `beam` nats, or None if there is none."""
        if self.delve:
            return self.delve.build_forest(observations, beam, margin=beam)
        return self._parser.parse_observations(observations, (), beam).forest

    def __call__(self, observations: Observations, beam: float) -> Derivation | None:
        """Return the best derivation within `beam` nats, or None if there is none."""
        if self.delve:
            return self.delve.find_best_derivation(observations, beam)
        if self.finite_state:
            return self.finite_state.search(observations, beam)
        return self._parser.find_best_derivation(observations, beam)
