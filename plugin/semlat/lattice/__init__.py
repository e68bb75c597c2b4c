"""The lattice type and its algorithms."""

from semlat.lattice.build import END, Graph, build_lattice, from_hypotheses
from semlat.lattice.core import (
    ACOUSTIC,
    EPSILON,
    GRAMMAR,
    LM,
    SCORE,
    SEMANTIC,
    WORDS,
    Alignment,
    Lattice,
    Understanding,
)
from semlat.lattice.nbest import n_best
from semlat.lattice.oracle import oracle_path
from semlat.lattice.paths import best_path, posteriors, prune
from semlat.lattice.result import Result
from semlat.lattice.timing import Word, timed_words

__all__ = [
    "ACOUSTIC",
    "END",
    "EPSILON",
    "GRAMMAR",
    "LM",
    "SCORE",
    "SEMANTIC",
    "WORDS",
    "Alignment",
    "Graph",
    "Lattice",
    "Result",
    "Understanding",
    "Word",
    "best_path",
    "build_lattice",
    "from_hypotheses",
    "n_best",
    "oracle_path",
    "posteriors",
    "prune",
    "timed_words",
]
