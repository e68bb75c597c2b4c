"""A hotword list as scores on a k2 lattice."""

import functools
from typing import NamedTuple

import k2
import numpy as np

from semlat.arrays import compute_row_splits
from semlat.biasing.bonuses import compute_form_bonuses
from semlat.biasing.hotwords import Hotwords
from semlat.biasing.term_lists import TermSource, resolve_hotwords
from semlat.defaults import DEFAULT_MAX_ARCS
from semlat.grammar.automaton import Automaton
from semlat.grammar.network import ANY, END, NO_WORD, OTHER
from semlat.k2.from_fsa import WordTable, convert_table
from semlat.k2.intersection import LatticeIntersector, prepare_lattice
from semlat.lattice.core import HOTWORD
from semlat.lattice.segmentation import split_units
from semlat.lattice.symbols import is_filler, normalize_word, strip_punctuation

_MAX_CACHED_LISTS = 8


class _HotwordAutomaton(NamedTuple):
    automaton: Automaton
    labels: dict[str, int]

    def get_label(self, word: str) -> int:
        bare = strip_punctuation(normalize_word(word))
        return NO_WORD if is_filler(word) or not bare else self.labels.get(bare, OTHER)


def add_hotword_scores(
    lattice: k2.Fsa,
    word_table: WordTable,
    hotwords: TermSource,
    *,
    max_arcs: int = DEFAULT_MAX_ARCS,
) -> k2.Fsa:
    """Add a bonus to each complete spoken form of a hotword, by intersection on the device.

    Args:
        lattice: An Fsa or FsaVec. An automaton with no path stays without one.
        word_table: The symbols of its `aux_labels`.
        hotwords: A `Hotwords`, the path of a list, or the terms. A `Hotwords` is compiled once.
        max_arcs: A larger lattice is pruned to this size first.

    Returns:
        A new lattice with every path of the input, and a copy of each match that has its bonus in
        `hotword_scores`, in nats. Those are included in `scores` and `lm_scores`. A partial match
        earns nothing, and the matches of one path do not overlap.
    """
    compiled = _compile_hotwords(resolve_hotwords(hotwords))
    table = convert_table(word_table)
    source = prepare_lattice(lattice, table, max_arcs)
    intersector = LatticeIntersector(source, table, HOTWORD, tuple(compiled.labels), True)
    product = intersector.intersect(compiled.automaton, compiled.get_label, range(source.shape[0]))
    assert product is not None  # there is no arc limit
    result = intersector.build_lattices(product)
    return result if len(lattice.shape) == 3 else result[0]


@functools.lru_cache(maxsize=_MAX_CACHED_LISTS)
def _compile_hotwords(hotwords: Hotwords) -> _HotwordAutomaton:
    """Build a trie of the forms. Its root has a loop on any word, and each form returns to it."""
    labels: dict[str, int] = {}
    children: dict[tuple[int, int], int] = {}
    arcs = {(0, END, 0): 0.0, (0, ANY, 0): 0.0}
    for form, bonus in compute_form_bonuses(hotwords).items():
        words = tuple(form.split())
        units = tuple(unit for word in words for unit in split_units(word))
        for spelling in dict.fromkeys((words, units)) if bonus > 0 else ():
            *prefix, last = (labels.setdefault(x, len(labels) + OTHER + 1) for x in spelling)
            state = 0
            for label in prefix:
                child = children.setdefault((state, label), len(children) + 1)
                arcs[state, label, child] = 0.0
                state = child
            arcs[state, last, 0] = max(bonus, arcs.get((state, last, 0), 0.0))
    keys = sorted(arcs)
    source, word, target = np.array(keys).T
    weight = np.array([arcs[key] for key in keys])
    automaton = Automaton(compute_row_splits(np.bincount(source)), word, target, weight)
    return _HotwordAutomaton(automaton, labels)
